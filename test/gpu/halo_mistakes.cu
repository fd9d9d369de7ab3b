/* gpu_halo_mistakes MISTAKE: PE 1 passes a wrong face or number of blocks, while PE 0 waits for it in a
 * kernel. It first prints what the message must contain, as "expect:" lines for the script that runs it. With
 * `none`, only some blocks of each grid take part, which is no mistake. */
#include "kernel.h"

#include <farside_halo.h>

enum { GRID = 4, THREADS = 64, ROUNDS = 20 };
enum Parts { STARTS = 1, WAITS = 2, BOTH = STARTS | WAITS };

struct Use {
    unsigned callers, blocks; /* those that take part, and what they pass */
    int outbox, inbox;
};

struct Mistake {
    const char *name;
    Use use;
    unsigned grid;
    bool is_split; /* one kernel starts each round, and the next waits */
    const char *message;
};

/* A cooperative launch is not needed: these few blocks are resident, and the large grid does not wait. */
static __global__ void exchange(farside_halo_t *halo, Use use, int parts, bool checks)
{
    if (blockIdx.x >= use.callers)
        return;
    const uint64_t round = farside_halo_round(halo) - !(parts & STARTS);
    if (parts == BOTH)
        spin_for(2000000); /* so that all blocks have read the same round */
    if (parts & STARTS) {
        if (blockIdx.x == 0 && threadIdx.x == 0)
            *(uint64_t *)farside_halo_outbox(halo, round, use.outbox) = round;
        farside_halo_start(halo, round, use.blocks);
    }
    if (parts & WAITS) {
        farside_halo_wait(halo, round);
        const uint64_t got = *(const uint64_t *)farside_halo_inbox(halo, round, use.inbox);
        if (checks)
            EXPECT_EQ(got, round, blockIdx.x);
    }
}

static void run_round(farside_halo_t *halo, const Mistake &m, bool checks)
{
    if (m.is_split)
        exchange<<<m.grid, THREADS>>>(halo, m.use, STARTS, checks);
    exchange<<<m.grid, THREADS>>>(halo, m.use, m.is_split ? WAITS : BOTH, checks);
}

int main(int argc, char **argv)
{
    const Mistake mistakes[] = {
        {"none", {GRID, GRID, 0, 1}, GRID, false, nullptr},
        {"outbox",
         {GRID, GRID, 2, 1},
         GRID,
         false,
         "farside_halo_outbox: Face 2 is out of range. This PE has 2 faces"},
        {"inbox", {GRID, GRID, 0, -1}, GRID, false, "farside_halo_inbox: Face -1 is out of range."},
        {"beyond_grid",
         {GRID, GRID + 1, 0, 1},
         GRID,
         false,
         "farside_halo_start: `blocks` is 5, but from 1 to 4"},
        {"too_few",
         {GRID, 2, 0, 1},
         GRID,
         false,
         "farside_halo_start: `blocks` is 2, but more have started round 2"},
        {"only_one",
         {GRID, 1, 0, 1},
         GRID,
         false,
         "farside_halo_start: `blocks` is 1, but more have started round 2"},
        {"too_few_apart", {5000, 2500, 0, 1}, 5000, true, "farside_halo_start: "},
        {"too_many_apart",
         {3, GRID, 0, 1},
         GRID,
         true,
         "farside_halo_wait: This waits for round 1, but an earlier kernel has started round 2"}};
    select_gpu();
    CHECK(argc == 2);
    const Mistake *mistake = std::find_if(std::begin(mistakes), std::end(mistakes),
                                          [&](const Mistake &m) { return !strcmp(m.name, argv[1]); });
    CHECK(mistake != std::end(mistakes));
    begin_check(argv[1]);
    nvshmem_init();
    join_job();
    const farside_halo_face_t faces[] = {{job.previous, 1, 8}, {job.next, 0, 8}};
    farside_halo_t *halo = farside_halo_create(faces, 2, nvshmem_calloc);
    CHECK(halo);
    run_round(halo, mistakes[0], true);
    finish();

    if (!mistake->message) {
        for (unsigned i = 0; i < ROUNDS; i++) {
            const unsigned blocks = 1 + (i / 2 + job.me) % GRID;
            run_round(halo, {"", {blocks, blocks, 0, 1}, GRID, i % 2 == 1, nullptr}, true);
        }
        finish();
        farside_halo_destroy(halo);
    } else if (job.me == 1) {
        printf("expect: farside: PE 1: %s\n", mistake->message);
        fflush(stdout);
        run_round(halo, *mistake, false);
    } else {
        for (int i = 0; i < ROUNDS; i++)
            run_round(halo, mistakes[0], false);
    }
    /* The kernels leave before the processes do. A program that runs on to its end must still fail. */
    (void)cudaDeviceSynchronize();
    nvshmem_finalize();
    end_check();
    return exit_status();
}
