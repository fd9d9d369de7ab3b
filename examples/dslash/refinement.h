/* Iterative refinement around the solver's kernel. Rounding makes that kernel's residual drift from the true
 * one, and where the system is badly conditioned, no solution in single precision has a small one. So the
 * solution and its true residual are kept in double, and the kernel solves for corrections to it. */
#ifndef DSLASH_REFINEMENT_H
#define DSLASH_REFINEMENT_H

#include "solver.h"

namespace dslash
{

/* psi += correction, and then r = b - (1 - kappa D) psi, which is also rounded for the next solve. */
template <class Real> struct Refine {
    Gauge<double> gauge;
    farside_halo_t *halo;
    GlobalSum sum_job;
    Complex<double> *psi[2], *b[2], *r;
    Complex<Real> *correction[2], *rounded[2];
    double kappa;

    /* Calls visit(index) for each component of this thread's sites. */
    template <class Visit> HERE void for_own(Visit visit) const
    {
        for (int i = thread_index(); i < gauge.lattice.sites; i += thread_count())
            for (int k = 0; k < 12; k++)
                visit(k * gauge.lattice.sites + i);
    }

    HERE void operator()() const
    {
        for (int parity = EVEN; parity <= ODD; parity++)
            for_own([&](int at) {
                psi[parity][at].re += correction[parity][at].re;
                psi[parity][at].im += correction[parity][at].im;
            });
        Pair norms = {0, 0}; /* |r|^2 and |b|^2 */
        for (int parity = EVEN; parity <= ODD; parity++) {
            sync_and_apply(gauge, halo, Hop<double>{parity, r, psi[1 - parity], b[parity], kappa, false});
            for_own([&](int at) {
                r[at] = {r[at].re - psi[parity][at].re, r[at].im - psi[parity][at].im};
                rounded[parity][at] = {(Real)r[at].re, (Real)r[at].im};
            });
            norms.first += squares(gauge.lattice, r), norms.second += squares(gauge.lattice, b[parity]);
        }
        norms = sum_job(norms, 0);
        if (thread_index() == 0)
            sum_job.board->outcome = {0, norms.second == 0 ? 0 : sqrt(norms.first / norms.second)};
    }
};

/* Collective. Improves `psi`, and gives its true residual. `fast` is `exact` in the kernel's precision, and
 * the halo has room for double. `blocks` is for the solver's kernel, and may be 0. */
template <class Real>
Outcome solve_and_refine(const Gauge<double> &exact, const Gauge<Real> &fast, farside_halo_t *halo,
                         Fermion<double> &psi, const Fermion<double> &b, double kappa, double tolerance,
                         int blocks)
{
    const Lattice &l = exact.lattice;
    const int refining_blocks = blocks_for<Refine<Real>>(tasks_of(l), 0);
    const Array<Pair> of_block(refining_blocks);
    const Array<Complex<double>> r(12 * (size_t)l.sites);
    Fermion<Real> correction(l, [](Point) { return serial::Spinor{}; }), rounded(l);
    const double finest = sizeof(Real) < sizeof(double) ? 1e-6 : 1e-14; /* that one solve can gain */
    Outcome outcome = {0, INFINITY};
    for (;;) {
        Board *board = create_board();
        run(Refine<Real>{exact,
                         halo,
                         {board, of_block},
                         {psi[EVEN], psi[ODD]},
                         {b[EVEN], b[ODD]},
                         r,
                         {correction[EVEN], correction[ODD]},
                         {rounded[EVEN], rounded[ODD]},
                         kappa},
            refining_blocks);
        const double before = outcome.residual;
        outcome.residual = take_outcome(board).residual;
        const bool has_stalled = !(outcome.residual < 0.9 * before); /* at the rounding of double */
        if (outcome.residual <= tolerance || has_stalled || outcome.iterations == MOST_ITERATIONS)
            return outcome;
        /* Later solves aim lower, or the next could fall just short again. */
        const double goal = (outcome.iterations == 0 ? tolerance : tolerance / 2) / outcome.residual;
        outcome.iterations += solve(fast, halo, correction, rounded, kappa, std::max(goal, finest), blocks,
                                    MOST_ITERATIONS - outcome.iterations)
                                  .iterations;
    }
}

} // namespace dslash

#endif
