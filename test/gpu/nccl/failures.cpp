/* Failures while kernels wait. */
#include "ranks.h"

#include <thread>

static void expect_failure(const Rank &r, const char *part)
{
    ncclResult_t state = ncclSuccess;
    for (int polls = 0; state == ncclSuccess && polls < 1000; polls++, usleep(10000))
        NCCL(ncclCommGetAsyncError(r.comm, &state));
    CHECK(state == ncclRemoteError || state == ncclInvalidUsage);
    CHECK_CONTAINS(ncclGetLastError(nullptr), part);
    CUDA(cudaStreamSynchronize(r.stream));
}

GPU_CHECK(nccl, ranks_that_disagree_are_named_before_their_streams_go_on)
{
    Ranks ranks(3), others(2);
    ranks.group([](Rank &r) {
        NCCL(
            ncclAllReduce(r.source, r.dest, r.number == 2 ? 200 : 100, ncclFloat, ncclSum, r.comm, r.stream));
    });
    usleep(2000000);
    for (Rank &r : ranks) {
        CHECK(cudaStreamQuery(r.stream) == cudaErrorNotReady);
        expect_failure(r, "passed a count of 100, but rank 2 passed a count of 200");
    }
    others.expect_sum({others[0].comm, others[1].comm}, 3);
}

GPU_CHECK(nccl, another_thread_aborts_a_kernel_that_waits_and_the_rest_shrink)
{
    Ranks ranks(4);
    std::vector<ncclComm_t> rest(4);
    ranks.expect_sum({ranks[0].comm, ranks[1].comm, ranks[2].comm, ranks[3].comm}, 10);
    ranks.group([](Rank &r) {
        if (r.number > 0)
            NCCL(ncclAllReduce(r.source, r.dest, 1 << 20, ncclFloat, ncclSum, r.comm, r.stream));
    });
    std::thread aborter([&] { NCCL(ncclCommAbort(ranks[3].comm)); });
    CUDA(cudaStreamSynchronize(ranks[3].stream));
    aborter.join();
    ranks[3].comm = nullptr;
    for (int i = 0; i < 3; i++)
        expect_failure(ranks[i], "rank 3 reports: ncclCommAbort");
    ranks.group([&](Rank &r) {
        int lost = 3;
        if (r.comm)
            NCCL(ncclCommShrink(r.comm, &lost, 1, &rest[r.number], nullptr, NCCL_SHRINK_ABORT));
    });
    for (Rank &r : ranks)
        NCCL(ncclCommAbort(r.comm)), r.comm = rest[r.number];
    ranks.expect_sum(rest, 6);
}

/* Rank 1's kernel starts only after rank 0's has offered its dest and left. Rank 2's has taken that offer. */
static void expect_no_late_write(const std::function<void(Rank &)> &call)
{
    Ranks ranks(3);
    uint32_t *gate;
    CUDA(cudaMallocHost(&gate, sizeof *gate));
    *gate = 0;
    ranks.group(call), ranks.synchronize();
    const auto wait =
        (int (*)(cudaStream_t, void *, uint32_t, unsigned))driver_function("cuStreamWaitValue32");
    CHECK_EQ(wait(ranks[1].stream, gate, 1, 0), 0);
    ranks.group(call);
    NCCL(ncclCommRevoke(ranks[0].comm, NCCL_REVOKE_DEFAULT));
    CUDA(cudaMemsetAsync(ranks[0].dest, 0x5a, BUFFER_BYTES, ranks[0].stream));
    CUDA(cudaStreamSynchronize(ranks[0].stream));
    *(volatile uint32_t *)gate = 1;
    usleep(100000);
    for (int i = 1; i < 3; i++)
        expect_failure(ranks[i], "rank 0 reports");
    expect_memory(ranks[0].dest, Bytes(BUFFER_BYTES, 0x5a));
    for (Rank &r : ranks)
        NCCL(ncclCommAbort(r.comm)), r.comm = nullptr;
    CUDA(cudaFreeHost(gate));
}

GPU_CHECK(nccl, a_late_kernel_leaves_the_buffers_of_a_revoked_rank_alone)
{
    expect_no_late_write([](Rank &r) {
        NCCL(ncclAllReduce(r.source, r.dest, BUFFER_BYTES / 4, ncclInt, ncclSum, r.comm, r.stream));
    });
    expect_no_late_write([](Rank &r) {
        NCCL(ncclSend(r.source, BUFFER_BYTES, ncclChar, (r.number + 2) % 3, r.comm, r.stream));
        NCCL(ncclRecv(r.dest, BUFFER_BYTES, ncclChar, (r.number + 1) % 3, r.comm, r.stream));
    });
}

GPU_CHECK(nccl, a_rank_that_has_left_is_named_only_to_those_that_wait_for_it)
{
    Ranks ranks(3);
    ranks.expect_sum({ranks[0].comm, ranks[1].comm, ranks[2].comm}, 6);
    NCCL(ncclCommDestroy(ranks[2].comm));
    ranks[2].comm = nullptr;
    NCCL(ncclRecv(ranks[0].dest, 4, ncclChar, 1, ranks[0].comm, ranks[0].stream));
    usleep(1000000); /* a late rank is no error */
    NCCL(ncclSend(ranks[1].dest, 4, ncclChar, 0, ranks[1].comm, ranks[1].stream));
    ranks.synchronize();
    NCCL(ncclRecv(ranks[0].dest, 4, ncclChar, 2, ranks[0].comm, ranks[0].stream));
    expect_failure(ranks[0], "destroyed or aborted the communicator, without making this call");
    expect_failure(ranks[1], "rank 2 (");
}
