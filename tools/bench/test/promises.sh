# shellcheck shell=bash
# Tests of farside-bench. CMakeLists.txt sets RUN, BENCH and LOSSY_PUT.
set -o pipefail

nccl_calls=(all_reduce reduce_scatter all_gather broadcast alltoall)
other_calls=(alltoallv alltoalls collect barrier sync put put_nbi put_signal put_signal_nbi iput get get_nbi iget)
host_calls=(p g atomic_swap atomic_fetch_add)

on_host() {
    "$RUN" --no-mps -n "$1" "$BENCH" --memory host "${@:2}"
}

# refused MESSAGE ARGUMENTS...
refused() {
    expect 2 on_host 2 "${@:2}"
    [[ $(grep -cF -- "$1" <(output)) == 1 ]] || fail "'$1' is not said once for ${*:2}"
}

# labels: not_asan
test_every_call_moves_the_right_data() {
    for call in "${nccl_calls[@]}" "${other_calls[@]}" "${host_calls[@]}"; do
        expect 0 on_host 3 "$call" -b 24 -e 1M -f 33 -n 2 -w 1 -r 2
    done
}

test_every_type_and_operation_reduces_exactly() {
    expect 0 on_host 3 reduce_scatter -b 1000 -e 1000 -d all -o all -n 1 -w 0
    [[ $(grep -cv '^#' <(output)) == $((8 * 7 + 4 * 4)) ]] || fail "types or operations are missing"
}

test_wrong_values_are_counted_and_fail_the_run() {
    # A sanitizer's runtime would refuse to come second.
    expect 1 "$RUN" --no-mps -n 2 env "ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0" \
        "LD_PRELOAD=$LOSSY_PUT" "$BENCH" put --memory host -b 64 -e 64
    grep -q 'Wrong values: 4 FAILED' <(output) || fail "two floats on each of two PEs were lost"
}

test_csv_has_the_sizes_and_bus_bandwidth_of_nccl_tests() {
    expect 0 on_host 4 all_reduce -b 1K -e 3K -i 1K -n 2 -w 0 -g 1 --csv "$PWD/csv"
    local found
    found=$(awk -F, 'NR > 1 { printf "%d %d %.2f %d;", $4, $5, $11 / $10, $12 }' "$PWD/csv")
    [[ $found == "1024 256 1.50 0;2048 512 1.50 0;3072 768 1.50 0;" ]] || fail "$found"
    expect 1 on_host 2 put --csv "$PWD/absent/csv"
    grep -q 'cannot write' <(output) || fail "no message"
}

test_mistakes_are_explained_once() {
    refused "name a call"
    refused "there is no call 'gossip'" gossip
    refused "unknown option '-z'" put -z
    refused "-b needs a value" put -b
    refused "-e takes a size" put -e 99999999999999999999G
    refused "-n takes a number" put -n -1
    refused "-r takes a number from 0 to 1" broadcast -r 2
    refused "is above -e" put -b 2K -e 1K
    refused "-f or -i, not both" put -f 2 -i 8
    refused "needs an integer type" all_reduce -o xor
    refused "needs at least 8 bytes" alltoall -e 7
    refused "needs symmetric memory" put --memory cudamalloc
    refused "runs only on host memory" p --memory gpu
}

# labels: gpu not_asan
test_every_call_moves_the_right_data_on_the_gpu() {
    "$BENCH" barrier --memory gpu >out 2>err || true
    ! grep 'needs a GPU' out err || skip "there is no GPU"
    for call in "${nccl_calls[@]}" "${other_calls[@]}"; do
        expect 0 "$RUN" -n 2 "$BENCH" "$call" --memory gpu -b 24 -e 1M -f 33 -n 2 -w 1 -r 1
    done
    for call in "${nccl_calls[@]}"; do
        expect 0 "$RUN" -n 2 "$BENCH" "$call" --memory cudamalloc -b 24 -e 32M -f 33 -n 2 -w 1 -r 1
    done
    expect 0 "$RUN" -n 2 --no-mps "$BENCH" p -e 64 # which falls back to the host
}
