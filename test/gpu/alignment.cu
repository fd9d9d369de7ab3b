/* Every length from 0 to 130 between every two offsets from 0 to 16 arrives exactly, by every scope. */
#include "kernel.h"

enum { LENGTHS = 131, OFFSETS = 17, CASES = LENGTHS * OFFSETS * OFFSETS, MARGIN = 16, SLOT = 176 };

struct Case {
    unsigned length, dest_at, source_at;
};

static __host__ __device__ Case case_of(unsigned index)
{
    return {index % LENGTHS, MARGIN + index / LENGTHS % OFFSETS, MARGIN + index / LENGTHS / OFFSETS};
}

template <Form form>
static __device__ void move(bool put, void *dest, const void *source, size_t bytes, int pe)
{
    if constexpr (form == THREAD)
        put ? nvshmem_putmem(dest, source, bytes, pe) : nvshmem_getmem(dest, source, bytes, pe);
    else if constexpr (form == WARP)
        put ? nvshmemx_putmem_warp(dest, source, bytes, pe) : nvshmemx_getmem_warp(dest, source, bytes, pe);
    else
        put ? nvshmemx_putmem_block(dest, source, bytes, pe) : nvshmemx_getmem_block(dest, source, bytes, pe);
}

/* Each case has a slot of `slots`. If `staged`, the local side is the stack or shared memory, which the
 * group fills and reads with no synchronisation but the call's own. */
template <Form form>
static __global__ void sweep(unsigned char *slots, const unsigned char *source, bool put, bool staged)
{
    __shared__ __align__(16) unsigned char shared[MOST_THREADS / 32][SLOT];
    __align__(16) unsigned char stack[SLOT];
    const Group group = group_of(form);
    unsigned char *stage = form == THREAD ? stack : shared[group.index];
    for (unsigned index = blockIdx.x * group.count + group.index; index < CASES;
         index += gridDim.x * group.count) {
        const Case c = case_of(index);
        unsigned char *slot = slots + (size_t)index * SLOT;
        for (unsigned i = group.rank; staged && i < SLOT; i += group.size)
            stage[i] = put ? source[i] : (unsigned char)GUARD;
        move<form>(put, (staged && !put ? stage : slot) + c.dest_at,
                   (staged && put ? stage : source) + c.source_at, c.length, pe_after(1));
        for (unsigned i = group.rank; staged && i < SLOT; i += group.size)
            if (put)
                stage[i] = 0; /* the source is free again */
            else
                slot[i] = stage[i];
    }
}

static Bytes expected(int sender)
{
    const Bytes sent = random_bytes(sender, SLOT);
    Bytes slots((size_t)CASES * SLOT, GUARD);
    for (unsigned index = 0; index < CASES; index++) {
        const Case c = case_of(index);
        memcpy(&slots[(size_t)index * SLOT + c.dest_at], &sent[c.source_at], c.length);
    }
    return slots;
}

static void compare(const unsigned char *got, const Bytes &want, const std::string &what)
{
    for (size_t at = 0; at < want.size(); at += SLOT)
        if (memcmp(got + at, &want[at], SLOT)) {
            const Case c = case_of(unsigned(at / SLOT));
            doing("%s, %u bytes from offset %u to offset %u", what.c_str(), c.length, c.source_at - MARGIN,
                  c.dest_at - MARGIN);
            expect_same(got + at, &want[at], SLOT, c.dest_at);
            return;
        }
}

template <Form form> static void try_shapes(const std::vector<dim3> &blocks)
{
    const size_t bytes = (size_t)CASES * SLOT;
    const Symmetric<unsigned char> slots(bytes), source(SLOT);
    const Ordinary<unsigned char> got(bytes, true);
    const Bytes want[2] = {expected(job.next), expected(job.previous)};
    copy(source, random_bytes(job.me, SLOT).data(), SLOT);
    for (const dim3 shape : blocks)
        for (const bool put : {false, true})
            for (const bool staged : {false, true}) {
                const std::string what = text("%s, %s memory, block %s", put ? "put" : "get",
                                              staged ? "stack or shared" : "global", describe(shape).c_str());
                doing("%s", what.c_str());
                fill(slots, GUARD, bytes);
                nvshmem_barrier_all();
                sweep<form><<<512, shape>>>(slots, source, put, staged);
                finish();
                nvshmem_barrier_all();
                copy(got, slots, bytes);
                compare(got, want[put], what);
            }
}

GPU_CHECK(alignment, by_thread)
{
    try_shapes<THREAD>({{5, 3, 3}});
}

GPU_CHECK(alignment, by_warp)
{
    try_shapes<WARP>(scaled(shapes, {{5, 3, 3}}));
}

GPU_CHECK(alignment, by_block)
{
    try_shapes<BLOCK>(scaled(shapes, {{5, 3, 3}}));
}
