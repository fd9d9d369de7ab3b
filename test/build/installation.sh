# shellcheck shell=bash
# An installation stands alone and can be moved, and what is built against it runs with no help from the environment.
# shellcheck source=test/build/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

# solve_with PREFIX WRAPPER SOURCE: builds the CPU example in two steps, as a makefile would, and runs it.
solve_with() {
    "$1/bin/$2" -Wall -Werror -I"$SOURCE/examples" -c "$3" -o jacobi.o
    "$1/bin/$2" jacobi.o -lm -o jacobi
    runs "$1" ./jacobi 16 20
}

test_installation_is_complete_and_self_contained() {
    prefix=$(install_and_move)
    local file headers
    mapfile -t headers < <(cd "$SOURCE" && find -L include -type f ! -path '*/device/kernels.*')
    for file in bin/{farside-{run,bench,info},osh{cc,c++,cxx,CC,run},nvshm{run,em-info}} "${headers[@]}" \
        lib/lib{farside.so,nvshmem{.so,.a,_host.so,_device.a}}; do
        [[ -e $prefix/$file ]] || fail "$file is not installed"
    done
    while IFS= read -r file; do
        [[ -e $file && $(realpath "$file") == "$(realpath "$prefix")"/* ]] || fail "$file leads out of the prefix"
    done < <(find "$prefix" -type l)
    ! grep -rIlF -e "$BUILD" -e "$SOURCE" -e "$PWD/first" "$prefix" || fail "the files above hold a fixed path"
    ! readelf -d "$prefix"/bin/farside-* "$prefix"/lib/*.so.0 | grep -F -e "$BUILD" -e "$PWD/first" ||
        fail "the search paths above are fixed"
}

test_programs_answer_to_their_other_names() {
    prefix=$(install_and_move)
    local root launcher
    "$prefix/bin/oshcc" "$SOURCE/test/build/ring.c" -o ring
    for root in "$prefix" "$BUILD"; do
        for launcher in oshrun nvshmrun; do
            timeout -k 5 60 "$root/bin/$launcher" -n 2 ./ring
        done
        [[ $("$root/bin/nvshmem-info" -a) == *FARSIDE_* ]] || fail "nvshmem-info -a does not list the settings"
        [[ $("$root/bin/oshcxx" --showme) == "c++ "* && $("$root/bin/oshCC" --showme) == "c++ "* ]] ||
            fail "oshcxx and oshCC do not run the C++ compiler"
    done
}

test_pkg_config_gives_the_flags() {
    need pkg-config
    prefix=$(install_and_move)
    local flags
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    read -ra flags < <(pkg-config --cflags --libs 'farside >= 0.1')
    cc "$SOURCE/test/build/ring.c" "${flags[@]}" -Wl,-rpath="$(pkg-config --variable=libdir farside)" -o ring
    runs "$prefix" ./ring
}

test_oshcc_programs_run_from_an_installation() {
    prefix=$(install_and_move)
    solve_with "$prefix" oshcc "$SOURCE/examples/jacobi.c"
}

test_oshcc_programs_run_from_the_build_folder() {
    solve_with "$BUILD" oshcc "$SOURCE/examples/jacobi.c"
}

test_oshcxx_programs_run_from_an_installation() {
    need c++
    prefix=$(install_and_move)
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

# with_mpi NAME: that MPI's wrappers are the first on the PATH.
with_mpi() {
    need "mpicc.$1"
    mkdir mpi
    local wrapper
    for wrapper in mpicc mpicxx; do
        printf '#!/bin/sh\nexec %s "$@"\n' "$wrapper.$1" >"mpi/$wrapper"
        chmod +x "mpi/$wrapper"
    done
    PATH=$PWD/mpi:$PATH
    cat >both.c <<'END'
#include <mpi.h>
#include <shmem.h>
#ifndef FS_DEPRECATED_H
#error This is the other OpenSHMEM.
#endif
int main(void)
{
    int started = 1;
    shmem_init();
    MPI_Initialized(&started);
    shmem_finalize();
    return started;
}
END
    "$BUILD/bin/oshc++" -x c++ both.c -o both
    ./both
    "$BUILD/bin/oshcc" -c both.c
    "$BUILD/bin/oshcc" both.o -o both
    ./both
    [[ $("$BUILD/bin/oshcc" --showme "$SOURCE/test/build/ring.c" -o both) == *" -lfarside"*( -idirafter +([^ ])) ]] ||
        fail "a program that has no MPI is linked with one"
    [[ $(FARSIDE_CC=gcc "$BUILD/bin/oshcc" --showme both.c) == *" -lfarside" ]] || fail "FARSIDE_CC gets an MPI"
}

test_oshcc_gives_open_mpi_to_programs_that_use_it() { with_mpi openmpi; }
test_oshcc_gives_mpich_to_programs_that_use_it() { with_mpi mpich; }

test_oshcc_needs_no_working_mpi() {
    printf '#!/bin/sh\necho broken >&2\nexit 1\n' >mpicc
    chmod +x mpicc
    PATH=$PWD:$PATH quietly "$BUILD/bin/oshcc" "$SOURCE/test/build/ring.c" -o ring
    [[ ! -s output ]] || fail "oshcc says: $(cat output)"
}

test_oshcc_answers_what_build_systems_ask() {
    local question compile link oshcc=$BUILD/bin/oshcc
    for question in -v --version -dumpversion --showme:{command,incdirs,libdirs,libs,version}; do
        quietly "$oshcc" "$question"
        [[ -s output ]] || fail "$question has no answer"
    done
    ! "$oshcc" --showme:nonsense 2>/dev/null || fail "an unknown question was answered"
    read -ra compile < <("$oshcc" --showme:compile)
    read -ra link < <("$oshcc" -showme:link)
    cc "${compile[@]}" "$SOURCE/test/build/ring.c" "${link[@]}" -o ring
    runs "$BUILD" ./ring
}

test_oshrun_looks_in_the_path_and_then_in_the_current_folder() {
    printf '#!/bin/sh\necho here\n' | tee hello >true
    chmod +x hello true
    touch plain
    local status=0 oshrun=(timeout -k 5 60 "$BUILD/bin/oshrun" -np 2)
    [[ $("${oshrun[@]}" hello) == $'here\nhere' ]] || fail "hello did not run"
    [[ -z $("${oshrun[@]}" true) ]] || fail "the current folder came before the PATH"
    "${oshrun[@]}" plain || status=$?
    ((status == 126)) || fail "a file that cannot be run gave $status"
}

test_nvcc_needs_one_path_and_one_library() {
    need_cuda
    prefix=$(install_and_move)
    "$NVCC" "$SOURCE/examples/ring.cu" -I"$prefix/include" -L"$prefix/lib" -lfarside -o ring
}

test_build_testing_off_is_honoured() {
    "$CMAKE" -S "$SOURCE" -B plain -DBUILD_TESTING=OFF -DFARSIDE_CUDA=OFF >/dev/null
    [[ ! -e plain/test ]] || fail "test/ was configured"
    [[ -z $(find plain -name CTestTestfile.cmake) ]] || fail "tests were registered"
}
