# The private MPS daemon, against a fake driver.
# shellcheck shell=bash disable=SC2016 # the PEs expand quoted variables
# shellcheck source=test/system/launcher/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

unset "${!CUDA_@}"
export FAKE_GPUS=1 PATH=$FAKES:$PATH LD_LIBRARY_PATH=$FAKES${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# sees N WANTED [OPTION]: what a PE of N finds: the share, the queues, the GPUs and whether a daemon listens.
sees() {
    rm -f mps.log
    expect 0 "$RUN_WITH_FAKES" -n "$1" "${@:3}" bash -c '
        [ -S "${CUDA_MPS_PIPE_DIRECTORY:-.}/control" ] && daemon=mps
        echo ${CUDA_MPS_ACTIVE_THREAD_PERCENTAGE:--} ${CUDA_DEVICE_MAX_CONNECTIONS:--} \
             ${CUDA_VISIBLE_DEVICES:--} ${daemon:--}'
    same "$(sort -u out)" "$2"
}

test_starts_and_stops_mps() {
    sees 4 "25 8 - mps" && silent
    same "$(cat mps.log)" $'start unset unset\nquit'
    FAKE_GPUS=2 sees 5 "33 8 - mps"
    FAKE_GPUS=4 FAKE_DENIED_GPUS=3 sees 2 "50 8 - mps"
    CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=70 CUDA_DEVICE_MAX_CONNECTIONS=2 sees 2 "70 2 - mps"
    same "$(cat mps.log)" $'start unset unset\nquit'
    mkdir "$(printf %0100d 0)"
    TMPDIR=$PWD/$(printf %0100d 0) sees 2 "50 8 - mps"
}

test_shares_the_work_queues_among_all_clients() {
    sees 12 "8 8 - mps"
    sees 16 "6 4 - mps"
    sees 48 "2 2 - mps"
    FAKE_GPUS=2 sees 24 "8 8 - mps"
    FARSIDE_PES_PER_NODE=2 sees 8 "12 4 - mps"
    sees 8 "12 4 - mps" -x FARSIDE_DISABLE_P2P=1
}

test_has_kernels_loaded_at_the_start() {
    expect 0 "$RUN_WITH_FAKES" -n 1 printenv CUDA_MODULE_LOADING
    same "$(cat out)" EAGER
    CUDA_MODULE_LOADING=LAZY expect 0 "$RUN_WITH_FAKES" -n 1 printenv CUDA_MODULE_LOADING
    same "$(cat out)" LAZY
}

test_starts_mps_only_for_shared_gpus() {
    sees 1 "- - - -"
    FAKE_GPUS=2 sees 2 "- - - -"
    FAKE_GPUS=0 sees 2 "- - - -" && silent
    CUDA_VISIBLE_DEVICES='' sees 2 "- - - -"
    sees 2 "- - - -" --no-mps
    [ ! -e pid.mps ]
}

test_honours_visible_devices() {
    FAKE_GPUS=4
    CUDA_VISIBLE_DEVICES=3,1 sees 2 "- - 3,1 -"
    CUDA_VISIBLE_DEVICES=3,1 sees 4 "50 8 0,1 mps"
    same "$(head -n 1 mps.log)" "start 3,1 unset"
    CUDA_VISIBLE_DEVICES=2,7,1 sees 2 "50 8 0 mps"
    CUDA_VISIBLE_DEVICES=GPU-2222,GPU-1111-fake sees 3 "50 8 0,1 mps"
    CUDA_VISIBLE_DEVICES=NoDevFiles sees 2 "- - NoDevFiles -"
}

test_leaves_the_users_mps_alone() {
    CUDA_MPS_PIPE_DIRECTORY=$PWD sees 2 "- - - -"
    mkdir default-mps
    CUDA_MPS_PIPE_DIRECTORY=default-mps nvidia-cuda-mps-control -d
    sees 2 "- - - -" && silent
    CUDA_MPS_PIPE_DIRECTORY=default-mps nvidia-cuda-mps-control <<<quit
    eventually nothing_left
    sees 2 "50 8 - mps" # its socket is still there, but stale
}

test_goes_on_without_mps() {
    FAKE_MPS=broken sees 2 "- - - -" && says "warning.*2 ms an exchange"
    sees 49 "- - - -" && says "at most 48"
    expect 0 env PATH="$PWD" "$RUN_WITH_FAKES" -n 2 "$CLIENT" && says "not in PATH"
}

test_ends_a_daemon_that_will_not_quit() {
    FAKE_MPS=unresponsive sees 2 "50 8 - mps" && silent
}

test_stops_mps_however_the_job_ends() {
    expect 3 "$RUN_WITH_FAKES" -n 2 bash -c 'exit 3'
    nothing_left
    "$RUN_WITH_FAKES" -n 2 bash -c 'echo $$ >pid.$PMIX_RANK; exec sleep 100' &
    eventually started 2
    kill -KILL $!
    eventually nothing_left
    same "$(grep -c quit mps.log)" 2
}
