/* Solves (1 - kappa D) psi = b in one kernel, halos and global sums included. The even sites satisfy
 *
 *   M psi_e = b_e + kappa D b_o,   where   M = 1 - kappa^2 D D,
 *
 * which is solved by conjugate gradient on the normal equations. Then psi_o = b_o + kappa D psi_e.
 * Vector updates need no barrier, because a thread always has the same sites. */
#ifndef DSLASH_SOLVER_H
#define DSLASH_SOLVER_H

#include "fields.h"
#include "fused.h"

#include <cmath>

namespace dslash
{

constexpr int MOST_ITERATIONS = 10000;

struct Outcome {
    int iterations;
    double residual; /* |b - (1 - kappa D) psi| / |b| */
};

/* Two sums that travel together. */
struct Pair {
    double first, second;
};

/* Symmetric. Successive sums alternate between the two places, so that a quick PE overwrites none in use. */
struct Board {
    Pair mine[2], total[2];
    Outcome outcome;
};

inline Board *create_board()
{
    Board *board = (Board *)allocate_symmetric(1, sizeof(Board));
    if (!board)
        fail("The symmetric heap is full.");
    return board;
}

/* Collective. Frees the board. */
inline Outcome take_outcome(Board *board)
{
    Outcome outcome;
    copy(&outcome, &board->outcome, sizeof outcome);
    nvshmem_free(board);
    return outcome;
}

/* This thread's part of |x|^2. */
template <class Real> HERE double squares(const Lattice &l, const Complex<Real> *x)
{
    double sum = 0;
    for (int i = thread_index(); i < l.sites; i += thread_count())
        for (int k = 0; k < 12; k++) {
            const Complex<Real> z = x[k * l.sites + i];
            sum += (double)z.re * z.re + (double)z.im * z.im;
        }
    return sum;
}

struct GlobalSum {
    Board *board;
    Pair *of_block;

    /* Every thread of every PE gets the same bits, so all stop at the same iteration. */
    OUT_OF_LINE Pair operator()(Pair part, int place) const
    {
        part = {sum_block(part.first), sum_block(part.second)};
        if (index_in_block() == 0)
            of_block[block_index()] = part;
        sync_grid();
        if (block_index() == 0) {
            part = {0, 0};
            for (int i = index_in_block(); i < block_count(); i += THREADS)
                part.first += of_block[i].first, part.second += of_block[i].second;
            part = {sum_block(part.first), sum_block(part.second)};
            if (index_in_block() == 0) {
                board->mine[place] = part;
                nvshmem_double_sum_reduce(NVSHMEM_TEAM_WORLD, (double *)&board->total[place],
                                          (double *)&board->mine[place], 2);
            }
        }
        sync_grid();
        return board->total[place];
    }
};

template <class Real> struct Solver {
    using Vector = Complex<Real> *;
    Gauge<Real> gauge;
    farside_halo_t *halo;
    GlobalSum sum_job;
    Vector psi[2], b[2], r, p, q, odd;
    Real kappa;
    double tolerance;
    int most_iterations;

    /* out = x + factor * y, where null is zero. */
    HERE void update(Vector out, Vector x, double factor, Vector y) const
    {
        const int sites = gauge.lattice.sites;
        const Spinor<Real> zero = {};
        for (int i = thread_index(); i < sites; i += thread_count())
            store(out, sites, i,
                  add_scaled(x ? load<4>(x, sites, i) : zero, (Real)factor, y ? load<4>(y, sites, i) : zero));
    }

    /* q = M in, or its adjoint. */
    HERE void multiply(Vector in, bool adjoint) const
    {
        sync_and_apply(gauge, halo, Hop<Real>{ODD, odd, in, nullptr, 1, adjoint});
        sync_and_apply(gauge, halo, Hop<Real>{EVEN, q, odd, in, -kappa * kappa, adjoint});
    }

    HERE void operator()() const
    {
        const Lattice &l = gauge.lattice;
        const double bb = sum_job({squares(l, b[EVEN]) + squares(l, b[ODD]), 0}, 0).first;
        sync_and_apply(gauge, halo, Hop<Real>{EVEN, r, b[ODD], b[EVEN], kappa, false});
        update(psi[EVEN], nullptr, 0, nullptr);
        multiply(r, true);
        update(p, q, 0, nullptr);
        Pair norms = sum_job({squares(l, r), squares(l, q)}, 1); /* |r|^2 and |M^+ r|^2 */

        int iterations = 0;
        for (; norms.first > tolerance * tolerance * bb && iterations < most_iterations; iterations++) {
            multiply(p, false);
            const double before = norms.second, alpha = before / sum_job({squares(l, q), 0}, 0).first;
            update(psi[EVEN], psi[EVEN], alpha, p);
            update(r, r, -alpha, q);
            multiply(r, true);
            norms = sum_job({squares(l, r), squares(l, q)}, 1);
            update(p, q, norms.second / before, p);
        }
        sync_and_apply(gauge, halo, Hop<Real>{ODD, psi[ODD], psi[EVEN], b[ODD], kappa, false});
        if (thread_index() == 0)
            sum_job.board->outcome = {iterations, bb == 0 ? 0 : sqrt(norms.first / bb)};
    }
};

/* Collective. `blocks` may be 0. The residual is that of the recurrence, which refinement.h corrects. */
template <class Real>
Outcome solve(const Gauge<Real> &gauge, farside_halo_t *halo, Fermion<Real> &psi, const Fermion<Real> &b,
              double kappa, double tolerance, int blocks, int most_iterations = MOST_ITERATIONS)
{
    const size_t size = 12 * (size_t)gauge.lattice.sites;
    Board *board = create_board();
    blocks = blocks_for<Solver<Real>>(tasks_of(gauge.lattice), blocks);
    const Array<Pair> of_block(blocks);
    const Array<Complex<Real>> r(size), p(size), q(size), odd(size);
    run(Solver<Real>{gauge,
                     halo,
                     {board, of_block},
                     {psi[EVEN], psi[ODD]},
                     {b[EVEN], b[ODD]},
                     r,
                     p,
                     q,
                     odd,
                     (Real)kappa,
                     tolerance,
                     most_iterations},
        blocks);
    return take_outcome(board);
}

} // namespace dslash

#endif
