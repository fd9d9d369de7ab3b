/* Atomic adds of floating-point numbers, and the half type's exchanges, lose nothing when all PEs aim at the
 * same words of host memory. */
#include "test/common/assertions.h"

#include <shmemx.h>

#include <stdio.h>

enum { ROUNDS = 200, HALF_ONE = 0x3c00, HALF_1024 = 0x6400, GUARD = 0x5a5a };

static float narrow = 0.5F;
static double wide = 0x1p40, fetched_sum;
/* From 1024 on, a half's bits count the whole numbers. */
static farside_half halves[4] = {{GUARD}, {HALF_1024}, {0}, {GUARD}};
static int swapped_sum;

int main(void)
{
    shmem_init();
    const int me = shmem_my_pe(), n = shmem_n_pes(), owner = n - 1, adds = n * ROUNDS;
    for (int i = 0; i < ROUNDS; i++) {
        shmemx_float_atomic_add(&narrow, -0.25F, owner);
        fetched_sum += shmemx_double_atomic_fetch_add(&wide, 1, owner) - 0x1p40;
        const uint16_t before =
            shmemx_half_atomic_fetch_add(&halves[1], (farside_half){HALF_ONE}, owner).bits;
        CHECK(before >= HALF_1024 + i && before < HALF_1024 + adds);
        swapped_sum +=
            shmemx_half_atomic_swap(&halves[2], (farside_half){(uint16_t)(me * ROUNDS + i + 1)}, owner).bits;
    }
    shmemx_flush();
    shmem_barrier_all();
    shmem_double_sum_reduce(SHMEM_TEAM_WORLD, &fetched_sum, &fetched_sum, 1);
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &swapped_sum, &swapped_sum, 1);
    CHECK(shmem_float_atomic_fetch(&narrow, owner) == 0.5F - 0.25F * (float)adds);
    CHECK(shmem_double_atomic_fetch(&wide, owner) == 0x1p40 + adds);
    CHECK(2 * fetched_sum == adds * (adds - 1));
    CHECK(shmemx_half_atomic_fetch(&halves[1], owner).bits == HALF_1024 + adds);
    CHECK(swapped_sum + shmemx_half_atomic_fetch(&halves[2], owner).bits == adds * (adds + 1) / 2);
    shmem_barrier_all();
    shmemx_half_atomic_set(&halves[2], (farside_half){7}, (me + 1) % n);
    shmem_barrier_all();
    CHECK(halves[0].bits == GUARD && halves[2].bits == 7 && halves[3].bits == GUARD);
    shmem_finalize();
}
