# shellcheck shell=bash
# What scripts/demo, scripts/test and .ci/run share: installing what is missing, and building.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${FARSIDE_BUILD_DIR:-$root/build}

has() {
    command -v "$1" >/dev/null
}

has_gpu() {
    [[ $(nvidia-smi -L 2>/dev/null) == *"GPU 0"* && ${CUDA_VISIBLE_DEVICES-all} ]]
}

# The places where cmake/Setup.cmake looks.
has_nvcc() {
    has "${CUDACXX:-nvcc}" || has "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc" || has "${CUDA_PATH:-/usr/local/cuda}/bin/nvcc"
}

# Whether what a Debian package gives is here, from that package or from anywhere else.
provided() {
    case $1 in
    libc6-dev) cc -E - <<<'#include <stdio.h>' ;;
    libpmix-dev) pkg-config --exists pmix ;;
    libcmocka-dev) pkg-config --exists cmocka ;;
    libopenmpi-dev) pkg-config --exists ompi-c ;;
    libmpich-dev) pkg-config --exists mpich ;;
    openmpi-bin) has mpirun.openmpi || has orterun ;;
    mpich) has mpirun.mpich ;;
    procps) has pgrep ;;
    *) has "$1" ;;
    esac >/dev/null 2>&1
}

# Installs those of the build's packages, and of the arguments, that are missing.
install_missing() {
    local package missing=() as_root=()
    for package in gcc g++ libc6-dev make cmake pkg-config libpmix-dev "$@"; do
        provided "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    ((EUID == 0)) || as_root=(sudo)
    if ! has apt-get || ! has "${as_root[0]:-apt-get}"; then
        echo "Cannot run ${as_root[*]:+sudo }apt-get. Install these Debian packages, or their like: ${missing[*]}" >&2
        exit 1
    fi
    echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is needed.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

mention_missing_toolkit() {
    if has_gpu && ! has_nvcc; then
        echo "This machine has a GPU but no nvcc, so Farside is built for CPUs only."
        echo "To use the GPU, install the CUDA Toolkit or set CUDA_HOME, and run this again."
    fi
}

# Arguments go to cmake.
configure() {
    cmake -S "$root" -B "$build" "$@"
}

# Builds the named targets, or everything.
compile() {
    cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:-all}"
}
