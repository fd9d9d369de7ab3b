#!/bin/bash
# harness.sh SCRIPT PROMISE: runs the function test_PROMISE of SCRIPT in an empty folder.
set -euo pipefail
unset LD_LIBRARY_PATH

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

need() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

need_cuda() {
    [[ -n ${NVCC:-} ]] || skip "this build has no CUDA"
}

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
# shellcheck source=/dev/null
source "$1"
"test_$2"
