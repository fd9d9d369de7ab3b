# shellcheck shell=bash
# Programs that are built with a sanitizer, against a Farside that is not.
# shellcheck source=test/build/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

# build_with COMPILER: a program that finalizes, or with an argument does not or leaks a block of its own.
build_with() {
    need "$1"
    cat >hello.c <<'END'
#include <shmem.h>
#include <stdlib.h>
#include <string.h>
int main(int argc, char **argv)
{
    shmem_init();
    int *block = shmem_malloc(sizeof *block);
    shmem_int_p(block, 1, (shmem_my_pe() + 1) % shmem_n_pes());
    shmem_free(block);
    for (int i = 0; argc > 1 && !strcmp(argv[1], "leak") && i < 100; i++)
        if (!strdup(argv[1]))
            return 2;
    if (argc == 1 || strcmp(argv[1], "unfinalized"))
        shmem_finalize();
}
END
    echo 'int main(void) { return 0; }' >empty.c
    { "$1" -fsanitize=address empty.c -o empty && ./empty; } 2>/dev/null || skip "$1's AddressSanitizer does not work here"
    FARSIDE_CC=$1 quietly "$BUILD/bin/oshcc" -fsanitize=address hello.c -o hello
}

# passes_only_without_leaks LAUNCHER...
passes_only_without_leaks() {
    quietly "$@" -n 2 ./hello
    quietly "$@" -n 2 ./hello unfinalized
    ! "$@" -n 1 ./hello leak 2>report || fail "the program's own leak went unnoticed"
    grep -q 'leak of .* object' report || fail "$(cat report)"
}

test_address_sanitizer_passes_a_clean_program() {
    build_with cc
    passes_only_without_leaks "$BUILD/bin/farside-run" --no-mps
}

test_clangs_address_sanitizer_passes_a_clean_program() {
    build_with clang
    passes_only_without_leaks "$BUILD/bin/farside-run" --no-mps
}

test_address_sanitizer_passes_a_clean_program_under_mpirun() {
    need mpirun.openmpi
    build_with cc
    passes_only_without_leaks mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo
}
