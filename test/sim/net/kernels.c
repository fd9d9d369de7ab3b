/* The platform of platform.h. Accesses are C11 atomics of the order that the GPU's have, so that TSan checks
 * the FIFO's protocol. It sees neither fences nor control dependencies, so these three stand for them:
 *
 *   fs_publish           makes the stores of the thread's next slot releases
 *   fs_order             repeats the thread's last load as an acquire
 *   the ticket limit     is released and acquired, as is `freed` */
#include "test/sim/net/kernels.h"
#include "util/clock.h"

#include "transports/engine/request_fifo.c" /* NOLINT(bugprone-suspicious-include): to begin at any ticket */

#include <pthread.h>
#include <unistd.h>

enum { MOST_THREADS = 64, TIMEOUT_S = 60 };

static fs_fifo the_fifo;
static fs_workspace workspace;
static fs_device_state state = {memory[0][FS_GPU_HEAP], FIRST_BYTES, .workspace = &workspace,
                                .fifo = &the_fifo, .networked = true};

static struct {
    void (*kernel)(unsigned thread);
    unsigned threads;
    _Atomic unsigned running;
    pthread_barrier_t whole, warps[MOST_THREADS / 32];
    uint32_t shared[MOST_THREADS / 32];
} block;

static _Thread_local struct {
    unsigned rank, words_to_release;
    unsigned lane, lanes; /* of its next request, which stands for one lane of a warp's */
    uint64_t first_ticket;
    const void *loaded;
    unsigned loaded_bytes;
} me;

void kernels_open(uint64_t seed, uint64_t first_ticket)
{
    fs_error error;
    fixture_open(shape_of(seed));
    fixture.has_kernels = true;
    memset(the_fifo.slots, 0, sizeof the_fifo.slots);
    CHECK(fs_net_use_fifo(fixture.nets[0], &the_fifo, &workspace.tickets, &error) == 0);
    fixture.nets[0]->consumer->read = fixture.nets[0]->consumer->freed = the_fifo.freed = first_ticket;
    workspace.tickets = workspace.settled_tickets = first_ticket,
    workspace.ticket_limit = (uint32_t)first_ticket;
}

uint64_t kernels_tickets(void)
{
    return fs_word_load(&workspace.tickets, 8);
}

static void *run_thread(void *rank)
{
    me.rank = (unsigned)(uintptr_t)rank;
    block.kernel(me.rank);
    atomic_fetch_sub_explicit(&block.running, 1, memory_order_relaxed);
    return NULL;
}

void kernels_run(void (*kernel)(unsigned thread), unsigned threads, uint64_t head_start)
{
    const uint64_t start = kernels_tickets(), deadline = fs_clock_ns() + TIMEOUT_S * UINT64_C(1000000000);
    pthread_t ids[MOST_THREADS];
    block.kernel = kernel, block.threads = threads, block.running = threads;
    pthread_barrier_init(&block.whole, NULL, threads);
    for (unsigned first = 0; first < threads; first += 32)
        pthread_barrier_init(&block.warps[first / 32], NULL, (unsigned)fs_min(threads - first, 32));
    for (uintptr_t i = 0; i < threads; i++)
        CHECK(pthread_create(&ids[i], NULL, run_thread, (void *)i) == 0);
    for (unsigned idle = 0; atomic_load_explicit(&block.running, memory_order_relaxed) ||
                            fixture.nets[0]->consumer->freed < kernels_tickets();) {
        const uint64_t before = fixture.nets[0]->activity;
        if (kernels_tickets() - start >= head_start ||
            !atomic_load_explicit(&block.running, memory_order_relaxed))
            fixture_step();
        idle = fixture.nets[0]->activity == before ? idle + 1 : 0;
        if (idle % 256 == 255)
            usleep(20);
        if (idle > 256 && fs_clock_ns() > deadline)
            FAIL("Deadlock: %llu tickets are taken, %llu read and %llu freed.",
                 (unsigned long long)kernels_tickets(), (unsigned long long)fixture.nets[0]->consumer->read,
                 (unsigned long long)fixture.nets[0]->consumer->freed);
    }
    for (unsigned i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
    pthread_barrier_destroy(&block.whole);
    for (unsigned first = 0; first < threads; first += 32)
        pthread_barrier_destroy(&block.warps[first / 32]);
}

const fs_device_state *fs_here(void)
{
    return &state;
}

unsigned fs_group_rank(fs_scope scope)
{
    return scope == FS_THREAD ? 0 : scope == FS_WARP ? me.rank % 32 : me.rank;
}

unsigned fs_group_size(fs_scope scope)
{
    if (scope == FS_WARP)
        return (unsigned)fs_min(block.threads - me.rank / 32 * 32, 32);
    return scope == FS_THREAD ? 1 : block.threads;
}

void fs_group_sync(fs_scope scope)
{
    if (scope != FS_THREAD)
        pthread_barrier_wait(scope == FS_WARP ? &block.warps[me.rank / 32] : &block.whole);
}

uint32_t fs_warp_share(uint32_t value)
{
    if (me.rank % 32 == 0)
        block.shared[me.rank / 32] = value;
    fs_group_sync(FS_WARP);
    value = block.shared[me.rank / 32];
    fs_group_sync(FS_WARP);
    return value;
}

void kernels_converge(unsigned lanes)
{
    me.lane = 0, me.lanes = lanes;
}

bool fs_lane_follows(void)
{
    return me.lane > 0 && me.lane < me.lanes;
}

/* One atomic for all the lanes, as ptxas makes it. */
static uint64_t take_ticket(void)
{
    if (me.lane == 0)
        me.first_ticket = fs_word_modify(&workspace.tickets, FS_ATOMIC_ADD, me.lanes, 0, 8);
    return me.first_ticket + me.lane++;
}

uint64_t fs_load(const void *at, unsigned bytes)
{
    me.loaded = at, me.loaded_bytes = bytes;
    return at == &workspace.ticket_limit || at == &the_fifo.freed ? fs_word_load_acquire(at, bytes)
                                                                  : fs_word_load(at, bytes);
}

void fs_store(void *at, uint64_t value, unsigned bytes)
{
    const bool follows_fence = me.words_to_release > 0;
    me.words_to_release -= follows_fence;
    if (follows_fence || at == &workspace.ticket_limit)
        fs_word_store_release(at, value, bytes);
    else
        fs_word_store(at, value, bytes);
}

uint64_t fs_load_acquire(const void *at, unsigned bytes)
{
    return fs_word_load_acquire(at, bytes);
}

void fs_store_release(void *at, uint64_t value, unsigned bytes)
{
    fs_word_store_release(at, value, bytes);
}

fs_vector fs_load_vector(const void *at)
{
    const uint64_t words[] = {fs_word_load(at, 8), fs_word_load((const char *)at + 8, 8)};
    fs_vector v;
    memcpy(&v, words, sizeof v);
    return v;
}

void fs_store_vector(void *at, fs_vector v)
{
    fs_word_store(at, fs_to_bits(v.word, 8), 8);
    fs_word_store((char *)at + 8, fs_to_bits(v.word + 2, 8), 8);
}

void fs_store_pair(void *at, uint64_t low, uint64_t high)
{
    fs_store((char *)at + 8, high, 8);
    fs_store(at, low, 8);
}

uint64_t fs_modify(void *at, fs_atomic_op op, uint64_t operand, uint64_t expected, unsigned bytes)
{
    if (at == &workspace.tickets && me.lane < me.lanes)
        return take_ticket();
    CHECK(op == FS_ATOMIC_ADD && expected == 0);
    if (bytes == 4)
        return atomic_fetch_add_explicit((_Atomic uint32_t *)at, (uint32_t)operand, memory_order_relaxed);
    return atomic_fetch_add_explicit((_Atomic uint64_t *)at, operand, memory_order_relaxed);
}

void fs_publish(void)
{
    atomic_thread_fence(memory_order_release);
    me.words_to_release = 4; /* a request */
}

void fs_order(void)
{
    atomic_thread_fence(memory_order_acq_rel);
    if (me.loaded)
        (void)fs_word_load_acquire(me.loaded, me.loaded_bytes);
}

void fs_back_off(unsigned *backed_off, unsigned cycles)
{
    (void)backed_off;
    usleep(1 + cycles / 1500);
}
