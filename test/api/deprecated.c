/* The deprecated calls: collectives on active sets, and the old names. */
#include "check.h"

#include <mpp/shmem.h>
#include <unistd.h>

static long sync_words[_SHMEM_REDUCE_SYNC_SIZE], work[_SHMEM_REDUCE_MIN_WRKDATA_SIZE];

#define SET start, log_stride, size

static void exercise(int start, int log_stride, int size)
{
    static long source[32], dest[32];
    const int stride = 1 << log_stride, rank = (me - start) / stride, root = size - 1;
    if (me < start || (me - start) % stride || rank >= size)
        return;
    doing("the set %d, %d, %d", SET);
    for (int i = 0; i < 32; i++)
        source[i] = 100L * me + i, dest[i] = -1;
    shmem_barrier(SET, sync_words);
    shmem_broadcast64(dest, source, 2, root, SET, sync_words);
    CHECK(dest[1] == (rank == root ? -1 : 100L * (start + root * stride) + 1) && dest[2] == -1);
    shmem_sync(SET, sync_words);
    shmem_long_sum_to_all(dest, source, 1, SET, work, sync_words);
    CHECK(dest[0] == 100L * (size * start + stride * size * (size - 1) / 2));
    shmem_sync(SET, sync_words);
    shmem_fcollect32(dest, source, 2, SET, sync_words);
    for (int i = 0; i < size; i++)
        CHECK(dest[i] == 100L * (start + i * stride));
    shmem_sync(SET, sync_words);
    shmem_collect64(dest, source, (size_t)rank, SET, sync_words);
    for (int i = 1; i < size; i++)
        CHECK(dest[i * (i - 1) / 2] == 100L * (start + i * stride));
    shmem_sync(SET, sync_words);
    shmem_alltoall64(dest, source, 1, SET, sync_words);
    for (int i = 0; i < size; i++)
        CHECK(dest[i] == 100L * (start + i * stride) + rank);
    shmem_sync(SET, sync_words);
    shmem_alltoalls64(dest, source, 2, 3, 1, SET, sync_words);
    for (long i = 0; i < size; i++)
        CHECK(dest[2 * i] == 100 * (start + i * stride) + 3L * rank);
    for (int i = 0; i < SHMEM_REDUCE_SYNC_SIZE; i++)
        CHECK(sync_words[i] == SHMEM_SYNC_VALUE);
}

static void exercise_every_set(void)
{
    for (int log_stride = 0; log_stride < 3; log_stride++)
        for (int start = 0; start < pes; start++)
            for (int size = 1; start + ((size - 1) << log_stride) < pes; size++)
                exercise(SET);
}

JOB(every_active_set_runs_every_collective, 1, 2, 5)
{
    exercise_every_set();
    exercise_every_set();
}

BARE(active_sets_outnumber_the_team_slots_and_leave_half, 5)
{
    shmem_team_t team;
    setenv("FARSIDE_MAX_TEAMS", "12", 1);
    shmem_init();
    locate();
    exercise_every_set();
    for (int i = 0; i < 6; i++)
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &team) == 0);
    shmem_finalize();
}

BARE(an_active_set_without_a_team_slot_is_named, 2)
{
    setenv("FARSIDE_MAX_TEAMS", "4", 1);
    shmem_init();
    shmem_barrier(0, 0, 2, sync_words);
    expect_failure();
    expect_text("raise FARSIDE_MAX_TEAMS");
    shmem_barrier(shmem_my_pe(), 0, 1, sync_words);
}

MISTAKE(an_active_set_past_the_last_pe_is_named)
{
    expect_text("shmem_barrier: PE_start 1, logPE_stride 1 and PE_size 2 do not fit a job of 3 PEs");
    shmem_barrier(1, 1, 2, sync_words);
}

MISTAKE(a_caller_outside_the_active_set_is_named)
{
    expect_text("shmem_sync: This PE is not in the active set");
    shmem_sync(0, 1, 2, sync_words);
}

MISTAKE(a_root_outside_the_active_set_is_named)
{
    expect_text("shmem_broadcast32: The root is 1");
    shmem_broadcast32(work, work, 1, 1, 1, 0, 1, sync_words);
}

JOB(the_old_names_do_what_the_new_ones_do, 3)
{
    static long flag;
    static float real;
    CHECK(_my_pe() == me && _num_pes() == pes);
    int *x = shrealloc(shmalloc(1), sizeof *x), *aligned = shmemalign(4096, 1);
    CHECK((uintptr_t)aligned % 4096 == 0);
    shmem_set(x, 1, next), shmem_inc(x, next), shmem_add(x, 2, next);
    CHECK(shmem_finc(x, next) == 4 && shmem_fadd(x, 2, next) == 5 && shmem_cswap(x, 7, 8, next) == 7);
    CHECK(shmem_swap(x, 9, next) == 8 && shmem_fetch(x, next) == 9);
    CHECK(shmem_float_swap(&real, 1.5F, next) == 0 && shmem_float_fetch(&real, next) == 1.5F);
    CHECK(shmem_int32_fetch(x, next) == 9);
    shmem_fence();
    shmem_long_set(&flag, 1, next);
    shmem_wait(&flag, 0);
    (shmem_wait_until)(&flag, _SHMEM_CMP_EQ, 1);
    shmem_int_wait(x, 0);
    CHECK(*x == 9);
    shfree(x), shfree(aligned);
}

static int arrived;

static void check_finalized(void)
{
    int initialized = 1;
    shmem_query_initialized(&initialized);
    CHECK(!initialized && arrived);
}

/* labels: tsan */
BARE(start_pes_finalizes_at_exit, 3)
{
    int initialized = 1;
    shmem_query_initialized(&initialized);
    CHECK(!initialized && atexit(check_finalized) == 0);
    start_pes(0), start_pes(0);
    shmem_query_initialized(&initialized);
    CHECK(initialized);
    locate();
    usleep(20000 * (unsigned)me);
    shmem_int_p(&arrived, 1, next);
}

/* labels: tsan */
BARE(a_global_exit_after_start_pes_passes_no_barrier, 3)
{
    start_pes(0);
    if (_my_pe() == 1)
        shmem_global_exit(0);
    shmem_barrier_all();
    FAIL("passed a barrier that PE 1 never reached");
}
