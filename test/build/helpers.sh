# shellcheck shell=bash
# What the tests of building and of the docs share.
set -o pipefail
unset LD_LIBRARY_PATH

need_cuda() {
    [[ -n ${NVCC:-} ]] || skip "this build has no CUDA"
}

# Makes the folder old, so that `cc -Bold` links with a GNU ld from before 2.35. That cannot read a new libc, so
# the tests link only libraries with it, under -nostdlib.
need_old_ld() {
    [[ -x ${FARSIDE_TEST_OLD_LD:-} ]] || skip "FARSIDE_TEST_OLD_LD does not name a GNU ld from before 2.35"
    mkdir old && ln -s "$FARSIDE_TEST_OLD_LD" old/ld
}

is_full() {
    [[ ${FARSIDE_TEST_FULL:-0} == 1 ]]
}

has_gpu() {
    [[ -n ${NVCC:-} && $(nvidia-smi -L 2>/dev/null) == *"GPU 0"* ]]
}

# That of the first GPU, or with none the oldest.
architecture() {
    if has_gpu; then nvidia-smi -i 0 --query-gpu=compute_cap --format=csv,noheader | tr -d .; else echo 75; fi
}

# Prints a command's output only if it fails.
quietly() {
    "$@" >"${work:?}/output" 2>&1 || fail "$*"$'\n'"$(cat "${work:?}/output")"
}

# Installs, moves the installation, and prints where it is.
install_and_move() {
    # Tests run at once, and each installation writes its manifest in the build folder.
    quietly flock "$BUILD" "$CMAKE" --install "$BUILD" --prefix "$PWD/first"
    mv first prefix && echo "$PWD/prefix"
}

# runs PREFIX PROGRAM...: as a job of two PEs, with the library of that prefix.
runs() {
    local core
    core=$(ldd "$2" | sed -nE 's/.*libfarside_core.so.0 => (.*) \(.*/\1/p')
    [[ $(realpath "$core") == "$(realpath "$1")"/* ]] || fail "$2 does not use the library in $1, but '$core'"
    timeout -k 5 60 "$1/bin/farside-run" -n 2 "${@:2}" || fail "${*:2} failed"
}

# Writes unit.c, whose initialiser speaks, and checks with `retries_last LIBRARY` that the runtime's hook comes later.
write_unit() {
    printf '#include <stdio.h>\n__attribute__((constructor)) static void speak(void) { puts("unit"); }\n' >unit.c
    echo 'int fs_unit;' >>unit.c
    printf '#include <stdio.h>\nvoid farside_module_retry(void) { puts("retry"); }\n' >spy.c
    cc -shared -fPIC spy.c -o spy.so
}

retries_last() {
    local said
    said=$(env LD_PRELOAD="$PWD/spy.so:$1" true)
    [[ $said == *$'unit\nretry'* ]] || fail "the initialisers of $1 ran as: ${said//$'\n'/ }"
}

# fast_compile_flag NVCC: the flag, if it has one, for code that need not be fast.
fast_compile_flag() {
    [[ $("$1" --help) != *--Ofast-compile* ]] || echo --Ofast-compile=max
}
