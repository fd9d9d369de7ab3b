# shellcheck shell=bash
# One test for each kind of machine that the stand-in driver can present. machine.h explains its settings.

# shellcheck source=test/system/gpus/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

test_nvlink_needs_no_proxy() {
    job 4
    chose gpus=0123 groups=0000 atomics=gpu heap=gpu transport=
    silent
}

# The stand-in's GPUs have room for 264 blocks: seven grids of 30, and two blocks for each of 25 more teams.
test_the_blocks_of_all_teams_fit_a_gpu() {
    job 2 FARSIDE_DEBUG=INFO
    grep -q "at most 30 blocks, or 30 on" err || fail "a GPU of its own has another limit"
    job 2 FARSIDE_DEBUG=INFO FARSIDE_COLLECTIVE_BLOCKS=64
    grep -q "at most 64 blocks, or 64 on" err || fail "the setting is not the limit"
}

test_hidden_gpus_are_mapped_and_nvml_is_asked() {
    job 3 FAKE_HIDDEN=1
    chose gpus=000 groups=000 atomics=gpu
    silent
    job 3 FAKE_HIDDEN=1 FAKE_LINK=pcie
    chose groups=000 atomics=proxy
    job 2 FAKE_HIDDEN=1 FAKE_NO_NVML=1
    chose groups=00 atomics=proxy
    job 2 FAKE_HIDDEN=1 FAKE_LINK=none
    chose groups=01
}

test_gpus_without_peer_access_use_shared_host_memory() {
    job 3 FAKE_LINK=none FARSIDE_REMOTE_TRANSPORT=none
    chose groups=012 host_mapped=3 transport=shm heap=gpu
    one_warning "no peer access.*shared host memory"
}

test_peer_access_is_decided_for_each_pair() {
    job 5 FAKE_LINK=pairs FAKE_GPUS=4
    chose gpus=01230 groups=00220 host_mapped=5
    job 6 FAKE_LINK=pairs FARSIDE_PES_PER_NODE=3
    chose groups=002344 host_mapped=3 transport=tcp
    one_warning "no peer access.*the network"
}

test_the_proxy_does_atomics_where_a_link_has_none() {
    for link in pcie bridged; do
        job 4 FAKE_LINK=$link
        chose groups=0000 atomics=proxy
        one_warning "the CPU applies all atomics"
    done
    job 2 FAKE_LINK=bridged
    chose atomics=gpu
}

test_a_late_proxy_serves_until_all_exit_and_notices_a_death() {
    job 2 FAKE_LINK=none -- exit
    status=137 job 3 FAKE_LINK=none -- kill
}

test_exclusive_mode_moves_the_heap_to_host_memory() {
    job 4 FAKE_EXCLUSIVE=1 FARSIDE_PES_PER_NODE=2
    chose heap=host groups=0022
    one_warning "host memory.*exclusive-process mode"
    job 2 FAKE_EXCLUSIVE=1 FAKE_LINK=none
    chose heap=host groups=00 atomics=proxy
}

test_exclusive_mode_keeps_the_heap_on_the_gpu_where_it_can() {
    job 2 FAKE_EXCLUSIVE=1
    chose heap=gpu
    silent
    job 2 FAKE_EXCLUSIVE=1 FAKE_LINK=pcie
    chose heap=gpu atomics=proxy
    job 2 FAKE_EXCLUSIVE=1 FARSIDE_PES_PER_NODE=1 FARSIDE_GPU_HEAP=gpu
    chose heap=gpu
    one_warning "stalls while a thread is in cudaMemcpy"
}

test_an_old_driver_may_have_mps() {
    job 2 FAKE_GPUS=1 FAKE_OLD_DRIVER=1
    chose multiprocessors=66
    silent
    job 2 FAKE_GPUS=1
    chose multiprocessors=132
}

test_an_integrated_gpu_shares_its_heap_with_the_nic() {
    job 2 FAKE_INTEGRATED=1 FARSIDE_PES_PER_NODE=1 -- limit
    chose heap=host room=0
    silent
    job 1 FAKE_INTEGRATED=1 -- limit
    chose heap=gpu room=0
    job 1 -- limit
    chose room=1
}

test_a_setting_puts_the_heap_in_host_memory() {
    job 3 FARSIDE_GPU_HEAP=host FAKE_LINK=none
    chose heap=host groups=000

}
