/* NVSHMEM's later and rarer calls: atomics on reals, flush, the warpgroup's barrier and maxloc. */
#include "kernel.h"

struct Reals {
    __half before, count, token, after;
    float narrow;
    double wide;
    unsigned long long fetched, swapped;
};

static __host__ __device__ void add_to_reals(Reals *r, int id)
{
    const int pe = nvshmem_n_pes() - 1;
    const double fetched = __half2float(nvshmemx_half_atomic_fetch_add(&r->count, __float2half(1), pe)) +
                           nvshmemx_float_atomic_fetch_add(&r->narrow, 1, pe) +
                           nvshmemx_double_atomic_fetch_add(&r->wide, 1, pe);
    const float swapped = __half2float(nvshmem_half_atomic_swap(&r->token, __float2half(id + 1.0F), pe));
    nvshmem_ulonglong_atomic_add(&r->fetched, (unsigned long long)fetched, pe);
    nvshmem_ulonglong_atomic_add(&r->swapped, (unsigned long long)swapped, pe);
}

static __global__ void contend_for_reals(Reals *r, int first)
{
    add_to_reals(r, first + threadIdx.x);
}

static __global__ void take_back(Reals *r)
{
    nvshmemx_half_atomic_add(&r->count, __float2half(-0.5F), pe_after(1));
    nvshmemx_float_atomic_add(&r->narrow, -0.5F, pe_after(1));
    nvshmemx_double_atomic_add(&r->wide, -0.5, pe_after(1));
    nvshmem_half_atomic_set(&r->token, __float2half(-3), pe_after(1));
    nvshmem_quiet();
    EXPECT_EQ(__half2float(nvshmem_half_atomic_fetch(&r->token, pe_after(1))), -3, 0);
}

GPU_CHECK(extensions, atomic_adds_of_reals_lose_nothing)
{
    enum { THREADS = 64, EACH = THREADS + 1 };
    const Symmetric<Reals> reals(1);
    const long long n = EACH * job.n_pes, mine = job.me == job.n_pes - 1 ? n : 0;
    contend_for_reals<<<1, THREADS>>>(reals, job.me * EACH);
    add_to_reals(reals, job.me * EACH + THREADS);
    finish();
    nvshmem_barrier_all();
    Reals r = read_one<Reals>(reals);
    EXPECT_EQ(r.fetched, 3 * mine * (n - 1) / 2, 0);
    EXPECT_EQ(r.swapped + __half2float(r.token), mine * (n + 1) / 2, 0);
    nvshmem_barrier_all();
    take_back<<<1, 1>>>(reals);
    finish();
    nvshmem_barrier_all();
    r = read_one<Reals>(reals);
    EXPECT(__half2float(r.count) == mine - 0.5 && r.narrow == mine - 0.5 && r.wide == mine - 0.5);
    EXPECT(__half2float(r.before) == 0 && __half2float(r.after) == 0);
}

enum { FLUSHED = 1 << 18 };

static __global__ void reuse_after_flush(int *dest, int *source, Form form)
{
    const Group group = group_of(form);
    if (form == BLOCK)
        nvshmemx_int_put_nbi_block(dest, source, FLUSHED, pe_after(1)), nvshmemx_flush_block();
    else if (form == WARP)
        nvshmemx_int_put_nbi_warp(dest, source, FLUSHED, pe_after(1)), nvshmemx_flush_warp();
    else
        nvshmem_int_put_nbi(dest, source, FLUSHED, pe_after(1)), nvshmemx_flush();
    for (int i = group.rank; i < FLUSHED; i += group.size)
        source[FLUSHED - 1 - i] = 0;
}

GPU_CHECK(extensions, a_flush_frees_the_source)
{
    const Symmetric<int> dest(FLUSHED), source(FLUSHED);
    const size_t bytes = FLUSHED * sizeof(int);
    for (const Form form : {HOST, STREAM, THREAD, WARP, BLOCK}) {
        doing("form %d", form);
        copy(source, random_bytes(job.me * 8 + form, bytes).data(), bytes);
        if (form == HOST)
            nvshmem_int_put_nbi(dest, source, FLUSHED, job.next), nvshmemx_flush();
        else if (form == STREAM)
            nvshmemx_int_put_nbi_on_stream(dest, source, FLUSHED, job.next, nullptr),
                nvshmemx_flush_on_stream(nullptr);
        else
            reuse_after_flush<<<1, form == BLOCK ? 200 : form == WARP ? 32 : 1>>>(dest, source, form);
        CUDA(cudaMemsetAsync(source, 0, bytes));
        finish();
        nvshmem_barrier_all();
        expect_memory(dest, random_bytes(job.previous * 8 + form, bytes));
        nvshmem_barrier_all();
    }
}

/* Each warpgroup has a team of its own and goes at its own pace. The last one is partial. */
static __global__ void meet_by_warpgroups(int *marks, const nvshmem_team_t *teams, int rounds)
{
    const unsigned rank = group_of(BLOCK).rank, threads = group_of(BLOCK).size, group = rank / 128;
    const unsigned mirror = group * 128 + min(128U, threads - group * 128) - 1 - rank % 128;
    for (int round = 1; round <= rounds + (int)group; round++) {
        if (scramble(round * threads + rank) % 256 == 0)
            spin_for(10000);
        nvshmem_int_p(marks + round % 2 * threads + rank, round, pe_after(1));
        nvshmemx_barrier_warpgroup(teams[group]);
        EXPECT_EQ(marks[round % 2 * threads + mirror], round, rank);
    }
}

GPU_CHECK(extensions, warpgroups_meet_apart)
{
    const dim3 shape = {15, 20};
    const Symmetric<int> marks(2 * shape.x * shape.y);
    const Ordinary<nvshmem_team_t> teams(3, true);
    for (int i = 0; i < 3; i++)
        CHECK(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, job.n_pes, nullptr, 0, teams + i) == 0);
    meet_by_warpgroups<<<1, shape>>>(marks, teams, repeats(1000, 4));
    finish();
    for (int i = 0; i < 3; i++)
        nvshmem_team_destroy(teams[i]);
}

/* Few values, so that many tie, and locations that do not follow the ranks. */
static __host__ __device__ double2 candidate(int pe, int i)
{
    return {(double)(scramble(pe * 65536 + i) % 3) - 1.5, (double)(scramble(i * 64 + pe + 7) % 1000)};
}

static __global__ void locate_maxima(double2 *dest, double2 *source, int count)
{
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        source[i] = candidate(nvshmem_my_pe(), i);
    nvshmemx_double2_maxloc_reduce_block(NVSHMEM_TEAM_WORLD, dest, source, count);
}

GPU_CHECK(extensions, maxloc_gives_the_lowest_location_of_the_maximum)
{
    for (const int count : {1, 3, 5000}) {
        const Symmetric<double2> dest(count), source(count);
        locate_maxima<<<1, 96>>>(dest, source, count);
        finish();
        const std::vector<double2> got = download<double2>(dest, count);
        for (int i = 0; i < count; i++) {
            std::vector<std::pair<double, double>> all;
            for (int pe = 0; pe < job.n_pes; pe++)
                all.emplace_back(-candidate(pe, i).x, candidate(pe, i).y);
            const auto best = *std::min_element(all.begin(), all.end());
            EXPECT_EQ(got[i].x == -best.first && got[i].y == best.second, true, i);
        }
    }
}
