/* gpu_stuck FAULT WAIT: the last PE fails in some way, while the others' GPUs wait for it. */
#include "kernel.h"

#include <csignal>
#include <farside.h>
#include <unistd.h>

static __global__ void for_signal(uint64_t *flag)
{
    if (blockIdx.x == 2 && threadIdx.x == 5)
        nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 9);
    __syncthreads();
}

static __global__ void all_for_value(short *flags)
{
    nvshmem_short_wait_until(flags + 1, NVSHMEM_CMP_LT, -7);
}

static __global__ void in_barrier()
{
    nvshmemx_barrier_all_block();
}

static __global__ void in_reduction(int *words)
{
    nvshmemx_int_sum_reduce_warp(NVSHMEM_TEAM_WORLD, words, words, 1);
}

static __global__ void release(uint64_t *flag)
{
    nvshmemx_signal_op(flag, 9, NVSHMEM_SIGNAL_SET, nvshmem_my_pe());
}

/* Starts the wait, and returns what its report must say. */
static std::string begin(const std::string &wait, uint64_t *flag)
{
    if (wait == "signal") {
        for_signal<<<4, 32>>>(flag);
        return text("nvshmem_signal_wait_until: \nthe value at %p is == 9; it saw 196608. (In a kernel: "
                    "block 2, thread 5.)",
                    flag);
    }
    if (wait == "grid") {
        all_for_value<<<1000, 256>>>(reinterpret_cast<short *>(flag));
        return "nvshmem_short_wait_until: \nis < -7; it saw 3. (In a kernel: block";
    }
    if (wait == "barrier") {
        in_barrier<<<1, 64>>>();
        return "nvshmemx_barrier_all_block: ";
    }
    if (wait == "reduction") {
        in_reduction<<<1, 32>>>(reinterpret_cast<int *>(flag));
        return "nvshmemx_int_sum_reduce_warp: ";
    }
    if (wait == "receive" || wait == "send") {
        void *buffer;
        CUDA(cudaMalloc(&buffer, 1 << 20));
        if (wait == "send")
            farside_send(buffer, 1 << 20, FARSIDE_UINT8, job.n_pes - 1, NVSHMEM_TEAM_WORLD, nullptr);
        else
            farside_recv(buffer, 8, FARSIDE_UINT8, job.n_pes - 1, NVSHMEM_TEAM_WORLD, nullptr);
        return wait == "send" ? "farside_send: " : "farside_recv: ";
    }
    if (wait == "allreduce") {
        void *buffer;
        CUDA(cudaMalloc(&buffer, 8 << 20));
        farside_allreduce(buffer, buffer, 2 << 20, FARSIDE_FLOAT, FARSIDE_SUM, NVSHMEM_TEAM_WORLD, nullptr);
        return "farside_allreduce: ";
    }
    CHECK(wait == "stream");
    nvshmemx_barrier_all_on_stream(nullptr);
    return "nvshmemx_barrier_all_on_stream: ";
}

static void expect(const std::string &lines)
{
    for (size_t at = 0, end; at < lines.size(); at = end + 1) {
        end = std::min(lines.find('\n', at), lines.size());
        printf("expect: %s\n", lines.substr(at, end - at).c_str());
    }
    fflush(stdout);
}

/* Each PE's stream waits for a kernel that has never been launched. */
static int wait_for_a_first_launch(uint64_t *flag)
{
    if (getenv("FARSIDE_TIMEOUT"))
        expect("nvshmemx_signal_wait_until_on_stream: Warning: \nset CUDA_MODULE_LOADING=EAGER. It goes on "
               "waiting");
    nvshmemx_signal_wait_until_on_stream(flag, NVSHMEM_CMP_EQ, 9, job.streams[0]);
    release<<<1, 1, 0, job.streams[1]>>>(flag);
    finish();
    return exit_status();
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    const std::string fault = argv[1], wait = argv[2];
    const bool is_collective = wait != "signal" && wait != "grid" && wait != "send" && wait != "receive";
    select_gpu();
    if (fault == "sleep" || fault == "late")
        setenv(fault == "late" ? "FARSIDE_WARN_AFTER" : "FARSIDE_TIMEOUT", "0.7", 1);
    nvshmem_init();
    join_job();
    const Symmetric<uint64_t> flag(1);
    const uint64_t three = 3 << 16;
    copy(flag, &three, sizeof three);
    preload(for_signal), preload(all_for_value), preload(in_barrier), preload(in_reduction);
    nvshmem_barrier_all();

    if (fault == "first_launch")
        return wait_for_a_first_launch(flag);
    if (job.me == job.n_pes - 1) {
        if (fault == "crash" || fault == "exit" || is_collective)
            expect(text("%sPE %d (", fault == "sleep" || fault == "late" ? "Not arrived: " : "", job.me));
        if (fault == "sleep" && (wait == "send" || wait == "receive"))
            expect(text("to hear from PE %d (", job.me));
        usleep(fault == "sleep" ? 20000000 : fault == "late" ? 1500000 : 200000);
        if (fault == "crash")
            raise(SIGUSR1);
        if (fault == "exit")
            exit(0);
    }
    const std::string report = begin(wait, flag);
    if (job.me == 0)
        expect(report);
    finish();
    CHECK(fault == "late");
    return 0;
}
