/* One process holds two jobs of two ranks each on the GPU, beside the default job. One of them fails while
 * its kernel waits, and the others go on. */
#include "kernel.h"
#include "ring.h"

#include <farside.h>
#include <thread>

extern "C" {
#include "host/api/jobs.h"
}

enum { RANKS = 2, JOBS = 2, WORDS = 1 << 18 };

/* All is made before any kernel waits, since these calls of CUDA may wait for the whole GPU. */
struct Rank {
    fs_job *job = fs_host_job_new();
    cudaStream_t stream;
    int *pinned, *plain, *source, *dest;
    uint64_t *flag;
};

static Rank ranks[JOBS][RANKS];

/* Runs `step` on a thread for each rank of the jobs from `first` to `last`. */
template <class Step> static void on_ranks(int first, int last, Step step)
{
    std::vector<std::thread> threads;
    for (int index = first; index <= last; index++)
        for (int rank = 0; rank < RANKS; rank++)
            threads.emplace_back([=] {
                CUDA(cudaSetDevice(0));
                fs_host_job_select(ranks[index][rank].job);
                step(ranks[index][rank], index, rank);
            });
    for (std::thread &thread : threads)
        thread.join();
}

static void expect_words(const Rank &r, const int *words, size_t count, int want)
{
    CUDA(cudaMemcpyAsync(r.pinned, words, count * sizeof(int), cudaMemcpyDefault, r.stream));
    CUDA(cudaStreamSynchronize(r.stream));
    CHECK_EQ(std::count(r.pinned, r.pinned + count, want), count);
}

/* Each rank's words are 100 * (its job + 1) + its rank. */
static void work(Rank &r, int index, int rank)
{
    const int base = 100 * (index + 1), other = 1 - rank;
    std::fill_n(r.pinned, +WORDS, base + rank);
    CUDA(cudaMemcpyAsync(r.source, r.pinned, WORDS * sizeof(int), cudaMemcpyDefault, r.stream));
    nvshmemx_barrier_all_on_stream(r.stream);
    nvshmemx_int_put_on_stream(r.dest, r.source, WORDS, other, r.stream);
    nvshmemx_barrier_all_on_stream(r.stream);
    expect_words(r, r.dest, WORDS, base + other);
    for (size_t count : {4, +WORDS}) {
        CHECK(nvshmemx_int_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, r.dest, r.source, count, r.stream) == 0);
        expect_words(r, r.dest, count, 2 * base + 1);
        CHECK(farside_allreduce(r.source, r.plain, count, FARSIDE_INT32, FARSIDE_MAX, NVSHMEM_TEAM_WORLD,
                                r.stream) == 0);
        expect_words(r, r.plain, count, base + 1);
    }
    nvshmem_team_t team;
    CHECK(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, RANKS, nullptr, 0, &team) == 0);
    CHECK(nvshmemx_barrier_on_stream(team, r.stream) == 0);
    nvshmem_team_destroy(team);
    CHECK_EQ(nvshmem_int_g(r.source, other), base + other);
    nvshmem_barrier_all();
    CHECK_EQ(farside_get_async_error(nullptr), FARSIDE_SUCCESS);
}

static void start()
{
    nvshmemx_uniqueid_t ids[JOBS];
    for (int index = 0; index < JOBS; index++) {
        CHECK(nvshmemx_get_uniqueid(&ids[index]) == 0);
        for (Rank &r : ranks[index]) {
            CUDA(cudaStreamCreateWithFlags(&r.stream, cudaStreamNonBlocking));
            CUDA(cudaMallocHost(&r.pinned, WORDS * sizeof(int)));
            CUDA(cudaMalloc(&r.plain, WORDS * sizeof(int)));
        }
    }
    on_ranks(0, JOBS - 1, [&](Rank &r, int index, int rank) {
        nvshmemx_init_attr_t attributes;
        CHECK(nvshmemx_set_attr_uniqueid_args(rank, RANKS, &ids[index], &attributes) == 0);
        CHECK(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes) == 0);
        r.source = static_cast<int *>(nvshmem_malloc(WORDS * sizeof(int)));
        r.dest = static_cast<int *>(nvshmem_malloc(WORDS * sizeof(int)));
        r.flag = static_cast<uint64_t *>(nvshmem_calloc(1, sizeof(uint64_t)));
        CHECK(r.source && r.dest && r.flag && nvshmem_my_pe() == rank);
    });
}

int main()
{
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1); /* a stream that waits must not hold up another rank's */
    select_gpu();
    nvshmem_init();
    pass_ring();

    begin_check("jobs.share_a_process_and_its_gpu");
    start();
    on_ranks(0, JOBS - 1, work);
    end_check();

    /* Two new streams get one hardware queue only now and then, so this takes many rounds. */
    begin_check("jobs.threads_begin_on_new_streams_at_once");
    for (int round = 0; round < 40; round++) {
        for (auto &job : ranks)
            for (Rank &r : job) {
                CUDA(cudaStreamDestroy(r.stream));
                CUDA(cudaStreamCreateWithFlags(&r.stream, cudaStreamNonBlocking));
            }
        on_ranks(0, JOBS - 1, [round](Rank &r, int, int rank) {
            nvshmemx_barrier_all_on_stream(r.stream);
            nvshmemx_int_p_on_stream(r.dest, round, 1 - rank, r.stream);
            nvshmemx_barrier_all_on_stream(r.stream);
            expect_words(r, r.dest, 1, round);
        });
    }
    end_check();

    begin_check("jobs.one_fails_while_kernels_of_both_wait");
    on_ranks(0, JOBS - 1, [](Rank &r, int, int) {
        nvshmemx_signal_wait_until_on_stream(r.flag, NVSHMEM_CMP_EQ, 1, r.stream);
    });
    on_ranks(1, 1, [](Rank &r, int, int rank) {
        farside_error_t error;
        if (rank == 1)
            nvshmem_int_p(r.dest, 1, 99);
        CUDA(cudaStreamSynchronize(r.stream));
        CHECK(farside_get_async_error(&error) == FARSIDE_ERROR_OTHER && error.pe == 1);
    });
    on_ranks(0, 0, [](Rank &r, int index, int rank) {
        CHECK(cudaStreamQuery(r.stream) == cudaErrorNotReady);
        nvshmem_barrier_all();
        nvshmem_uint64_p(r.flag, 1, 1 - rank);
        work(r, index, rank);
    });
    end_check();

    begin_check("jobs.the_others_outlive_its_finalize");
    on_ranks(1, 1, [](Rank &, int, int) { nvshmem_finalize(); });
    on_ranks(0, 0, work);
    on_ranks(0, 0, [](Rank &, int, int) { nvshmem_finalize(); });
    pass_ring();
    end_check();
    nvshmem_finalize();
    return exit_status();
}
