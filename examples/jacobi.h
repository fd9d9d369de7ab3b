/* What the two Jacobi solvers share: the problem, its division among the PEs, and the serial solution that
 * they check themselves against. There is no communication here.
 *
 * The problem is Laplace's equation on size x size cells inside a fixed border. Each PE holds a strip of
 * rows, with a halo row above and below:
 *
 *   row 0            the last row of the PE above, or the border
 *   rows 1 to rows   this PE's own, each with a border cell at both ends
 *   row rows + 1     the first row of the PE below, or the border */
#ifndef JACOBI_H
#define JACOBI_H

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __CUDACC__
#define EVERYWHERE __host__ __device__
#else
#define EVERYWHERE
#endif

enum { REPORTS = 10, MOST_SIZE = 32768, MOST_ITERATIONS = 1000000000, NOBODY = -1 };

typedef struct {
    int size, iterations;
    int period;       /* iterations between two sums of the residual */
    int width;        /* of a row with its border */
    int cells;        /* in the largest strip with its halos: every PE allocates this many */
    int first, rows;  /* this PE's row 0 in the whole grid, and how many rows it owns */
    int above, below; /* PEs, or NOBODY */
    int above_rows;
} strip;

static inline bool read_number(const char *text, const char *name, int most, bool speak, int *number)
{
    char *end = NULL;
    const long value = strtol(text, &end, 10);
    if (*end == '\0' && value >= 1 && value <= most) {
        *number = (int)value;
        return true;
    }
    if (speak)
        fprintf(stderr, "jacobi: %s is '%s'. Give a whole number from 1 to %d.\n", name, text, most);
    return false;
}

/* Reads the arguments and finds this PE's strip. If they are wrong, PE 0 says why. */
static inline bool plan_strip(int argc, char **argv, int pe, int pes, strip *s)
{
    s->size = 512;
    s->iterations = 2000;
    if (argc > 3 || (argc > 1 && !read_number(argv[1], "SIZE", MOST_SIZE, pe == 0, &s->size)) ||
        (argc > 2 && !read_number(argv[2], "ITERATIONS", MOST_ITERATIONS, pe == 0, &s->iterations))) {
        if (pe == 0)
            fprintf(stderr, "usage: farside-run -n PES %s [SIZE [ITERATIONS]]\n", argv[0]);
        return false;
    }
    /* The first `extra` PEs take one row more. Where PEs outnumber rows, the last ones have none. */
    const int share = s->size / pes, extra = s->size % pes;
    s->period = (s->iterations + REPORTS - 1) / REPORTS;
    s->width = s->size + 2;
    s->cells = (share + (extra > 0) + 2) * s->width;
    s->first = pe * share + (pe < extra ? pe : extra);
    s->rows = share + (pe < extra);
    s->above = pe > 0 && s->rows > 0 ? pe - 1 : NOBODY;
    s->below = s->first + s->rows < s->size ? pe + 1 : NOBODY;
    s->above_rows = share + (pe - 1 < extra);
    return true;
}

static inline double *allocate(size_t cells)
{
    double *grid = (double *)calloc(cells, sizeof(double));
    if (!grid) {
        fprintf(stderr, "jacobi: no host memory for %zu cells. Give a smaller SIZE.\n", cells);
        exit(1);
    }
    return grid;
}

/* The starting values of `rows` rows from row `first` on. They are rough, so that any stale halo shows. */
static inline void fill(double *grid, int width, int first, int rows)
{
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < width; x++)
            grid[y * width + x] = ((first + y) * 37 + x * 11) % 101 / 100.0;
}

/* Updates one cell, and returns the square of its change. */
static inline EVERYWHERE double relax(double *to, const double *from, int width, int at)
{
    const double value = 0.25 * (from[at - width] + from[at + width] + from[at - 1] + from[at + 1]);
    const double change = value - from[at];
    to[at] = value;
    return change * change;
}

static inline double relax_rows(double *to, const double *from, int width, int first, int last)
{
    double squares = 0;
    for (int y = first; y <= last; y++)
        for (int x = 1; x < width - 1; x++)
            squares += relax(to, from, width, y * width + x);
    return squares;
}

static inline EVERYWHERE bool reports_after(const strip *s, int iteration)
{
    return iteration % s->period == 0 || iteration == s->iterations;
}

static inline void print_problem(const strip *s, int pes, const char *where)
{
    printf("Jacobi on %d x %d cells, %d iterations, %d PE%s on %s\n", s->size, s->size, s->iterations, pes,
           pes == 1 ? "" : "s", where);
    fflush(stdout);
}

static inline void print_progress(int iteration, double squares)
{
    printf("  iteration %7d   residual %.6e\n", iteration, sqrt(squares));
    fflush(stdout);
}

/* The larger of an error so far and a new difference. A NaN counts as infinite. */
static inline double worse(double error, double difference)
{
    return isnan(difference) ? INFINITY : fmax(error, fabs(difference));
}

/* Solves the whole problem alone, and returns how far this PE's strip and last residual are from that. */
static inline double serial_error(const strip *s, const double *solved, double squares)
{
    const int width = s->width;
    double *grid[2], serial_squares = 0;
    for (int i = 0; i < 2; i++) {
        grid[i] = allocate((size_t)width * (size_t)width);
        fill(grid[i], width, 0, width);
    }
    for (int iteration = 1; iteration <= s->iterations; iteration++)
        serial_squares = relax_rows(grid[iteration % 2], grid[1 - iteration % 2], width, 1, s->size);

    double error = worse(0, (sqrt(squares) - sqrt(serial_squares)) / s->size);
    for (int at = width; at < (s->rows + 1) * width; at++)
        error = worse(error, solved[at] - grid[s->iterations % 2][s->first * width + at]);
    free(grid[0]);
    free(grid[1]);
    return error;
}

/* Returns the exit status. The cells match exactly; only the residual is summed in another order. */
static inline int conclude(const strip *s, int pe, double error, double seconds)
{
    const bool right = error < 1e-10;
    if (pe == 0)
        printf("error against the serial solution: %.1e (%s)\ntime per iteration: %.2f us\n", error,
               right ? "right" : "WRONG", seconds * 1e6 / s->iterations);
    return right ? 0 : 1;
}

#endif
