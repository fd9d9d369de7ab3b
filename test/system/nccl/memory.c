/* Which buffers the ranks map for each other, and for how long. */
#include "test/common/random.h"
#include "test/system/nccl/fixture.h"
#include "util/clock.h"
#include "util/cuda_driver.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { MIB = BUFFER_BYTES >> 20, LARGE = 1 << 18 /* ints */ };

static const fs_grid_call *reduce(ncclComm_t comm, char *buffer, size_t count)
{
    trace()->count = 0;
    OK(ncclAllReduce(buffer + 64, buffer + 64, count, ncclInt, ncclSum, comm, STREAM(0)));
    CHECK_EQ(trace()->count, 1);
    return &trace()->steps[0].collective;
}

static bool is_zero_copy(ncclComm_t comm, char *buffer)
{
    const fs_grid_call *c = reduce(comm, buffer, LARGE);
    CHECK(c->request.source == c->request.dest && c->offers_zero_copy == (c->request.dest != buffer + 64));
    return c->offers_zero_copy;
}

static int copy(void *to, const void *from, size_t bytes)
{
    int (*call)(void *, const void *, size_t);
    *(void **)&call = driver_symbol("cuMemcpyAsync");
    return call(to, from, bytes);
}

/* As a program with its own allocator would. */
static char *map_own_buffer(int device)
{
    const CUmemAllocationProp wanted = {.location.id = device};
    int (*create)(unsigned long long *, size_t, const CUmemAllocationProp *), (*reserve)(char **, size_t);
    int (*map)(char *, size_t, size_t, unsigned long long), (*release)(unsigned long long);
    unsigned long long memory = 0;
    char *buffer = NULL;
    *(void **)&create = driver_symbol("cuMemCreate"),
           *(void **)&reserve = driver_symbol("cuMemAddressReserve");
    *(void **)&map = driver_symbol("cuMemMap"), *(void **)&release = driver_symbol("cuMemRelease");
    CHECK(create(&memory, BUFFER_BYTES, &wanted) == 0 && reserve(&buffer, BUFFER_BYTES) == 0);
    CHECK(map(buffer, BUFFER_BYTES, 0, memory) == 0 && release(memory) == 0);
    return buffer;
}

TEST(every_rank_maps_an_allocation_from_its_first_large_call_until_it_is_freed)
{
    ncclComm_t comms[RANKS];
    make_comms(comms, RANKS);
    const int before = count_mapped_mib();
    for (int round = 0; round < 2 * RANKS; round++) {
        ncclComm_t comm = comms[round % RANKS];
        select_gpu(round % RANKS);
        char *buffer = allocate();
        CHECK(reduce(comm, buffer, 4)->request.dest == buffer + 64);
        CHECK_EQ(count_mapped_mib(), before + MIB);
        CHECK(is_zero_copy(comm, buffer) && is_zero_copy(comm, buffer));
        CHECK_EQ(count_mapped_mib(), before + (1 + RANKS) * MIB);
        OK(ncclMemFree(buffer));
        CHECK_EQ(count_mapped_mib(), before);
    }
    destroy_comms(comms, RANKS);
}

/* A kernel finds a peer's buffer one slot from where the peer itself has it. */
TEST(a_peer_finds_the_owners_bytes_whatever_the_sizes_and_offsets)
{
    const size_t stride = 2 * FS_GPU_SLOT_UNIT;
    ncclComm_t comms[2];
    char *buffers[2][3], *aliases[2][3] = {{NULL}};
    setenv("FARSIDE_MAX_HEAP_SIZE", "1G", 1);
    make_comms(comms, 2);
    for (int n = 0; n < 6; n++) {
        const int rank = n % 2, index = n / 2;
        select_gpu(rank);
        OK(ncclMemAlloc((void **)&buffers[rank][index], (size_t)BUFFER_BYTES * (size_t)(1 + n)));
        CHECK(copy(buffers[rank][index] + 64, &n, sizeof n) == 0);
        aliases[rank][index] = reduce(comms[rank], buffers[rank][index], LARGE)->request.dest;
    }
    for (int n = 0, found = -1; n < 6; n++) {
        const int rank = n % 2;
        const char *peers_heap = rank ? aliases[0][0] + stride : aliases[1][0] - stride;
        CHECK(copy(&found, peers_heap + (aliases[rank][n / 2] - aliases[rank][0]), sizeof found) == 0);
        CHECK_EQ(found, n);
    }
    destroy_comms(comms, 2);
    for (int n = 0; n < 6; n++)
        OK(ncclMemFree(buffers[n % 2][n / 2]));
    CHECK_EQ(count_mapped_mib(), 0);
}

/* labels: nodes */
TEST(only_a_receive_from_a_near_rank_exports_its_buffer)
{
    ncclComm_t comms[RANKS];
    make_comms(comms, RANKS);
    select_gpu(0);
    char *buffer = allocate();
    const int before = count_mapped_mib(), near = getenv("FARSIDE_PES_PER_NODE") ? 2 : RANKS;
    OK(ncclSend(buffer, LARGE, ncclInt, 1, comms[0], STREAM(0)));
    if (near < RANKS)
        OK(ncclRecv(buffer, LARGE, ncclInt, near, comms[0], STREAM(0)));
    CHECK_EQ(count_mapped_mib(), before);
    trace()->count = 0;
    OK(ncclRecv(buffer, LARGE, ncclInt, 1, comms[0], STREAM(0)));
    CHECK(trace()->steps[0].group.listed_transfers[0].dest != buffer);
    CHECK_EQ(count_mapped_mib(), before + near * MIB);
    OK(ncclMemFree(buffer));
    destroy_comms(comms, RANKS);
}

TEST(the_programs_own_memory_is_mapped_while_it_has_a_window)
{
    ncclComm_t comms[2], others[2];
    ncclWindow_t windows[3];
    make_comms(comms, 2), make_comms(others, 2);
    char *buffer = map_own_buffer(0);
    const int before = count_mapped_mib();
    for (int round = 0; round < 2; round++) {
        CHECK(!is_zero_copy(comms[0], buffer));
        OK(ncclCommWindowRegister(comms[0], buffer, BUFFER_BYTES * 3 / 4, &windows[0],
                                  NCCL_WIN_COLL_SYMMETRIC));
        OK(ncclCommWindowRegister(comms[0], buffer + 4096, 4096, &windows[1], NCCL_WIN_DEFAULT));
        OK(ncclCommWindowRegister(comms[0], &round, sizeof round, &windows[2], NCCL_WIN_DEFAULT));
        CHECK(windows[2] && !is_zero_copy(others[0], buffer));
        CHECK(!is_zero_copy(comms[0], buffer + BUFFER_BYTES * 3 / 8)); /* it ends beyond the windows */
        for (int i = 2; i >= 0; i--) {
            CHECK(is_zero_copy(comms[0], buffer));
            CHECK_EQ(count_mapped_mib(), before + 2 * MIB);
            OK(ncclCommWindowDeregister(comms[0], windows[i]));
        }
        CHECK_EQ(count_mapped_mib(), before);
    }
    OK(ncclCommWindowRegister(comms[0], buffer, 4096, &windows[0], NCCL_WIN_DEFAULT));
    destroy_comms(comms, 2), destroy_comms(others, 2);
    CHECK_EQ(count_mapped_mib(), MIB);
}

/* A graph may still have its address. */
TEST(an_allocation_stays_mapped_after_its_window)
{
    ncclComm_t comms[2];
    ncclWindow_t window;
    make_comms(comms, 2);
    select_gpu(1);
    char *buffer = allocate();
    const int before = count_mapped_mib();
    OK(ncclCommWindowRegister(comms[1], buffer, BUFFER_BYTES, &window, NCCL_WIN_DEFAULT));
    OK(ncclCommWindowDeregister(comms[1], window));
    CHECK_EQ(count_mapped_mib(), before + 2 * MIB);
    OK(ncclCommWindowRegister(comms[1], buffer, BUFFER_BYTES, &window, NCCL_WIN_DEFAULT));
    OK(ncclMemFree(buffer));
    CHECK_EQ(count_mapped_mib(), before - MIB);
    OK(ncclCommWindowDeregister(comms[1], window));
    destroy_comms(comms, 2);
}

TEST(a_buffer_without_room_or_that_a_rank_cannot_map_is_staged)
{
    ncclComm_t comms[2];
    char *buffers[5];
    setenv("FARSIDE_MAX_HEAP_SIZE", "4M", 1);
    make_comms(comms, 2);
    select_gpu(0);
    for (int i = 0; i < 5; i++)
        buffers[i] = allocate();
    CHECK(is_zero_copy(comms[0], buffers[0]) && is_zero_copy(comms[0], buffers[1]));
    CHECK(!is_zero_copy(comms[0], buffers[2]));
    OK(ncclMemFree(buffers[1]));
    setenv("FAKE_FAILED_MAP", "1", 1);
    CHECK(!is_zero_copy(comms[0], buffers[3]));
    unsetenv("FAKE_FAILED_MAP");
    CHECK(!is_zero_copy(comms[0], buffers[3]) && is_zero_copy(comms[0], buffers[0]));
    OK(ncclMemFree(buffers[3]));
    CHECK(is_zero_copy(comms[0], buffers[4]));
    destroy_comms(comms, 2);
}

TEST(a_rank_that_does_not_answer_delays_one_call_and_then_catches_up)
{
    ncclUniqueId id;
    ncclComm_t comm;
    char *buffers[20];
    OK(ncclGetUniqueId(&id));
    const pid_t peer = spawn_rank(id, 1, 2, "stay");
    select_gpu(0);
    OK(ncclCommInitRank(&comm, 2, id, 0));
    meet(&comm, 1);
    CHECK(kill(peer, SIGSTOP) == 0 && waitpid(peer, NULL, WUNTRACED) == peer);
    const uint64_t limit = fs_clock_after_ms(5000); /* half of what it would take to wait each time */
    for (int i = 0; i < 20; i++)
        CHECK(!is_zero_copy(comm, buffers[i] = allocate()));
    OK(ncclMemFree(buffers[0]));
    CHECK(fs_clock_ns() < limit && kill(peer, SIGCONT) == 0);
    for (int polls = 0; !is_zero_copy(comm, buffers[1]); polls++, usleep(1000))
        CHECK(polls < 10000);
    CHECK(is_zero_copy(comm, buffers[19]) && is_zero_copy(comm, allocate()));
    OK(ncclCommDestroy(comm));
    CHECK(kill(peer, SIGKILL) == 0 && waitpid(peer, NULL, 0) == peer);
}

static _Atomic bool has_exported;

static void *export_a_buffer(void *comm)
{
    select_gpu(0);
    CHECK(!is_zero_copy(comm, allocate()));
    has_exported = true;
    return NULL;
}

/* A loaded machine can make this thread the slower one, so it has several tries. */
TEST(a_wait_for_a_stopped_rank_holds_up_no_other_threads_buffers)
{
    ncclUniqueId id;
    ncclComm_t comm;
    pthread_t thread;
    OK(ncclGetUniqueId(&id));
    const pid_t peer = spawn_rank(id, 1, 2, "stay");
    select_gpu(0);
    OK(ncclCommInitRank(&comm, 2, id, 0));
    meet(&comm, 1);
    for (int tries = 0, was_first = false; !was_first; tries++) {
        CHECK(tries < 10);
        for (char *buffer = allocate(); !is_zero_copy(comm, buffer);)
            usleep(1000);
        CHECK(kill(peer, SIGSTOP) == 0 && waitpid(peer, NULL, WUNTRACED) == peer);
        has_exported = false;
        CHECK(pthread_create(&thread, NULL, export_a_buffer, comm) == 0);
        usleep(100000);
        OK(ncclMemFree(allocate()));
        usleep(100000);
        was_first = !has_exported;
        CHECK(pthread_join(thread, NULL) == 0 && kill(peer, SIGCONT) == 0);
    }
    OK(ncclCommDestroy(comm));
    CHECK(kill(peer, SIGKILL) == 0 && waitpid(peer, NULL, 0) == peer);
}

/* Their kernels may not have seen the abort yet. */
TEST(the_others_keep_an_aborted_ranks_buffer_until_they_end)
{
    ncclComm_t comms[2];
    make_comms(comms, 2);
    select_gpu(0);
    char *buffer = allocate();
    CHECK(is_zero_copy(comms[0], buffer));
    const int own = (count_mapped_mib() - 3 * MIB) / 2;
    trace()->is_busy = true;
    OK(ncclCommAbort(comms[0]));
    OK(ncclMemFree(buffer));
    CHECK_EQ(count_mapped_mib(), own + MIB);
    OK(ncclCommAbort(comms[1]));
    CHECK_EQ(count_mapped_mib(), 0);
}

static _Atomic(char *) handed_over;

/* Each thread frees buffers that the others have used, also while their ranks end. */
static void *churn(void *argument)
{
    ncclComm_t comm = argument;
    int rank;
    OK(ncclCommUserRank(comm, &rank));
    select_gpu(rank);
    uint64_t random = (uint64_t)rank;
    for (int round = 0; round < 20 * (1 + rank); round++) {
        char *buffer = allocate();
        if (draw(&random, 4) > 0)
            OK(ncclAllReduce(buffer, buffer, LARGE, ncclInt, ncclSum, comm, STREAM(rank)));
        OK(ncclMemFree(atomic_exchange(&handed_over, buffer)));
    }
    OK(ncclCommDestroy(comm));
    return NULL;
}

TEST(any_thread_may_free_a_buffer_while_ranks_work_and_end)
{
    ncclComm_t comms[RANKS];
    pthread_t threads[RANKS];
    make_comms(comms, RANKS);
    trace()->count = FAKE_MOST_STEPS; /* so that nothing is written down */
    for (int i = 0; i < RANKS; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, comms[i]) == 0);
    for (int i = 0; i < RANKS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    select_gpu(0);
    OK(ncclMemFree(handed_over));
    CHECK_EQ(count_mapped_mib(), 0);
}
