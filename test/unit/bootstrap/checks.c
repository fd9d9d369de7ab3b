/* Checks that apply to every bootstrap. */
#include "test/unit/bootstrap/checks.h"
#include "util/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static unsigned char pattern(int rank, size_t offset, size_t bytes)
{
    return (unsigned char)((size_t)rank * 37 + offset % 251 + bytes);
}

void check_exchange(fs_bootstrap *job, size_t bytes)
{
    size_t total = (size_t)job->size * bytes;
    unsigned char *mine = malloc(bytes + 1), *all = malloc(total + 1);
    CHECK(mine && all);
    for (size_t i = 0; i < bytes; i++)
        mine[i] = pattern(job->rank, i, bytes);
    memset(all, 0xa5, total + 1);
    fs_error error;
    CHECK_OK(job->exchange(job, mine, all, bytes, &error), error);
    for (int rank = 0; rank < job->size; rank++)
        for (size_t i = 0; i < bytes; i++)
            CHECK(all[(size_t)rank * bytes + i] == pattern(rank, i, bytes));
    CHECK(all[total] == 0xa5);
    free(mine);
    free(all);
}

void check_exchanges(fs_bootstrap *job)
{
    static const size_t lengths[] = {1, 0, 8, 131, 0, 70000, 3};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++)
        check_exchange(job, lengths[i]);
}

void check_barrier(fs_bootstrap *job)
{
    if (job->rank == job->size - 1)
        usleep(50000);
    fs_error error;
    uint64_t entered = fs_clock_ns();
    CHECK_OK(job->exchange(job, NULL, NULL, 0, &error), error);
    uint64_t left = fs_clock_ns();
    uint64_t *all = calloc((size_t)job->size, sizeof *all);
    CHECK(all);
    CHECK_OK(job->exchange(job, &entered, all, sizeof entered, &error), error);
    for (int rank = 0; rank < job->size; rank++)
        CHECK(all[rank] <= left);
    free(all);
}

int join_uid(fs_bootstrap **job, const unsigned char *id, int rank, int size, fs_deadline *timeouts,
             fs_error *error)
{
    if (fs_bootstrap_open_uid(job, id, rank, size, error))
        return -1;
    (*job)->timeouts = timeouts;
    if ((*job)->exchange(*job, NULL, NULL, 0, error) == 0)
        return 0;
    fs_bootstrap_close(*job);
    return -1;
}
