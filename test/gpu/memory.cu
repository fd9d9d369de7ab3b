/* The GPU heap: its calls, its pointers, its growth and its end. */
#include "kernel.h"

#include <shmemx.h>

constexpr size_t MIB = 1 << 20, GIB = 1 << 30;

static __global__ void send_word(uint64_t *word)
{
    nvshmem_uint64_p(word, (uintptr_t)word % MIB + nvshmem_my_pe(), pe_after(1));
}

/* The word at this address is one that kernels of all PEs agree on. */
static void expect_symmetric(void *address)
{
    uint64_t *word = static_cast<uint64_t *>(address);
    CHECK(word);
    fill(word, GUARD, sizeof *word);
    nvshmem_barrier_all();
    send_word<<<1, 1>>>(word);
    finish();
    nvshmem_barrier_all();
    EXPECT_EQ(read_one(word), (uintptr_t)word % MIB + job.previous, 0);
    EXPECT_EQ(nvshmem_uint64_g(word, job.next), (uintptr_t)word % MIB + job.me, 0);
    nvshmem_barrier_all();
}

GPU_CHECK(memory, calloc_clears_a_used_block)
{
    const size_t count = 100003;
    void *used = nvshmem_malloc(4 * count);
    CHECK(used);
    fill(used, GUARD, 4 * count);
    nvshmem_free(used);
    int *cleared = static_cast<int *>(nvshmem_calloc(count, 4));
    CHECK(cleared);
    EXPECT_EQ(nvshmem_int_g(cleared + count - 1, job.next), 0, 0);
    expect_memory(cleared, Bytes(4 * count, 0));
    nvshmem_free(cleared);
    EXPECT(!nvshmem_calloc(SIZE_MAX / 2 + 2, 2));
    EXPECT(!nvshmem_malloc(0));
    nvshmem_free(nullptr);
}

GPU_CHECK(memory, blocks_are_aligned)
{
    std::vector<void *> blocks = {nvshmem_malloc(9), shmem_malloc_with_hints(9, SHMEMX_MALLOC_DEVICE)};
    for (void *block : blocks)
        EXPECT_EQ((uintptr_t)block % 512, 0, 0);
    for (size_t alignment = 8; alignment <= 2 * MIB; alignment *= 8) {
        blocks.push_back(nvshmem_align(alignment, 24));
        EXPECT_EQ((uintptr_t)blocks.back() % alignment, 0, alignment);
    }
    for (void *block : blocks) {
        expect_symmetric(block);
        nvshmem_free(block);
    }
}

static __global__ void store_through_pointers(int *marks, void **pointers, int *ordinary)
{
    const int pe = threadIdx.x;
    int *theirs = static_cast<int *>(nvshmem_ptr(marks, pe));
    pointers[pe] = theirs;
    EXPECT_EQ(shmem_ptr(marks, pe), theirs, pe);
    EXPECT_EQ(nvshmem_ptr(ordinary, pe), 0, pe);
    EXPECT_EQ(nvshmem_ptr(marks, -1 - pe), 0, pe);
    EXPECT_EQ(nvshmem_ptr(marks, nvshmem_n_pes() + pe), 0, pe);
    if (theirs)
        theirs[nvshmem_my_pe()] = 100 * pe + nvshmem_my_pe() + 1;
}

GPU_CHECK(memory, ptr_agrees_on_host_and_device)
{
    const Symmetric<int> marks(job.n_pes);
    const Ordinary<void *> pointers(job.n_pes);
    const Ordinary<int> ordinary(1);
    store_through_pointers<<<1, job.n_pes>>>(marks, pointers, ordinary);
    finish();
    nvshmem_barrier_all();
    for (int pe = 0; pe < job.n_pes; pe++) {
        const int *theirs = static_cast<int *>(nvshmem_ptr(marks, pe));
        CHECK(bool(theirs) == job.is_near(pe));
        EXPECT_EQ(read_one<void *>(pointers + pe), theirs, pe);
        if (!theirs)
            continue;
        EXPECT_EQ(read_one<int>(marks + pe), 100 * job.me + pe + 1, pe);
        EXPECT_EQ(read_one(theirs + job.me), 100 * pe + job.me + 1, pe);
    }
    EXPECT(nvshmem_ptr(marks, job.me) == marks);
    EXPECT(!nvshmem_ptr(marks, job.n_pes) && !nvshmem_ptr(marks, -1) && !nvshmem_ptr(ordinary, 0));
}

struct Mailbox {
    volatile int running;
    int *volatile block;
};

static __global__ void use_later_block(Mailbox *mailbox)
{
    mailbox->running = 1;
    for (const long long start = clock64(); !mailbox->block && clock64() - start < TIMEOUT_CYCLES;)
        continue;
    int *block = mailbox->block;
    const bool malloc_returned_while_this_ran = block;
    EXPECT_EQ(malloc_returned_while_this_ran, true, 0);
    if (block) {
        nvshmem_int_p(block, nvshmem_my_pe() + 1, pe_after(1));
        EXPECT_EQ(nvshmem_ptr(block, pe_after(1)) != nullptr,
                  nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, pe_after(1), NVSHMEM_TEAM_SHARED) >= 0, 0);
    }
}

/* Before the larger allocations below, after which the heap would not have to grow. */
GPU_CHECK(memory, grows_under_a_running_kernel)
{
    if (skip_if_serialised())
        return;
    const size_t count = 3 * GIB / 2 / sizeof(int);
    const Ordinary<Mailbox> mailbox(1, true);
    use_later_block<<<1, 1, 0, job.streams[0]>>>(mailbox);
    CUDA(cudaGetLastError());
    while (!mailbox[0].running)
        continue;
    int *block = static_cast<int *>(nvshmem_malloc(count * sizeof(int)));
    CHECK(block);
    mailbox[0].block = block + count - 1;
    finish();
    nvshmem_barrier_all();
    EXPECT_EQ(read_one(block + count - 1), job.previous + 1, 0);
    nvshmem_free(block);
}

GPU_CHECK(memory, offsets_and_sizes_pass_4_gib)
{
    const size_t bytes = 4 * GIB + MIB;
    const Symmetric<uint64_t> early(1);
    char *block = static_cast<char *>(nvshmem_malloc(bytes));
    if (!block)
        return mark_skipped("the GPU has no room for 4 GiB a PE");
    fill(block, 0, MIB);
    expect_symmetric(block + bytes - 8);
    expect_symmetric(early);
    doing("an offset was cut to 32 bits");
    expect_memory(block, Bytes(MIB, 0));

    if (!job.quick && job.n_pes > 1) {
        doing("one put of it all");
        fill(block, job.me + 1, bytes);
        nvshmem_barrier_all();
        if (job.me == 0)
            nvshmemx_putmem_on_stream(block, block, bytes - 1, 1, job.streams[0]);
        finish();
        nvshmem_barrier_all();
        for (const size_t at : {size_t(0), 2 * GIB, 4 * GIB - 1, 4 * GIB, bytes - 2, bytes - 1})
            EXPECT_EQ(read_one(block + at), job.me == 1 && at < bytes - 1 ? 1 : job.me + 1, at);
    }
    nvshmem_free(block);
}

GPU_CHECK(memory, more_than_the_card_gives_null)
{
    size_t available, total;
    CUDA(cudaMemGetInfo(&available, &total));
    int gpus;
    CUDA(cudaGetDeviceCount(&gpus));
    if (gpus > 1)
        return mark_skipped("its sizes are those of PEs that share one card");
    std::vector<size_t> sizes = {total + GIB, SIZE_MAX / 2, SIZE_MAX};
    if (job.n_pes > 1 && !job.quick) /* one PE gets this, and has to give it back */
        sizes.push_back(total / 4 * 3);
    for (const size_t size : sizes) {
        doing("%zu bytes", size);
        EXPECT(!nvshmem_malloc(size));
        const Symmetric<char> later(MIB);
        expect_symmetric(later);
    }
    doing("the refused request must hold no memory");
    size_t afterwards;
    CUDA(cudaMemGetInfo(&afterwards, &total));
    EXPECT(afterwards + GIB > available);
}

GPU_CHECK(limit, exhaustion_gives_null_and_passes)
{
    const char *limit = getenv("FARSIDE_MAX_HEAP_SIZE");
    if (!limit || strcmp(limit, "256M"))
        return mark_skipped("it needs FARSIDE_MAX_HEAP_SIZE=256M");
    std::vector<void *> blocks;
    while (void *block = blocks.size() < 10 ? nvshmem_malloc(48 * MIB) : nullptr)
        blocks.push_back(block);
    EXPECT_EQ(blocks.size(), 256 / 48, 0);
    for (void *block : blocks) {
        expect_symmetric(block);
        nvshmem_free(block);
    }
    const Symmetric<char> whole(250 * MIB);
    expect_symmetric(whole + 250 * MIB - 8);
}

GPU_CHECK(memory, realloc_keeps_the_contents)
{
    const Bytes pattern(1000, (unsigned char)(job.me + 1));
    void *block = nvshmem_malloc(pattern.size());
    const Symmetric<char> neighbour(1); /* so that the block has to move */
    copy(block, pattern.data(), pattern.size());
    block = shmem_realloc(block, 8 << 20);
    CHECK(block);
    expect_memory(block, pattern);
    nvshmem_free(block);
}
