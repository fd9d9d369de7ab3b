/* The example's Dslash and solver against the serial ones, and against physics. Like the example it builds
 * for a GPU and for host threads. CMakeLists.txt makes tests of each PROMISE line, for the numbers of PEs in
 * it. */
#include "examples/dslash/noise.h"
#include "examples/dslash/solver.h"
#include "test/common/assertions.h"

#include <chrono>
#include <map>
#include <shmem.h>

using namespace dslash;
using serial::Number;

#define PROMISE(name, ...)                                                             \
    static void name();                                                                \
    [[maybe_unused]] static const bool name##_listed = (promises[#name] = name, true); \
    static void name()

static std::map<std::string, void (*)()> promises;
static int me, pes;

template <class Real> constexpr double ROUNDING = sizeof(Real) == 4 ? 2e-5 : 1e-13;

static Number sum_job(Number part)
{
    double *sum = (double *)shmem_malloc(2 * sizeof(double));
    sum[0] = part.real(), sum[1] = part.imag();
    shmem_double_sum_reduce(SHMEM_TEAM_WORLD, sum, sum, 2);
    const Number total = {sum[0], sum[1]};
    shmem_free(sum);
    return total;
}

struct Layout {
    Point whole, grid;
    bool split_all;
    int blocks;
};

/* Every grid of the job's PEs, with parts of several shapes. */
static std::vector<Layout> every_layout()
{
    const Point parts[] = {{4, 6, 2, 8}, {2, 2, 2, 2}, {6, 2, 4, 4}};
    std::vector<Layout> layouts;
    for (int i = 0; i < pes * pes * pes * pes * (pes == 1 ? 6 : 1); i++) {
        const Point grid = {1 + i % pes, 1 + i / pes % pes, 1 + i / pes / pes % pes,
                            1 + i / pes / pes / pes % pes};
        const int n = (int)layouts.size();
        Point whole;
        for (int mu = 0; mu < DIMENSIONS; mu++)
            whole[mu] = grid[mu] * parts[n % 3][mu];
        if (product(grid) == pes)
            layouts.push_back({whole, grid, n % 2 == 1, 1 + (n + me) % 3});
    }
    return layouts;
}

/* One that splits every direction, if only between a PE and itself. */
static Layout one_layout()
{
    Layout layout = {{4, 4, 6, 4}, {}, true, 2};
    CHECK(choose_grid(layout.whole, pes, &layout.grid).empty());
    return layout;
}

template <class Real> struct Operator {
    const Lattice lattice;
    const Links<Real> links;
    farside_halo_t *const halo;
    const int blocks;

    Operator(const Layout &layout, const serial::Links &u)
        : lattice(divide(layout.whole, layout.grid, me, layout.split_all)), links(lattice, u),
          halo(create_halo<Real>(lattice)), blocks(layout.blocks)
    {
        doing("%s on %s in %zu bytes", to_text(layout.whole).c_str(), to_text(layout.grid).c_str(),
              sizeof(Real));
    }
    ~Operator()
    {
        farside_halo_destroy(halo);
    }
    void apply(const Hop<Real> &hop) const
    {
        run(Dslash<Real>{links.gauge(), halo, hop}, blocks);
    }
    void apply(Fermion<Real> &out, const Fermion<Real> &in, bool adjoint = false) const
    {
        for (const int parity : {EVEN, ODD})
            apply({parity, out[parity], in[1 - parity], nullptr, 1, adjoint});
    }
};

template <class Real>
static void expect_field(const Fermion<Real> &got, const serial::Spinors &want, double slack = 1)
{
    got.download([&](Point x, const serial::Spinor &value) {
        const serial::Spinor wanted = want(x);
        for (int k = 0; k < 12; k++)
            CHECK(abs(value[k] - wanted[k]) < slack * ROUNDING<Real>);
    });
}

template <class Real> static Number inner_product(const serial::Spinors &left, const Fermion<Real> &right)
{
    Number sum = 0;
    right.download([&](Point x, const serial::Spinor &value) { sum += serial::dot(left(x), value); });
    return sum_job(sum);
}

#define IN_BOTH_PRECISIONS(check, ...) (check<float>(__VA_ARGS__), check<double>(__VA_ARGS__))

template <class Real> static void match_serial(const Layout &layout)
{
    const serial::Wilson wilson = {layout.whole, serial::random_links(1)};
    const serial::Spinors psi = serial::random_spinors(2);
    const Operator<Real> d(layout, wilson.u);
    Fermion<Real> in(d.lattice, psi), out(d.lattice);
    for (const bool adjoint : {false, true}) {
        d.apply(out, in, adjoint);
        expect_field(out, [&](Point x) { return wilson.dslash_at(psi, x, adjoint); });
    }
}

PROMISE(dslash_matches_serial_on_every_grid, 1, 2, 3, 4)
{
    for (const Layout &layout : every_layout())
        IN_BOTH_PRECISIONS(match_serial, layout);
}

/* With unit links, antiperiodic in time, D is the sum of 2 cos p - 2i gamma sin p. D^+ D is then a number,
 * which no mistake that this file and the example share in the gammas could give. */
template <class Real> static void carry_wave(const Layout &layout)
{
    const int waves[] = {1, 3, 2, 1};
    double p[DIMENSIONS], cosines = 0, squared_sines = 0;
    for (int mu = 0; mu < DIMENSIONS; mu++) {
        p[mu] = (2 * waves[mu] + (mu == 3)) * M_PI / layout.whole[mu];
        cosines += cos(p[mu]), squared_sines += sin(p[mu]) * sin(p[mu]);
    }
    const auto wave = [&](Point x) {
        const Number phase = std::polar(1.0, p[0] * x[0] + p[1] * x[1] + p[2] * x[2] + p[3] * x[3]);
        return serial::add_scaled({}, phase, serial::random_spinors(3)({}));
    };
    const Operator<Real> d(layout, [&](Point x, int mu) {
        const double one = mu == 3 && x[3] == layout.whole[3] - 1 ? -1 : 1;
        return serial::Matrix{one, 0, 0, 0, one, 0, 0, 0, one};
    });
    Fermion<Real> psi(d.lattice, wave), once(d.lattice);
    d.apply(once, psi);
    expect_field(once, [&](Point x) {
        serial::Spinor sum = serial::add_scaled({}, 2 * cosines, wave(x));
        for (int mu = 0; mu < DIMENSIONS; mu++)
            sum = serial::add_scaled(sum, Number(0, -2 * sin(p[mu])), serial::gamma_times(mu, wave(x)));
        return sum;
    });
    d.apply(psi, once, true);
    expect_field(
        psi,
        [&](Point x) { return serial::add_scaled({}, 4 * (cosines * cosines + squared_sines), wave(x)); }, 8);
}

PROMISE(a_free_plane_wave_has_its_eigenvalue, 4)
{
    IN_BOTH_PRECISIONS(carry_wave, one_layout());
}

static serial::Spinors gamma_5_times(const serial::Spinors &psi)
{
    using serial::gamma_times;
    return [psi](Point x) { return gamma_times(0, gamma_times(1, gamma_times(2, gamma_times(3, psi(x))))); };
}

/* <a, D b> = <D^+ a, b> = <gamma_5 D gamma_5 a, b> */
template <class Real> static void be_hermitian(const Layout &layout)
{
    const serial::Spinors a = serial::random_spinors(4), b = serial::random_spinors(5);
    const Operator<Real> d(layout, serial::random_links(6));
    Fermion<Real> out(d.lattice);
    d.apply(out, Fermion<Real>(d.lattice, b));
    const Number forward = inner_product(a, out);
    CHECK(abs(forward) > 10);
    d.apply(out, Fermion<Real>(d.lattice, gamma_5_times(a)));
    CHECK(abs(conj(inner_product(gamma_5_times(b), out)) / forward - 1.0) < ROUNDING<Real>);
    d.apply(out, Fermion<Real>(d.lattice, a), true);
    CHECK(abs(conj(inner_product(b, out)) / forward - 1.0) < ROUNDING<Real>);
}

PROMISE(dslash_is_gamma_5_hermitian, 4)
{
    IN_BOTH_PRECISIONS(be_hermitian, one_layout());
}

static serial::Matrix times(const serial::Matrix &a, const serial::Matrix &b)
{
    serial::Matrix product = {};
    for (int i = 0; i < 27; i++)
        product[i / 3] += a[i / 9 * 3 + i % 3] * b[i % 3 * 3 + i / 3 % 3];
    return product;
}

template <class Real> static void be_covariant(const Layout &layout)
{
    const serial::Links u = serial::random_links(7);
    const serial::Spinors psi = serial::random_spinors(8);
    const auto g = [](Point x) { return serial::random_su3(serial::Noise(9, x)); };
    const Operator<Real> d(layout, u), turned(layout, [&](Point x, int mu) {
        return times(times(g(x), u(x, mu)), serial::adjoint_of(g(serial::shifted(layout.whole, x, mu, 1))));
    });
    Fermion<Real> out(d.lattice);
    std::map<Point, serial::Spinor> before;
    d.apply(out, Fermion<Real>(d.lattice, psi));
    out.download([&](Point x, const serial::Spinor &value) { before[x] = value; });
    turned.apply(out, Fermion<Real>(d.lattice, [&](Point x) { return serial::times(g(x), psi(x)); }));
    expect_field(out, [&](Point x) { return serial::times(g(x), before.at(x)); });
}

PROMISE(dslash_is_gauge_covariant, 4)
{
    IN_BOTH_PRECISIONS(be_covariant, one_layout());
}

PROMISE(random_links_are_su3, 1)
{
    for (int i = 0; i < 100; i++) {
        const serial::Matrix u = serial::random_links(i)({i, 1, 2, 3}, i % 4),
                             unit = times(u, serial::adjoint_of(u));
        Number determinant = 0;
        for (int k = 0; k < 3; k++)
            determinant +=
                u[k] * (u[3 + (k + 1) % 3] * u[6 + (k + 2) % 3] - u[3 + (k + 2) % 3] * u[6 + (k + 1) % 3]);
        CHECK(abs(determinant - 1.0) < 1e-13 && abs(u[1]) > 1e-3);
        for (int k = 0; k < 9; k++)
            CHECK(abs(unit[k] - (k % 4 == 0 ? 1.0 : 0.0)) < 1e-13);
    }
}

/* Each step feeds the next, and the field neither grows nor fades, so one stale face shows at the end. */
struct Leapfrog {
    static constexpr int STEPS = 200;
    static constexpr double STEP = 0.1;
    Gauge<double> gauge;
    farside_halo_t *halo;
    Complex<double> *psi[2];
    bool is_late;

    HERE void spin_for() const
    {
#ifdef __CUDACC__
        for (const long long start = clock64(); clock64() - start < 200000;)
            continue;
#else
        std::this_thread::sleep_for(std::chrono::microseconds(500));
#endif
    }

    HERE void operator()() const
    {
        for (int step = 0; step < STEPS; step++) {
            const int parity = step % 2;
            const Hop<double> hop = {parity,      psi[parity],           psi[1 - parity],
                                     psi[parity], parity ? -STEP : STEP, parity == ODD};
            sync_grid();
            if (is_late && step % 3 == 0 && block_index() == step / 3 % block_count())
                spin_for();
            apply(gauge, halo, hop);
        }
    }
};

/* labels: tsan */
PROMISE(a_late_pe_changes_nothing, 2, 3, 4)
{
    const Layout layout = one_layout();
    const serial::Wilson wilson = {layout.whole, serial::stored(layout.whole, serial::random_links(10))};
    serial::Field alone(layout.whole, serial::random_spinors(11));
    const Operator<double> d(layout, wilson.u);
    const Fermion<double> psi(d.lattice, alone);
    run(Leapfrog{d.links.gauge(), d.halo, {psi[EVEN], psi[ODD]}, me == 1}, d.blocks);
    for (int step = 0; step < Leapfrog::STEPS; step++)
        alone = add_scaled(alone, step % 2 ? -Leapfrog::STEP : Leapfrog::STEP,
                           wilson.hop(alone, step % 2 == 0, step % 2));
    CHECK(squares(alone) > product(layout.whole));
    expect_field(psi, alone, 10);
}

template <class Real> static void solve_like_serial(const Layout &layout, double tolerance)
{
    const double kappa = 0.14;
    const serial::Wilson wilson = {layout.whole, serial::stored(layout.whole, serial::random_links(12))};
    const serial::Field point(layout.whole, [](Point x) {
        return serial::Spinor{0, x == Point{1, 2, 3, 3} ? 1 : 0};
    });
    int iterations;
    const serial::Field alone = wilson.solve(point, kappa, tolerance, 100, &iterations);
    const double residual = wilson.residual(alone, point, kappa);
    CHECK(iterations > 5 && residual < tolerance);

    const Operator<Real> d(layout, wilson.u);
    Fermion<Real> psi(d.lattice, serial::random_spinors(13));
    Outcome outcome = solve(d.links.gauge(), d.halo, psi, {d.lattice, point}, kappa, tolerance, d.blocks);
    CHECK(outcome.iterations == iterations && fabs(outcome.residual / residual - 1) < 0.01);
    expect_field(psi, alone);

    const auto zero = [](Point) { return serial::Spinor{}; };
    outcome = solve(d.links.gauge(), d.halo, psi, {d.lattice, zero}, kappa, tolerance, 0);
    CHECK(outcome.iterations == 0 && outcome.residual == 0);
    expect_field(psi, zero);
}

/* labels: tsan */
PROMISE(the_solver_takes_the_serial_solvers_steps, 1, 4)
{
    solve_like_serial<float>(one_layout(), 1e-5);
    solve_like_serial<double>(one_layout(), 1e-10);
}

PROMISE(the_chosen_grid_has_the_smallest_faces, 1)
{
    const auto chosen = [](Point whole, int count) {
        Point grid = {};
        return choose_grid(whole, count, &grid).empty() ? to_text(grid) : "none";
    };
    CHECK(chosen({8, 8, 8, 8}, 2) == "1x1x1x2");
    CHECK(chosen({8, 8, 8, 8}, 16) == "1x1x4x4");
    CHECK(chosen({32, 8, 8, 8}, 4) == "4x1x1x1");
    CHECK(chosen({8, 6, 8, 8}, 6) == "1x3x1x2");
    CHECK(chosen({2, 2, 2, 2}, 2) == "none");
}

int main(int argc, char **argv)
{
    shmem_init();
    me = shmem_my_pe(), pes = shmem_n_pes();
    choose_device();
    CHECK(argc == 2 && promises.count(argv[1]));
    promises[argv[1]]();
    shmem_finalize();
}
