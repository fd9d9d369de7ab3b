/* Runs one check of staging or GPUDirect, and holds those that need no kernel. */
#include "test/gpu/staging/bed.h"

#include <atomic>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>

static std::atomic<int> *arrivals;

void meet_sharers()
{
    const int all = (arrivals->fetch_add(1) / bed.sharers + 1) * bed.sharers;
    for (const uint64_t began = fs_clock_ns(); *arrivals < all;)
        REQUIRE(fs_clock_ns() - began < 8'000'000'000);
}

static void closing()
{
    put(bed.flag, bed.source, 8);
    put(bed.flag + 1, bed.source + 8, MOST_BYTES);
    put((char *)bed.flag + 8 + MOST_BYTES, bed.source + 8 + MOST_BYTES, 8);
    fs_staging_close(bed.staging);
    REQUIRE(cudaMemcpy(bed.target, bed.flag, MOST_BYTES + 16, cudaMemcpyDefault) == 0);
    REQUIRE(memcmp(bed.target, bed.source, MOST_BYTES + 16) == 0);
    /* Pinning fails on memory that is still pinned. */
    REQUIRE(fs_staging_open(&bed.staging, &bed.cuda, 0, &bed.error) == 0);
    REQUIRE(fs_staging_pin(bed.staging, bed.source, PIECE_BYTES, &bed.error) == 0);
    REQUIRE(fs_staging_pin(bed.staging, bed.source, PIECE_BYTES, &bed.error) == -1);
    /* No spare bytes were given to this one. */
    put(bed.flag, bed.source + 9, 1);
    drain(FS_INBOUND);
    REQUIRE(cudaMemcpy(bed.target, bed.flag, 1, cudaMemcpyDefault) == 0 && bed.target[0] == bed.source[9]);
    fs_staging *none;
    REQUIRE(fs_staging_open(&none, &bed.cuda, 1000, &bed.error) == -1 && fs_cuda_has_context());
}

static void every_call_fails()
{
    uint64_t mark;
    REQUIRE(fs_staging_write(bed.staging, bed.flag, bed.source, 128, &bed.error) == -1);
    REQUIRE(fs_staging_read(bed.staging, FS_OUTBOUND, bed.target, bed.flag, 8, &bed.error) == -1);
    REQUIRE(fs_staging_mark(bed.staging, FS_INBOUND, &mark, &bed.error) == -1);
    REQUIRE(fs_staging_passed(bed.staging, FS_INBOUND, mark, &bed.error) == -1);
    REQUIRE(fs_staging_flush_rdma(bed.staging, &bed.error) == -1);
    fs_staging_close(bed.staging);
    puts(bed.error.text);
}

static void failure()
{
    REQUIRE(fs_staging_write(bed.staging, bed.heap + bed.mapped, bed.source, 128, &bed.error) == -1);
    every_call_fails();
}

static std::thread *proxy;

static void work_through_exit()
{
    proxy = new std::thread([] {
        uint64_t mark;
        while (fs_staging_write(bed.staging, bed.flag, bed.source, MOST_BYTES, &bed.error) == 0 &&
               fs_staging_mark(bed.staging, FS_INBOUND, &mark, &bed.error) == 0)
            while (fs_staging_passed(bed.staging, FS_INBOUND, mark, &bed.error) == 0)
                continue;
    });
    fs_clock_sleep_us(20000);
}

static void after_the_driver()
{
    proxy->join();
    every_call_fails();
}

/* A transport that only looks at the memory it is given. */
static int registrations;
static fs_memory registered;
static bool refuses_dma_buf;

static int note_memory(fs_transport *, fs_memory memory, fs_region **, fs_error *error)
{
    registrations++;
    registered = memory;
    if (memory.dma_buf < 0)
        return 0;
    REQUIRE(lseek(memory.dma_buf, 0, SEEK_END) == (off_t)memory.bytes);
    return refuses_dma_buf ? fs_error_set(error, "Refused.") : 0;
}

static void dma_buf()
{
    const fs_gpudirect support = fs_gpudirect_query(&bed.cuda, 0, &bed.error);
    if (!support.has_dma_buf) {
        printf("This test needs dma-buf. %s\n", bed.error.text);
        exit(SKIPPED);
    }
    printf("needs_flush %d, peers_need_flush %d\n", support.needs_flush, support.peers_need_flush);
    fs_transport transport = {};
    fs_region *region;
    transport.register_memory = note_memory;
    char *piece = bed.heap + PIECE_BYTES;
    const auto register_piece = [&] {
        return fs_gpudirect_register(&transport, fs_gpudirect_export(&bed.cuda, support, piece, PIECE_BYTES),
                                     &region, &bed.error);
    };
    REQUIRE(register_piece() == 0);
    REQUIRE(registrations == 1 && registered.on_gpu && registered.address == piece);
    REQUIRE(registered.dma_buf >= 0 && fcntl(registered.dma_buf, F_GETFD) == -1);

    refuses_dma_buf = true;
    if (register_piece() == 0)
        REQUIRE(registrations == 3 && registered.dma_buf == -1); /* by nvidia-peermem */
    else
        REQUIRE(registrations == 2 && strcmp(bed.error.text, "Refused.") == 0);
}

static constexpr struct {
    const char *name;
    void (*run)();
} checks[] = {{"sizes", [] { sizes(64); }},
              {"every_size", [] { sizes(1); }},
              {"whole_words", whole_words},
              {"order", order},
              {"blockers", blockers},
              {"capture", capture},
              {"speed", speed},
              {"closing", closing},
              {"failure", failure},
              {"exit", work_through_exit},
              {"dma_buf", dma_buf}};

/* Returns the other process in the first, and 0 in the other or if there is only one. */
static pid_t start_sharers()
{
    arrivals = (std::atomic<int> *)mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(arrivals != MAP_FAILED);
    const pid_t other = bed.sharers == 2 ? fork() : 0;
    REQUIRE(other >= 0);
    return other;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (const auto &check : checks) {
        if (argc < 2 || strcmp(argv[1], check.name) != 0)
            continue;
        bed.sharers = argc > 2 && strcmp(argv[2], "pair") == 0 ? 2 : 1;
        const pid_t other = start_sharers();
        /* Registered before the driver's own handler, so it runs after that. */
        if (strcmp(check.name, "exit") == 0)
            REQUIRE(atexit(after_the_driver) == 0);
        open_bed();
        check.run();
        int status = 0;
        REQUIRE(cudaDeviceSynchronize() == 0 && (!other || waitpid(other, &status, 0) == other) &&
                status == 0);
        return 0;
    }
    fprintf(stderr, "usage: %s CHECK [pair]\n", argv[0]);
    return 2;
}
