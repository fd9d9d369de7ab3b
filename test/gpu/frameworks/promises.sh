# shellcheck shell=bash
# Installed frameworks, unchanged, on Farside's libnccl. BUILD is the build folder.

scripts=${BASH_SOURCE[0]%/*}
export NCCL_SOCKET_IFNAME=lo GLOO_SOCKET_IFNAME=lo PYTHONDONTWRITEBYTECODE=1
unset PYTHONUNBUFFERED # under which print writes its newline apart, and the ranks' lines mix

need_module() {
    nvidia-smi -L 2>/dev/null | grep -q '^GPU' || skip "there is no GPU"
    python3 -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$1'))" || skip "$1 is not installed"
}

# labels: gpu
test_pytorch_trains_as_one_process_does() {
    need_module torch
    expect 0 "$BUILD/bin/farside-run" --nccl -n 4 python3 "$scripts/torch_training.py"
    same "$(grep -c '^ok' out)" 6
}

# labels: gpu
test_the_training_example_runs_under_both_launchers() {
    need_module torch
    local example=$scripts/../../../examples/train.py
    export NCCL_DEBUG=VERSION
    expect 0 "$BUILD/bin/farside-run" --nccl -n 2 python3 "$example"
    same "$(grep -c right out)" 2
    grep -q 'Version: Farside' out err || fail "the library was not swapped"
    expect 0 env LD_PRELOAD="$BUILD/nccl/lib/libnccl.so.2" python3 -m torch.distributed.run --nproc-per-node=2 \
        --local-addr=127.0.0.1 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 "$example"
    same "$(grep -c right out)" 2
    grep -q 'Version: Farside' out err || fail "the library was not swapped"
}

# No launcher, which would end the other ranks first.
# labels: gpu
test_pytorch_raises_an_exception_that_names_a_dead_rank() {
    need_module torch
    local port
    port=$("$BUILD/bin/farside-run" --nccl -n 1 printenv MASTER_PORT)
    for rank in 0 1 2; do
        LD_PRELOAD=$BUILD/nccl/lib/libnccl.so.2 RANK=$rank WORLD_SIZE=3 MASTER_ADDR=127.0.0.1 MASTER_PORT=$port \
            timeout -k 2 60 python3 "$scripts/torch_death.py" >>out 2>>err &
    done
    wait
    [[ $(grep -c 'was told' out) == 2 ]] || fail "$(cat out err)"
    cat out
}

# labels: gpu
test_jax_sums() {
    need_module jax
    expect 0 env XLA_PYTHON_CLIENT_PREALLOCATE=false "$BUILD/bin/farside-run" --nccl -n 2 python3 "$scripts/jax_sum.py"
    same "$(grep -c '^ok' out)" 2
}

# labels: gpu
test_cupy_sums() {
    need_module cupy
    expect 0 "$BUILD/bin/farside-run" --nccl -n 1 python3 "$scripts/cupy_sum.py"
    same "$(cat out)" ok
}
