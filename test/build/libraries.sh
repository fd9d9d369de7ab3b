# shellcheck shell=bash
# The libraries export the API and nothing else, and load on a machine that has no CUDA.
# shellcheck source=test/build/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

# What a library defines, as NAME or NAME@@VERSION. The versions themselves are listed as absolute symbols.
exports() {
    nm -D --defined-only --with-symbol-versions "$1" | awk '$2 != "A" { print $3 }'
}

# exports_are LIBRARY PATTERNS. The private names pass only between Farside's libraries.
exports_are() {
    eval "printf '%s@@FARSIDE_0\n' ${2//$'\n'/ }" | sort >promised
    exports "$BUILD/lib/$1" | grep -v '^fs_host_.*@@FARSIDE_PRIVATE$' | sort >exported
    comm -23 promised exported | sed 's/^/missing, which breaks programs: /' >wrong
    comm -13 promised exported | sed 's/^/not in the list: /' >>wrong
    [[ ! -s wrong ]] || fail "$1 differs from test/build/exports.sh:"$'\n'"$(cat wrong)"
}

test_libraries_export_the_listed_names() {
    # shellcheck source=test/build/exports.sh
    source "$SOURCE/test/build/exports.sh"
    exports_are libfarside_core.so.0 "$core_functions $core_variables"
    exports_are libfarside_nvshmem.so.0 "$core_functions"
    exports_are libfarside_shmem.so.0 "$shmem_functions"
}

# A program that was linked with NVSHMEM must not load Farside, whose binary interface is another.
test_sonames_are_farsides_own() {
    local library
    for library in libfarside_{core,shmem}.so; do
        [[ $(readelf -d "$BUILD/lib/$library") == *"soname: [$library.0]"* ]] || fail "$library has another soname"
    done
    ! compgen -G "$BUILD/lib/libnvshmem*.so.*" || fail "the above answers to NVSHMEM's soname"
}

test_every_openshmem_call_has_a_profiling_name() {
    exports "$BUILD/lib/libfarside_shmem.so" | grep -v '^shmemx_' >names
    diff <(grep -v '^p' names | sort) <(sed -n 's/^p//p' names | sort) || fail "the names above have no twin"
}

test_libraries_do_not_link_cuda() {
    ! ldd "$BUILD"/lib/libfarside_*.so.0 | grep -E 'libcuda|libnvidia|not found' ||
        fail "a library needs the above"
}

# links_with LIBRARY HEADER CALL
links_with() {
    printf '#include <%s>\nint main(void) { %s(); }\n' "$2" "$3" >program.c
    cc program.c -I"$BUILD/include" -L"$BUILD/lib" -l"$1" -o program
}

test_farside_gives_both_sets_of_names() {
    need cc
    links_with farside shmem.h shmem_init
    links_with farside nvshmem.h nvshmem_init
}

# Otherwise it could not be linked beside another OpenSHMEM.
test_nvshmem_gives_only_its_own_names() {
    need cc
    links_with nvshmem nvshmem.h nvshmem_init
    ! links_with nvshmem shmem.h shmem_init 2>/dev/null || fail "-lnvshmem defines shmem_init"
}

test_every_declared_call_is_defined() {
    need gcc
    printf '#include <%s.h>\n' shmemx pshmem nvshmemx farside >all.c
    gcc -I"$BUILD/include" -fsyntax-only -aux-info prototypes all.c
    grep ' extern ' prototypes | grep -oE '\b((nv|p)?shmemx?|farside)_\w+ \(' | tr -d ' (' >declared
    (($(wc -l <declared) > 1000)) || fail "the declarations were not found"
    echo "void *calls[] = {$(paste -sd, declared)}; int main(void) { return 0; }" >>all.c
    gcc all.c -I"$BUILD/include" -L"$BUILD/lib" -lfarside -o program
}

test_calls_go_only_downwards() {
    need python3
    python3 "$SOURCE/scripts/check-layers" "$BUILD" || fail "a lower layer uses a higher one"
}

test_an_upward_call_is_found() {
    need python3
    cp -r "$SOURCE"/{scripts,host,util} .
    mkdir -p objects/host/{core,api}
    echo '#include "host/api/init.h"' >>host/core/log.c
    echo 'void fs_up(void); void fs_down(void) { fs_up(); }' | cc -xc -c - -o objects/host/core/log.c.o
    echo 'void fs_up(void) {}' | cc -xc -c - -o objects/host/api/init.c.o
    ! python3 scripts/check-layers objects 2>said || fail "the check accepts the mistakes"
    grep -qF 'host/core/log.c includes host/api/init.h' said || fail "the include is not named"
    grep -qF 'host/core/log.c uses fs_up of host/api/init.c' said || fail "the call is not named"
}
