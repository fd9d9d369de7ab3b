/* A job fails while its kernels wait, and the same processes start another on the same GPU. */
#include "kernel.h"
#include "ring.h"

#include <farside.h>
#include <shmem.h>
#include <unistd.h>

enum Cause { ABORT, MISTAKE_IN_A_KERNEL, EXIT };
enum { CULPRIT = 1 };

/* `progress` is in pinned memory. */
static __global__ void wait_for_ever(int *never, volatile int *progress)
{
    *progress = 1;
    __threadfence_system();
    nvshmem_int_wait_until(never, NVSHMEM_CMP_NE, 0);
    *progress = 2;
}

static __global__ void meet_for_ever(nvshmem_team_t team)
{
    for (;;)
        nvshmemx_barrier_block(team);
}

static __global__ void put_to_nobody(int *word)
{
    nvshmem_int_p(word, 1, 99);
}

/* Returns the id of the next job, which PE 0 has made. */
static nvshmemx_uniqueid_t share_id()
{
    auto *shared = static_cast<nvshmemx_uniqueid_t *>(shmem_malloc(sizeof(nvshmemx_uniqueid_t)));
    CHECK(shared);
    if (job.me == 0)
        CHECK(nvshmemx_get_uniqueid(shared) == 0);
    CHECK(shmem_broadcastmem(SHMEM_TEAM_WORLD, shared, shared, sizeof *shared, 0) == 0);
    return *shared;
}

static CUmodule adopt_module()
{
    const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .const .align 16 .b8 "
                       "farside_module_view_2[128];";
    CUmodule module;
    CHECK(DRIVER(cuModuleLoadData)(&module, ptx) == CUDA_SUCCESS);
    CHECK(nvshmemx_cumodule_init(module) == 0);
    return module;
}

static void cause_failure(Cause cause, int *word)
{
    if (cause == ABORT)
        farside_abort("a test");
    else if (cause == MISTAKE_IN_A_KERNEL)
        put_to_nobody<<<1, 1, 0, job.streams[0]>>>(word);
    else
        exit(exit_status()); /* with 0, or the launcher would end the others */
}

/* Grids that wait for the culprit, each on a team and a stream of its own. */
class Grids
{
  public:
    Grids() : heap(static_cast<int *>(nvshmem_malloc(WORDS * sizeof(int)))), ordinary(2 * WORDS)
    {
        for (int i = 0; i < COUNT; i++) {
            CHECK(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, nvshmem_n_pes(), nullptr, 0,
                                             &teams[i]) == 0);
            CUDA(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
        }
    }
    ~Grids()
    {
        for (const cudaStream_t stream : streams)
            CUDA(cudaStreamDestroy(stream));
    }
    void launch() const
    {
        nvshmemx_int_sum_reduce_on_stream(teams[0], heap, heap, WORDS, streams[0]);
        farside_allreduce(ordinary, ordinary, WORDS, FARSIDE_INT32, FARSIDE_SUM, teams[1], streams[1]);
        farside_recv(ordinary + WORDS, WORDS, FARSIDE_INT32, CULPRIT, teams[2], streams[2]);
    }

  private:
    enum { COUNT = 3, WORDS = 1 << 20 };
    int *heap;
    const Ordinary<int> ordinary;
    nvshmem_team_t teams[COUNT];
    cudaStream_t streams[COUNT];
};

static void fail_and_start_again(const char *name, Cause cause, farside_error_code_t code)
{
    begin_check(name);
    const nvshmemx_uniqueid_t id = share_id();
    int *never = static_cast<int *>(nvshmem_calloc(2, sizeof(int))), *sum = never + 1;
    int *waiting = static_cast<int *>(shmem_calloc(1, sizeof(int)));
    CHECK(never && waiting);
    nvshmem_team_t all;
    CHECK(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, job.n_pes, nullptr, 0, &all) == 0);
    const Ordinary<int> pinned(1, true);
    volatile int *progress = static_cast<int *>(pinned);
    const CUmodule module = adopt_module();
    const Grids grids;

    doing("failing");
    if (job.me == CULPRIT) {
        shmem_int_wait_until(waiting, SHMEM_CMP_EQ, job.n_pes - 1);
        cause_failure(cause, never);
    } else {
        wait_for_ever<<<1, 1, 0, job.streams[0]>>>(never, progress);
        meet_for_ever<<<1, 64, 0, job.streams[0]>>>(all);
        nvshmemx_int_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, sum, sum, 1, job.streams[1]);
        grids.launch();
        while (*progress == 0)
            usleep(100);
        shmem_int_atomic_inc(waiting, CULPRIT);
    }
    CUDA(cudaGetLastError());
    CUDA(cudaDeviceSynchronize());

    farside_error_t error;
    EXPECT_EQ(farside_get_async_error(&error), code, 0);
    EXPECT_EQ(error.pe, CULPRIT, 0);
    EXPECT_EQ(*progress, job.me != CULPRIT, 0);
    EXPECT(nvshmemx_barrier_on_stream(NVSHMEM_TEAM_WORLD, job.streams[0]) != 0 && !nvshmem_malloc(1));
    EXPECT(nvshmemx_cumodule_finalize(module) != 0);
    doing("finalizing");
    nvshmem_finalize();
    EXPECT(nvshmemx_cumodule_finalize(module) == 0);
    DRIVER(cuModuleUnload)(module);

    doing("starting again");
    const bool shrinks = cause == EXIT;
    nvshmemx_init_attr_t attributes;
    CHECK(nvshmemx_set_attr_uniqueid_args(job.me - (shrinks && job.me > CULPRIT), job.n_pes - shrinks, &id,
                                          &attributes) == 0);
    CHECK(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes) == 0);
    pass_ring();
    EXPECT_EQ(farside_get_async_error(nullptr), FARSIDE_SUCCESS, 0);
    end_check();
}

int main()
{
    select_gpu();
    preload(wait_for_ever);
    preload(put_to_nobody);
    preload(meet_for_ever);
    CHECK(farside_set_error_mode(FARSIDE_ERRORS_RETURN) == 0);
    nvshmem_init();
    pass_ring();
    fail_and_start_again("recovery.after_an_abort", ABORT, FARSIDE_ERROR_ABORTED);
    fail_and_start_again("recovery.after_a_mistake_in_a_kernel", MISTAKE_IN_A_KERNEL, FARSIDE_ERROR_OTHER);
    fail_and_start_again("recovery.without_a_pe_that_has_exited", EXIT, FARSIDE_ERROR_PE_LOST);
    nvshmem_finalize();
    return exit_status();
}
