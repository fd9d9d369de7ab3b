# shellcheck shell=bash
# An installation stands alone, and what its wrappers build runs with no help from the environment.

install_here() {
    prefix=$PWD/prefix
    "$CMAKE" --install "$BUILD" --prefix "$prefix" >/dev/null
}

# solve_with PREFIX WRAPPER SOURCE: builds the CPU example in two steps, as a makefile would, and runs it.
solve_with() {
    [[ -x $1/bin/farside-run ]] || skip "this build has no farside-run"
    "$1/bin/$2" -Wall -Werror -I"$SOURCE/examples" -c "$3" -o jacobi.o
    "$1/bin/$2" jacobi.o -lm -o jacobi
    [[ $(ldd jacobi) == *"=> $1/"* ]] || fail "the program does not use the library in $1"
    "$1/bin/farside-run" -n 2 ./jacobi 16 20
}

test_installation_is_complete_and_self_contained() {
    install_here
    local file
    for file in bin/oshcc bin/oshc++ include/{shmem,shmemx,nvshmem,nvshmemx,farside}.h \
        lib/lib{farside,nvshmem}.so; do
        [[ -e $prefix/$file ]] || fail "$file is not installed"
    done
    while IFS= read -r file; do
        [[ -e $file && $(realpath "$file") == "$(realpath "$prefix")"/* ]] || fail "$file leads out of the prefix"
    done < <(find "$prefix" -type l)
}

test_oshcc_programs_run_from_an_installation() {
    install_here
    solve_with "$prefix" oshcc "$SOURCE/examples/jacobi.c"
}

test_oshcc_programs_run_from_the_build_folder() {
    solve_with "$BUILD" oshcc "$SOURCE/examples/jacobi.c"
}

test_oshcxx_programs_run_from_an_installation() {
    need c++
    install_here
    cat >sum.cpp <<'END'
#include <shmem.h>
#include <vector>
int main()
{
    static long sum;
    shmem_init();
    const std::vector<long> one(1, 1);
    shmem_put(&sum, one.data(), 1, shmem_my_pe());
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &sum, &sum, 1);
    const bool right = sum == shmem_n_pes();
    shmem_finalize();
    return !right;
}
END
    "$prefix/bin/oshc++" sum.cpp -o sum
    ./sum
}

test_nvcc_needs_one_path_and_one_library() {
    need_cuda
    install_here
    "$NVCC" "$SOURCE/examples/ring.cu" -I"$prefix/include" -L"$prefix/lib" -lfarside -o ring
}

test_build_testing_off_is_honoured() {
    "$CMAKE" -S "$SOURCE" -B plain -DBUILD_TESTING=OFF -DFARSIDE_CUDA=OFF >/dev/null
    [[ ! -e plain/test ]] || fail "test/ was configured"
    ! grep -qi cmocka plain/CMakeCache.txt || fail "cmocka was looked for"
    [[ -z $(find plain -name CTestTestfile.cmake) ]] || fail "tests were registered"
}
