/* A Jacobi solver for CPUs, in plain OpenSHMEM. jacobi.h describes the problem.
 *
 *   farside-run -n 4 jacobi-cpu [SIZE [ITERATIONS]] */
#include "jacobi.h"

#include <shmem.h>
#include <time.h>

/* Globals are symmetric. Like the grids, the signals alternate between even and odd iterations. */
static uint64_t from_above[2], from_below[2];
static double my_squares, squares, error;

/* No barrier is needed. A neighbour overwrites a halo only after it has our next signal, and we send that
 * only after the edge rows, which alone read the halos. */
static void iterate(const strip *s, double *to, const double *from, int iteration)
{
    const int turn = iteration % 2, width = s->width;
    const int last_row = s->rows * width, halo_above = (s->above_rows + 1) * width;
    const uint64_t count = (uint64_t)iteration;

    my_squares = s->rows > 0 ? relax_rows(to, from, width, 1, 1) : 0;
    if (s->rows > 1)
        my_squares += relax_rows(to, from, width, s->rows, s->rows);
    if (s->above != NOBODY)
        shmem_put_signal(to + halo_above, to + width, (size_t)width, &from_below[turn], count,
                         SHMEM_SIGNAL_SET, s->above);
    if (s->below != NOBODY)
        shmem_put_signal(to, to + last_row, (size_t)width, &from_above[turn], count, SHMEM_SIGNAL_SET,
                         s->below);

    my_squares += relax_rows(to, from, width, 2, s->rows - 1); /* while the halos travel */

    if (s->above != NOBODY)
        shmem_signal_wait_until(&from_above[turn], SHMEM_CMP_GE, count);
    if (s->below != NOBODY)
        shmem_signal_wait_until(&from_below[turn], SHMEM_CMP_GE, count);
}

static double seconds_now(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    shmem_init();
    const int pe = shmem_my_pe();
    strip s;
    if (!plan_strip(argc, argv, pe, shmem_n_pes(), &s)) {
        shmem_finalize();
        return 2;
    }

    double *grid[2];
    for (int i = 0; i < 2; i++) {
        grid[i] = shmem_malloc((size_t)s.cells * sizeof(double));
        if (!grid[i]) {
            if (pe == 0)
                fprintf(stderr, "jacobi: no symmetric memory for %d cells. Give a smaller SIZE.\n", s.cells);
            shmem_finalize();
            return 1;
        }
        fill(grid[i], s.width, s.first, s.rows + 2);
    }
    if (pe == 0)
        print_problem(&s, shmem_n_pes(), "the CPU");
    shmem_barrier_all();

    const double start = seconds_now();
    for (int iteration = 1; iteration <= s.iterations; iteration++) {
        iterate(&s, grid[iteration % 2], grid[1 - iteration % 2], iteration);
        if (reports_after(&s, iteration)) {
            shmem_sum_reduce(SHMEM_TEAM_WORLD, &squares, &my_squares, 1);
            if (pe == 0)
                print_progress(iteration, squares);
        }
    }
    const double seconds = seconds_now() - start;

    error = serial_error(&s, grid[s.iterations % 2], squares);
    shmem_max_reduce(SHMEM_TEAM_WORLD, &error, &error, 1);
    const int status = conclude(&s, pe, error, seconds);
    shmem_free(grid[0]);
    shmem_free(grid[1]);
    shmem_finalize();
    return status;
}
