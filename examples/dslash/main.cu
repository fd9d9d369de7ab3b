/* An MPI program that solves the Wilson-Dirac equation on a random SU(3) field, with conjugate gradient in
 * one kernel, and checks the solution against a serial solver. fused.h has the communication;
 * docs/guide/dslash.md is the guide.
 *
 *   mpirun -n 4 dslash-gpu --lattice 8x8x8x16        or, where ranks share a GPU, with farside-run */
#include "noise.h"
#include "options.h"
#include "refinement.h"

#include <mpi.h>
#include <type_traits>

using namespace dslash;

/* Rank 0 gets every PE's sites. */
static serial::Field gather(const Point &whole, const Fermion<double> &psi)
{
    serial::Field mine(whole, [](Point) { return serial::Spinor{}; }), all = mine;
    psi.download([&](Point x, const serial::Spinor &value) { mine.values[mine.index_of(x)] = value; });
    const size_t slice = mine.values.size() / whole[3]; /* since MPI counts in an int */
    for (size_t at = 0; at < mine.values.size(); at += slice)
        MPI_Reduce(&mine.values[at], &all.values[at], (int)(24 * slice), MPI_DOUBLE, MPI_SUM, 0,
                   MPI_COMM_WORLD);
    return all;
}

/* The serial operator finds both true residuals. Rounding may carry one a little over the tolerance. */
static bool matches_serial(const Options &o, const serial::Links &u, const serial::Spinors &source,
                           const serial::Field &psi)
{
    const serial::Wilson wilson = {o.whole, serial::stored(o.whole, u)};
    const serial::Field b(o.whole, source);
    int iterations;
    const serial::Field alone = wilson.solve(b, o.kappa, o.tolerance, MOST_ITERATIONS, &iterations);
    const double ours = wilson.residual(psi, b, o.kappa), theirs = wilson.residual(alone, b, o.kappa);
    const bool right = ours <= 1.1 * std::max(theirs, o.tolerance);
    printf("serial: %d iterations\ntrue residual: %.3e, and the serial solver's %.3e (%s)\n", iterations,
           ours, theirs, right ? "right" : "WRONG");
    return right;
}

/* The same links in double precision, and a rounded copy in single. */
template <class Real>
static decltype(auto) in_precision(const Links<double> &exact, const Lattice &lattice, const serial::Links &u)
{
    if constexpr (std::is_same_v<Real, double>)
        return exact;
    else
        return Links<Real>(lattice, u);
}

template <class Real> static bool solve_and_check(const Options &o, int rank)
{
    const Lattice lattice = divide(o.whole, o.grid, rank);
    const serial::Links u = serial::random_links(1);
    const serial::Spinors source = serial::random_spinors(2);
    const Links<double> exact(lattice, u);
    const Links<Real> &fast = in_precision<Real>(exact, lattice, u);
    const Fermion<double> b(lattice, source);
    Fermion<double> psi(lattice, [](Point) { return serial::Spinor{}; });
    farside_halo_t *halo = create_halo<double>(lattice);

    const double start = MPI_Wtime();
    const Outcome outcome =
        solve_and_refine(exact.gauge(), fast.gauge(), halo, psi, b, o.kappa, o.tolerance, o.blocks);
    const double seconds = MPI_Wtime() - start;
    farside_halo_destroy(halo);

    bool right = outcome.residual <= o.tolerance;
    if (rank == 0)
        printf("fused: %d iterations in %.2f ms with set-up, to a residual of %.3e%s\n", outcome.iterations,
               seconds * 1e3, outcome.residual, right ? "" : ", which is NOT CONVERGED");
    if (right && o.checks) {
        const serial::Field solution = gather(o.whole, psi);
        right = rank > 0 || matches_serial(o, u, source, solution);
    }
    MPI_Bcast(&right, sizeof right, MPI_BYTE, 0, MPI_COMM_WORLD);
    return right;
}

int main(int argc, char **argv)
{
    int rank, ranks, threading;
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);

    Options o;
    const std::string mistake = read_options(argc, argv, ranks, &o);
    if (o.wants_help || !mistake.empty()) {
        if (rank == 0 && o.wants_help)
            fputs(USAGE, stdout);
        else if (rank == 0)
            fprintf(stderr, "dslash: %s\n", mistake.c_str());
        MPI_Finalize();
        return o.wants_help ? 0 : 2;
    }
    if (rank == 0)
        printf("Wilson fermions on %s sites, in %s precision, with %s PEs on %s\n", to_text(o.whole).c_str(),
               o.is_single ? "single" : "double", to_text(o.grid).c_str(), MACHINE);

    nvshmemx_init_attr_t attr = NVSHMEMX_INIT_ATTR_INITIALIZER;
    attr.mpi_comm = &comm;
    if (nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attr) != 0)
        MPI_Abort(comm, 1);
    choose_device();
    const bool right = o.is_single ? solve_and_check<float>(o, rank) : solve_and_check<double>(o, rank);
    nvshmem_finalize();
    MPI_Finalize();
    return right ? 0 : 1;
}
