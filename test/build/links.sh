# shellcheck shell=bash
# Each way in which NVSHMEM's programs link gives a program that runs, and a process has one runtime.
# shellcheck source=test/build/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

# Sets `forms`, and what links with each of them.
prepare() {
    prefix=$(install_and_move)
    lib=$prefix/lib
    rpath=(-Xlinker "-rpath=$lib")
    forms=("-L$lib -lnvshmem" "$lib/libnvshmem.a" "$lib/libnvshmem.so" "-L$lib -l:libnvshmem.a"
        "-L$lib -lnvshmem_host -lnvshmem_device" "-L$lib -l:libnvshmem_device.a -l:libnvshmem_host.so"
        "$lib/libnvshmem_host.so $lib/libnvshmem_device.a" "-L$lib -lnvshmem -lfarside" "$lib/libfarside.so")
    cc -c -I"$prefix/include" "$SOURCE/test/build/job.c"
}

# link OUTPUT FORM COMMAND...: a warning would fail the builds that forbid them.
link() {
    local words
    read -ra words <<<"$2"
    quietly "${@:3}" "${words[@]}" -o "$1"
    sed -i "/^ptxas warning : Construct '.local_maxnreg'/d; /^$/d" output # under -dlto, as docs/install.md says
    [[ ! -s output ]] || fail "${*:3} $2 says: $(cat output)"
}

# part NAME: an object whose fs_NAME_part returns the size of the job.
part() {
    echo "int nvshmem_n_pes(void); int fs_$1_part(void) { return nvshmem_n_pes(); }" >"$1.c"
    cc -c -fPIC "$1.c"
}

# Each form in a library that is opened after init, by each form in the executable.
with_linker() {
    need "ld.$1"
    prepare
    local i linker=(cc "-fuse-ld=$1" "${rpath[@]}")
    part late
    for i in "${!forms[@]}"; do
        link "late$i.so" "${forms[i]}" "${linker[@]}" -shared -Wl,--no-undefined late.o
    done
    for i in "${!forms[@]}"; do
        link job "${forms[i]}" "${linker[@]}" job.o -ldl
        runs "$prefix" ./job ./late*.so
    done
}

test_every_form_links_with_gnu_ld() { with_linker bfd; }
test_every_form_links_with_gold() { with_linker gold; }
test_every_form_links_with_lld() { with_linker lld; }

# It looks for a script's inputs only in its search path, so the full path of a script needs LIBRARY_PATH.
test_every_form_links_with_an_old_gnu_ld() {
    need_old_ld
    prepare
    part late
    local form search i=0
    for form in "${forms[@]}" "$lib/libnvshmem_host.so $lib/libnvshmem_device.so"; do
        search=()
        [[ $form != "$lib"/lib@(nvshmem|farside).* ]] || search=("LIBRARY_PATH=$lib")
        link "late$((i++)).so" "$form" env "${search[@]}" cc -Bold -nostdlib -shared -Wl,--no-undefined late.o
    done
    link job "${forms[0]}" cc job.o -ldl
    runs "$prefix" ./job ./late*.so
}

# CUDA learns of an -rdc link from its last unit, and only then can the runtime reach its device code.
test_each_form_retries_after_the_last_unit() {
    prepare
    write_unit
    cc -c -fPIC unit.c
    local form linker
    for linker in bfd gold lld; do
        command -v "ld.$linker" >/dev/null || continue
        for form in "${forms[@]}"; do
            [[ $form != *libnvshmem_device.a* ]] || form+=" $lib/farside_retry.o" # as docs/install.md says
            link unit.so "$form" cc "-fuse-ld=$linker" -shared unit.o -Wl,--no-as-needed "${rpath[@]}"
            retries_last ./unit.so
        done
    done
}

# NVSHMEM's was a static library.
test_libnvshmem_needs_no_search_path() {
    prepare
    part late
    link late.so "${forms[0]}" cc -shared late.o
    local form
    for form in "${forms[@]:0:4}"; do
        link job "$form" c++ job.o -ldl
        mkdir -p elsewhere
        (cd elsewhere && runs "$prefix" ../job ../late.so)
    done
}

# Two libraries and the executable are each linked in another way, one of them with another installation.
test_a_process_has_one_runtime() {
    prepare
    part first
    part second
    part late
    link libfirst.so "-L$lib -lnvshmem_host -lnvshmem_device" cc -shared first.o "${rpath[@]}"
    link libsecond.so "$lib/libnvshmem.a" cc -shared second.o
    link late.so "-L$BUILD/lib -lnvshmem" cc -shared late.o
    link job "-L$lib -lnvshmem" cc -DFS_LINKED_WITH_PARTS -I"$prefix/include" "$SOURCE/test/build/job.c" \
        -L. -lfirst -lsecond -ldl -Wl,-rpath="$PWD"
    runs "$prefix" ./job ./late.so
}

# As under Python: the executable knows nothing of Farside, and the library that started the job is closed again.
test_libraries_that_are_opened_share_a_runtime() {
    prepare
    part late
    echo 'void nvshmem_init(void); int fs_late_part(void) { nvshmem_init(); return 2; }' >start.c
    cat >opener.c <<'END'
#include <dlfcn.h>
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_LAZY | RTLD_LOCAL);
        if (!library || ((int (*)(void))dlsym(library, "fs_late_part"))() != 2 || dlclose(library))
            return 1;
    }
}
END
    link start.so "-L$lib -lnvshmem" cc -shared -fPIC start.c
    link filtered.so "-L$lib -lnvshmem" cc -shared late.o
    link direct.so "-L$lib -lnvshmem_host" cc -shared late.o "${rpath[@]}"
    cc opener.c -ldl -o opener
    timeout -k 5 60 "$prefix/bin/farside-run" -n 2 ./opener ./start.so ./filtered.so ./direct.so
}

# with_nvcc FLAG...: nvlink reads the libraries too, even without -rdc.
with_nvcc() {
    need_cuda
    prepare
    local i nvcc=("$NVCC" "-arch=sm_$(architecture)" -Xcompiler -fPIC "$@")
    "${nvcc[@]}" -I"$prefix/include" -c "$SOURCE/test/build/part.cu"
    for i in 0 1 3 4 5 6; do
        link "late$i.so" "${forms[i]}" "${nvcc[@]}" -shared part.o "${rpath[@]}"
    done
    for i in 0 4; do
        link job "${forms[i]}" "${nvcc[@]}" job.o part.o -ldl "${rpath[@]}"
        runs "$prefix" ./job ./late*.so
    done
}

# labels: cuda
test_nvcc_links_without_rdc() { with_nvcc; }
# labels: cuda
test_nvcc_links_with_rdc() { with_nvcc -rdc=true; }

# labels: cuda
test_nvcc_links_with_device_lto() { with_nvcc -rdc=true -dlto; }
