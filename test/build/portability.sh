# shellcheck shell=bash
# Farside builds for the GPUs, toolkits and CPUs that this machine does not have. FARSIDE_TEST_FULL=1 optimises as a
# real build does, and tries more.
# shellcheck source=test/build/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

# compiles_for NVCC ARCHITECTURE...: the stream calls' kernels, and a program's.
compiles_for() {
    local compile=("$1" -std=c++17 -Werror all-warnings -Wno-deprecated-gpu-targets --threads 0 -I"$BUILD/include")
    local sm flag each=() from_two=() some=()
    for sm in "${@:2}"; do
        each+=("-gencode=arch=compute_$sm,code=sm_$sm")
        from_two+=("-gencode=arch=compute_$((sm < 90 ? 75 : 90)),code=sm_$sm")
        case $sm in 75 | 90 | 120) some+=("${each[-1]}") ;; esac
    done
    if is_full; then
        "${compile[@]}" "${each[@]}" -fatbin "$SOURCE/device/kernels.cu"
        "${compile[@]}" "${each[@]}" -c "$SOURCE/test/build/probes.cu"
    else
        flag=$(fast_compile_flag "$1")
        # These kernels are large, so only the oldest, the middle and the newest generation get them.
        "${compile[@]}" "${some[@]}" ${flag:+"$flag"} -fatbin "$SOURCE/device/kernels.cu"
        # Reading the public headers takes most of the time, and they differ only from sm_90 on.
        "${compile[@]}" "${from_two[@]}" ${flag:+"$flag"} -c "$SOURCE/test/build/primitives.cu"
    fi
}

# The architectures from sm_75 on that an nvcc knows.
known_to() {
    "$1" --list-gpu-code | sed -n 's/^sm_//p' | awk '$1 >= 75' | sort -n
}

test_device_code_compiles_for_every_architecture() {
    need_cuda
    local all
    mapfile -t all < <(known_to "$NVCC")
    [[ ${all[0]} == 75 ]] || fail "nvcc lists: ${all[*]}"
    compiles_for "$NVCC" "${all[@]}"
    echo "compiled for ${all[*]}"
}

test_device_code_compiles_with_cuda_12() {
    local older=${FARSIDE_TEST_NVCC_12:-} some=(75 90)
    [[ -n $older ]] || skip "FARSIDE_TEST_NVCC_12 does not name an nvcc of CUDA 12"
    [[ $("$older" --version) == *"release 12."* ]] || fail "$older is not of CUDA 12"
    ! is_full || mapfile -t some < <(echo 70 && known_to "$older")
    compiles_for "$older" "${some[@]}"
    "$older" -arch=sm_75 -rdc=true -I"$BUILD/include" "$SOURCE/examples/ring.cu" "$BUILD/lib/libnvshmem.a" \
        -L"$BUILD/lib" -lfarside -o ring
}

# Otherwise a package would run only on the GPUs of the machine that made it.
test_the_library_has_kernels_for_the_oldest_gpu() {
    need_cuda
    local list
    for list in 90-real '52;100'; do
        rm -rf build
        mkdir -p parent
        printf 'cmake_minimum_required(VERSION 3.22)\nproject(parent C)\nadd_subdirectory("%s" farside)\n' "$SOURCE" \
            >parent/CMakeLists.txt
        CUDACXX=$NVCC quietly "$CMAKE" -S parent -B build -DCMAKE_CUDA_ARCHITECTURES="$list" \
            -DCMAKE_CUDA_FLAGS=-rdc=true
        grep -rh -e ' -fatbin ' build >recipe
        grep -q arch=compute_75,code=compute_75 recipe || fail "for $list there is no PTX for sm_75: $(cat recipe)"
        ! grep -e compute_52 -e -rdc recipe || fail "the parent's settings would spoil the kernels"
    done
}

# The emulator keeps this machine's order of stores, so this shows nothing about fences.
test_the_ring_runs_on_aarch64() {
    need aarch64-linux-gnu-gcc
    local level=-O0 page libraries=${FARSIDE_TEST_ARM64_ROOT:-}/usr/lib/aarch64-linux-gnu
    [[ -e $libraries/libnettle.so ]] || skip "this needs nettle-dev:arm64, installed or unpacked in FARSIDE_TEST_ARM64_ROOT"
    ! is_full || level=-O3
    # UCX, verbs and PMIx are loaded at run time, so this machine's headers serve.
    quietly "$CMAKE" -S "$SOURCE" -B build -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
        -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_C_FLAGS_RELEASE=$level \
        -DCMAKE_C_FLAGS="-idirafter /usr/include/$(cc -print-multiarch)" \
        -DFARSIDE_NETTLE_LIBRARY="$libraries/libnettle.so" -DFARSIDE_WERROR=ON -DFARSIDE_CUDA=OFF -DBUILD_TESTING=OFF
    quietly "$CMAKE" --build build --parallel 2 --target farside_shmem farside_nvshmem
    # Linux maps all of the last page of a program's variables, but the emulator only as far as they go.
    echo '_Alignas(65536) char last_page[65536];' >last_page.c
    FARSIDE_CC=aarch64-linux-gnu-gcc build/bin/oshcc "$SOURCE/test/build/ring.c" last_page.c -o ring
    need qemu-aarch64
    # Grace has pages of 64 KiB. The emulator keeps a table of all the address space that is reserved.
    for page in 4096 65536; do
        FARSIDE_MAX_HEAP_SIZE=64M FARSIDE_BOOTSTRAP_UID_SOCK_IFNAME=lo \
            timeout -k 5 60 qemu-aarch64 -L /usr/aarch64-linux-gnu -p $page ./ring 3
    done
}
