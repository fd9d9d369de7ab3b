/* The time of one Wilson Dslash with its faces exchanged in several ways, for N^4 sites a PE. It builds
 * unchanged against Farside and against NVSHMEM. */
#include "../../examples/dslash/noise.h"
#include "../rows.h"
#include "by_ipc.h"
#include "by_kernel.h"
#include "by_mpi.h"

#include <cmath>
#include <unistd.h>

namespace bench
{

constexpr int EXTENTS[] = {4, 6, 8, 12, 16, 24}, SAMPLED_SITES = 256, SHORTEST = 8, LONGEST = 400;
constexpr unsigned LIMIT_SECONDS = 20;
constexpr double REPEAT_US = 5000, ROUNDING = 1e-3;
constexpr Real STEP = 0.1F;

struct Figure {
    double us = INFINITY, wrong = 0;
};

double over_job(double value, MPI_Op op)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, op, MPI_COMM_WORLD);
    return value;
}

/* Splits t, then z, y and x, each in two, and round again. */
Point grid_of(int pes)
{
    Point grid = {1, 1, 1, 1};
    for (int mu = 3; pes % 2 == 0; mu = (mu + 3) % 4)
        grid[mu] *= 2, pes /= 2;
    grid[3] *= pes;
    return grid;
}

class Problem
{
  public:
    Problem(int n, const Point &grid)
        : wilson{{n * grid[0], n * grid[1], n * grid[2], n * grid[3]}, serial::random_links(1)},
          lattice(divide(wilson.whole, grid, nvshmem_my_pe())), links(lattice, wilson.u),
          first(lattice, start), psi(lattice)
    {
        CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }
    ~Problem()
    {
        CUDA(cudaStreamDestroy(stream));
    }

    /* The fastest variant's time, and all variants' wrong values. */
    template <class Way> Figure measure()
    {
        Way way(links.gauge(), stream);
        Figure best;
        for (int variant = 0; variant < Way::VARIANTS; variant++) {
            alarm(LIMIT_SECONDS);
            wrong = 0;
            check_against_serial(way.prepare(both_parities(), variant));
            const double guess = time(way.prepare(leapfrog(SHORTEST), variant)) / SHORTEST;
            const int length = std::clamp((int)(REPEAT_US / guess) / 4 * 4, SHORTEST, LONGEST);
            const Job job = way.prepare(leapfrog(length), variant);
            double samples[BENCH_REPEATS];
            for (double &sample : samples)
                sample = time(job) / length;
            best.us = std::min(best.us, bench_median(samples));
            best.wrong += over_job(wrong, MPI_SUM);
            alarm(0);
        }
        return best;
    }

  private:
    const serial::Spinors start = serial::random_spinors(2);
    const serial::Wilson wilson;
    const Lattice lattice;
    const Links<Real> links;
    const Fermion<Real> first, psi;
    cudaStream_t stream;
    double wrong = 0;

    void count_wrong(const serial::Spinors &want)
    {
        psi.download(
            [&](Point x, const serial::Spinor &value) {
                const serial::Spinor error = serial::add_scaled(value, -1, want(x));
                wrong += !(serial::dot(error, error).real() < ROUNDING * ROUNDING);
            },
            lattice.sites / SAMPLED_SITES | 1);
    }

    Chain both_parities() const
    {
        const auto onto = [&](int parity) {
            return Hop<Real>{parity, psi[parity], first[1 - parity], nullptr, 1, false};
        };
        return {{{onto(EVEN), onto(ODD)}, {onto(EVEN), onto(ODD)}}, 2};
    }

    void check_against_serial(const Job &job)
    {
        CUDA(cudaMemsetAsync(psi[EVEN], 0xff, psi.bytes(), stream));
        job();
        CUDA(cudaGetLastError());
        CUDA(cudaStreamSynchronize(stream));
        count_wrong([&](Point x) { return wilson.dslash_at(start, x, false); });
    }

    /* Each application feeds the next, as in a solver. They go forwards and then backwards, and so end where
     * they began unless a face was stale. */
    Chain leapfrog(int length) const
    {
        const auto step = [&](int parity, Real factor) {
            return Hop<Real>{parity, psi[parity], psi[1 - parity], psi[parity], factor, parity == ODD};
        };
        return {{{step(EVEN, STEP), step(ODD, -STEP)}, {step(ODD, STEP), step(EVEN, -STEP)}}, length};
    }

    /* The microseconds that a leapfrog takes. */
    double time(const Job &job)
    {
        copy(psi[EVEN], first[EVEN], psi.bytes());
        MPI_Barrier(MPI_COMM_WORLD);
        const double before = bench_now_us();
        job();
        CUDA(cudaGetLastError());
        CUDA(cudaStreamSynchronize(stream));
        const double us = bench_now_us() - before;
        count_wrong(start);
        return over_job(us, MPI_MAX);
    }
};

/* `dslash` and `fused` are one figure, which is set against the baselines and against the peer. */
bool measure_rows(bench_filter *filter, int n)
{
    enum { MPI, IPC, CPU_DRIVEN, LAUNCHED, REPLAYED, DSLASH, FUSED, ROWS };
    const char *stems[ROWS] = {"mpi", "ipc", "cpu_driven", "launched", "replayed", "dslash", "fused"};
    const int pe = nvshmem_my_pe(), pes = nvshmem_n_pes();
    std::string rows[ROWS];
    bool wanted[ROWS], all_right = true;
    for (int i = 0; i < ROWS; i++) {
        rows[i] = stems[i] + ("_" + std::to_string(n));
        wanted[i] = bench_wanted(filter, rows[i].c_str());
    }
    if (std::count(wanted, wanted + ROWS, true) == 0)
        return true;

    Problem problem(n, grid_of(pes));
    Figure figures[ROWS];
    for (int i = 0; i < ROWS; i++) {
        if (!wanted[i] && !(i < CPU_DRIVEN && wanted[CPU_DRIVEN]))
            continue;
        bench_start(pe, rows[i].c_str());
        if (i == CPU_DRIVEN)
            figures[i] = {std::min(figures[MPI].us, figures[IPC].us),
                          figures[MPI].wrong + figures[IPC].wrong};
        else if (i == FUSED && wanted[DSLASH])
            figures[i] = figures[DSLASH];
        else
            figures[i] = i == MPI        ? problem.measure<ByMpi>()
                         : i == IPC      ? problem.measure<ByIpc>()
                         : i == LAUNCHED ? problem.measure<Launched>()
                         : i == REPLAYED ? problem.measure<Replayed>()
                                         : problem.measure<Persistent>();
        bench_result(pe, rows[i].c_str(), pes, figures[i].us, "us", figures[i].wrong);
        all_right &= figures[i].wrong == 0;
    }
    return all_right;
}

} // namespace bench

int main(int argc, char **argv)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Init(&argc, &argv);
    CUDA(cudaSetDevice(0));
    nvshmemx_init_attr_t attr = NVSHMEMX_INIT_ATTR_INITIALIZER;
    attr.mpi_comm = &comm;
    if (nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attr) != 0)
        MPI_Abort(comm, 1);
    if (nvshmem_n_pes() < 2)
        dslash::fail("The benchmark needs 2 PEs or more.");

    bench_filter filter = bench_filter_of(argc, argv);
    bool all_right = true;
    for (const int n : bench::EXTENTS)
        all_right &= bench::measure_rows(&filter, n);
    nvshmem_finalize();
    MPI_Finalize();
    return all_right ? 0 : 1;
}
