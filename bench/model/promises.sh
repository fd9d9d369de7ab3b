# shellcheck shell=bash
# Tests of the model, with MODEL and SCALE set.

# column NUMBER MODEL_ARGUMENT...
column() {
    "$MODEL" "${@:2}" | tail -n +2 | cut -d, -f"$1" | paste -sd' '
}

real_messages() {
    export FARSIDE_REMOTE_TRANSPORT=tcp FARSIDE_BOOTSTRAP_UID_SOCK_IFNAME=lo
    FARSIDE_PES_PER_NODE=2 timeout -k 5 100 "$SCALE" --fork "$1" 'messages_*' |
        awk '$1 == "result" { print $4 }' | paste -d, - - | paste -sd' '
}

# Nine nodes are the fewest that need a second level of the tree.
test_the_model_sends_as_many_messages_as_a_real_job() {
    local real
    real=$(real_messages 18)
    [[ -n $real ]] || fail "the real job counted nothing"
    same "$(column 5,6 --gpus 18 --node 2 barrier reduce_8B reduce_1MiB)" "$real"
}

# 2048 nodes: the tree has two messages for each of the 2044 nodes below its top, and 12 among the 4 there.
test_the_model_follows_the_closed_forms_on_16384_gpus() {
    same "$(column 5,6 --gpus 16384 barrier reduce_8B reduce_128KiB)" "24,4100 24,4100 24,4100"
}

# Two PEs on an H100 took these over TCP, with a one-way latency of 6.8 us.
test_the_model_gives_back_the_times_that_it_was_fitted_to() {
    same "$(column 4 --gpus 2 --node 1 --set flight_us=6.8 barrier reduce_8B)" "13.50 22.11"
}

# With free links, 16^4 / 2 sites of 1440 B take 47.19 us at 1000 GB/s. With nothing else, a NIC carries five
# faces of 16^3 / 2 sites of 48 B, which take 491.52 us at 1 GB/s.
test_the_models_dslash_is_bound_by_memory_or_by_the_nic() {
    local name free=(--gpus 256)
    for name in flight switch overhead nvlink near_put far_put kernel; do
        free+=(--set "${name}_us=0")
    done
    same "$(column 4 "${free[@]}" --set memory_GBps=1000 dslash_16)" 47.19
    free+=(--set memory_GBps=1e9)
    same "$(column 4,5 "${free[@]}" --set nic_GBps=1 dslash_16)" 491.52,5
}

test_the_model_refuses_what_it_cannot_take() {
    local arguments status
    for arguments in '--gpus 8' '--gpus 20' '--gpus 32768' '--node 0' '--set nic_GBps=0' '--set speed=1' \
        '--set turn_us=' '--set turn_us=-1' '--fast' 'no_such_row'; do
        status=0
        # shellcheck disable=SC2086 # several words
        "$MODEL" $arguments >/dev/null 2>&1 || status=$?
        same "$status for $arguments" "2 for $arguments"
    done
}
