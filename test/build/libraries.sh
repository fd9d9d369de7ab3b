# shellcheck shell=bash
# The libraries export the API and nothing else, and load on a machine that has no CUDA.

old_names='start_pes|_my_pe|_num_pes|shmalloc|shmemalign|shrealloc|shfree'

# What a library defines, as NAME or NAME@@VERSION. The versions themselves are listed as absolute symbols.
exports() {
    nm -D --defined-only --with-symbol-versions "$1" | awk '$2 != "A" { print $3 }'
}

test_libraries_export_only_the_api() {
    local library
    for library in "$BUILD"/lib/libfarside_*.so; do
        exports "$library" >names
        [[ -s names ]] || fail "$library exports nothing"
        ! grep -vE "^((nv)?shmemx?_|pshmem_|p?($old_names)@|farside_|fs_host_.*@@FARSIDE_PRIVATE$)" names ||
            fail "$library exports the names above"
    done
}

test_every_openshmem_call_has_a_profiling_name() {
    exports "$BUILD/lib/libfarside_shmem.so" | grep -v '^shmemx_' >names
    diff <(grep -v '^p' names | sort) <(sed -n 's/^p//p' names | sort) || fail "the names above have no twin"
}

test_libraries_do_not_link_cuda() {
    ! ldd "$BUILD"/lib/libfarside_*.so | grep -E 'libcuda|libnvidia|not found' ||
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
