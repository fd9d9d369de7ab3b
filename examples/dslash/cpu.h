/* machine.h without a GPU: a block is one host thread, and the symmetric memory is OpenSHMEM's. */
#ifndef DSLASH_CPU_H
#define DSLASH_CPU_H

#include <cstring>
#include <pthread.h>
#include <shmem.h>
#include <thread>
#include <vector>

#define HERE inline
#define EVERYWHERE inline
#define OUT_OF_LINE
#define UNROLL

namespace dslash
{

constexpr int THREADS = 1, TASKS_A_BLOCK = 4096;
constexpr const char *MACHINE = "the CPU";

struct Block {
    int index, count;
    pthread_barrier_t *barrier;
};
inline thread_local Block this_block;

inline int index_in_block()
{
    return 0;
}

inline int block_index()
{
    return this_block.index;
}

inline int block_count()
{
    return this_block.count;
}

inline void sync_grid()
{
    pthread_barrier_wait(this_block.barrier);
}

inline double sum_block(double value)
{
    return value;
}

inline void choose_device()
{
}

inline void *allocate_symmetric(size_t count, size_t size)
{
    return shmem_calloc(count, size);
}

inline void *allocate(size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory)
        fail("There is no memory for " + std::to_string(bytes) + " bytes.");
    return memory;
}

inline void release(void *memory)
{
    free(memory);
}

inline void copy(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

template <class Work> int most_blocks()
{
    return 8;
}

template <class Work> void run(Work work, int blocks)
{
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, blocks);
    std::vector<std::thread> threads;
    for (int index = 0; index < blocks; index++)
        threads.emplace_back([&, index] {
            this_block = {index, blocks, &barrier};
            work();
        });
    for (std::thread &thread : threads)
        thread.join();
    pthread_barrier_destroy(&barrier);
}

} // namespace dslash

#endif
