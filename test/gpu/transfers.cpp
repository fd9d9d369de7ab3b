/* Every put and get moves exactly its bytes: all types from the host and on streams, some from kernels. */
#include "transfers.h"
#include "types.h"

#include <shmemx.h>

/* clang-format off */
#define BOTH_FORMS(LIST, P, X, B, T, bytes)                                               \
    {#P "_*" #B, HOST, bytes, LIST##_STRIDE,                                              \
     [](const Transfer &t, cudaStream_t) { switch (t.move) { LIST(P, B, , T, NO_STREAM) } }}, \
    {#X "_*" #B "_on_stream", STREAM, bytes, LIST##_STRIDE,                               \
     [](const Transfer &t, cudaStream_t stream) { switch (t.move) { LIST(X, B, _on_stream, T, AND_STREAM) } }},
#define NVSHMEM_TYPED(N, T) BOTH_FORMS(ALL_MOVES, nvshmem_##N, nvshmemx_##N, , T, sizeof(T))
#define SHMEM_TYPED(N, T) BOTH_FORMS(ALL_MOVES, shmem_##N, shmemx_##N, , T, sizeof(T))
#define SIZED(B) BOTH_FORMS(ALL_MOVES, nvshmem, nvshmemx, B, void, B / 8)

static const std::vector<Family> families = {
    BOTH_FORMS(CONTIGUOUS_MOVES, nvshmem, nvshmemx, mem, void, 1)
    BOTH_FORMS(CONTIGUOUS_MOVES, shmem, shmemx, mem, void, 1)
    ALL_TYPES(NVSHMEM_TYPED) STANDARD_TYPES(SHMEM_TYPED) BIT_SIZES(SIZED)};
/* clang-format on */

enum { MARGIN = 64, MOST_STRIDE = 3, ROOM = 3 << 20, FIRST_SIGNAL = 5 };

struct Buffers {
    const char *name;
    unsigned char *remote, *local; /* of ROOM bytes */
    uint64_t *signal;
};

static void complete(const Family &family, Move move)
{
    const bool pending = move == PUT_NBI || move == PUT_SIGNAL_NBI || move == GET_NBI;
    if (pending && family.form == HOST)
        nvshmem_quiet();
    if (pending && family.form == STREAM)
        nvshmemx_quiet_on_stream(job.streams[0]);
    CUDA(cudaGetLastError());
    CUDA(cudaStreamSynchronize(job.streams[0]));
    nvshmem_barrier_all();
}

/* Each PE puts to the next one, or gets from it. All draw the same numbers. */
static void try_transfer(const Family &family, Move move, size_t count, const Buffers &in, Random &random)
{
    static const char *const names[] = {"put", "put_nbi", "put_signal", "put_signal_nbi",
                                        "get", "get_nbi", "iput",       "iget"};
    const bool gets = move == GET || move == GET_NBI || move == IGET;
    const size_t size = family.element_bytes, seed = random.next();
    const size_t dest_stride = move >= IPUT ? 1 + random.below<size_t>(MOST_STRIDE) : 1;
    const size_t source_stride = move >= IPUT ? 1 + random.below<size_t>(MOST_STRIDE) : 1;
    const size_t dest_at = MARGIN + size * random.below(4U), source_at = MARGIN + size * random.below(4U);
    const size_t bytes = 3 * MARGIN + count * size * std::max(dest_stride, source_stride);
    unsigned char *dest = gets ? in.local : in.remote, *source = gets ? in.remote : in.local;
    const Transfer t = {
        move,      dest + dest_at,         source + source_at,
        count,     (ptrdiff_t)dest_stride, (ptrdiff_t)source_stride,
        in.signal, random.next(),          random.below(2) ? NVSHMEM_SIGNAL_SET : NVSHMEM_SIGNAL_ADD,
        job.next,  random.pick(shapes)};
    doing("%s of %s, %s, %zu elements, dest +%zu by %zu, source +%zu by %zu, block %s", names[move],
          family.name, in.name, count, dest_at, dest_stride, source_at, source_stride,
          describe(t.shape).c_str());
    CHECK(bytes <= ROOM);

    Bytes want(bytes, GUARD);
    uint64_t signal = FIRST_SIGNAL;
    copy(dest, want.data(), bytes);
    copy(source, random_bytes(seed + job.me, bytes).data(), bytes);
    copy(in.signal, &signal, sizeof signal);
    nvshmem_barrier_all();
    family.issue(t, job.streams[0]);
    complete(family, move);

    const Bytes sent = random_bytes(seed + (gets ? job.next : job.previous), bytes);
    for (size_t i = 0; i < count; i++)
        memcpy(&want[dest_at + i * dest_stride * size], &sent[source_at + i * source_stride * size], size);
    expect_memory(dest, want, dest_at);
    if (move == PUT_SIGNAL || move == PUT_SIGNAL_NBI)
        signal = t.value + (t.signal_op == NVSHMEM_SIGNAL_ADD ? signal : 0);
    if (read_one(in.signal) != signal)
        ADD_FAILURE("the signal is %#lx, not %#lx (operation %d)", read_one(in.signal), signal, t.signal_op);
}

static void try_family(const Family &family, const std::vector<size_t> &counts, const Buffers &in)
{
    static Random random = {1};
    for (int move = 0; move < (family.strided ? MOVES : IPUT); move++)
        for (const size_t count : counts)
            if (!job.quick || random.below(8) == 0)
                try_transfer(family, Move(move), count, in, random);
}

static void try_on_gpu(const std::vector<Family> &list, Form form, const std::vector<size_t> &counts)
{
    const Symmetric<unsigned char> remote(ROOM), local(ROOM);
    const Symmetric<uint64_t> signal(1);
    for (const Family &family : list)
        if (family.form == form)
            try_family(family, counts, {"GPU heap", remote, local, signal});
}

GPU_CHECK(transfers, by_threads_warps_and_blocks)
{
    for (const Form form : {THREAD, WARP, BLOCK})
        try_on_gpu(kernel_families(), form, {0, 1, 3, 17, 1000, 4099});
}

GPU_CHECK(transfers, of_every_type_from_the_host)
{
    try_on_gpu(families, HOST, {37});
}

GPU_CHECK(transfers, of_every_type_on_a_stream)
{
    try_on_gpu(families, STREAM, {37});
}

GPU_CHECK(transfers, between_all_kinds_of_memory)
{
    const Symmetric<unsigned char> remote(ROOM), local(ROOM);
    const Symmetric<uint64_t> signal(1);
    const Ordinary<unsigned char> device(ROOM), pinned(ROOM, true);
    auto *host = static_cast<unsigned char *>(shmem_malloc(ROOM));
    auto *host_signal = static_cast<uint64_t *>(shmem_malloc(sizeof(uint64_t)));
    Bytes pageable(ROOM);
    CHECK(host && host_signal);
    const Buffers for_both[] = {{"GPU heap", remote, local, signal},
                                {"GPU heap and cudaMalloc", remote, device, signal},
                                {"GPU heap and pinned", remote, pinned, signal}};
    const Buffers for_host[] = {{"GPU heap and pageable", remote, pageable.data(), signal},
                                {"GPU heap and host heap", remote, host, signal},
                                {"GPU heap, signal in host heap", remote, local, host_signal},
                                {"host heap and GPU heap", host, local, host_signal},
                                {"host heap and cudaMalloc, signal on GPU", host, device, signal}};
    for (const Family &family : families) {
        const bool bytes = strstr(family.name, "nvshmem") && strstr(family.name, "*mem");
        if (!bytes && !(strstr(family.name, "nvshmem") && strstr(family.name, "_double_")))
            continue;
        const std::vector<size_t> counts = {0, 1, 9, bytes ? (1U << 20) + 3 : 1001};
        for (const Buffers &in : for_both)
            try_family(family, counts, in);
        for (const Buffers &in : for_host)
            if (family.form == HOST)
                try_family(family, counts, in);
    }
    shmem_free(host_signal);
    shmem_free(host);
}
