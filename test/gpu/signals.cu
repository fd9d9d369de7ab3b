/* gpu_signals HOW: a signal ends the job while a kernel waits on each PE. The kernel must have left before
 * its process dies, or the GPU's other MPS clients can get faults.
 *
 * A kernel that follows the waiting one in the stream writes to pinned memory, which a child process shares.
 * The child outlives the PE and prints what it finds there, for the script that runs this. */
#include "kernel.h"

#include <csignal>
#include <shmem.h>
#include <sys/mman.h>
#include <unistd.h>

enum { EXIT_STATUS = 7, PAGE = 1 << 16 };

struct Marks {
    volatile int waits, has_left;
};

static __global__ void wait_for_ever(uint64_t *flag, Marks *marks)
{
    marks->waits = 1;
    __threadfence_system();
    nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 1);
}

static __global__ void follow(Marks *marks)
{
    marks->has_left = 1;
    __threadfence_system();
}

/* Before CUDA starts, which a child must not inherit. The pipe closes when the PE has gone. */
static void start_observer(const Marks *marks)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0) {
        close(ends[0]);
        return;
    }
    sigset_t all;
    char byte;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    close(ends[1]);
    if (read(ends[0], &byte, 1) == 0 && marks->waits)
        dprintf(STDOUT_FILENO,
                marks->has_left ? "the kernel left first\n" : "FAILED: the PE died with a live kernel\n");
    _exit(0);
}

static volatile sig_atomic_t is_told;

static void note_signal(int)
{
    is_told = 1;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const std::string how = argv[1];
    CHECK(how == "term" || how == "int" || how == "ignored" || how == "handled");
    auto *marks =
        static_cast<Marks *>(mmap(nullptr, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    CHECK(marks != MAP_FAILED);
    start_observer(marks);
    if (how == "ignored" || how == "handled")
        signal(SIGTERM, how == "ignored" ? SIG_IGN : note_signal);

    select_gpu();
    nvshmem_init();
    join_job();
    const Symmetric<uint64_t> flag(1);
    Marks *on_gpu = nullptr;
    CUDA(cudaHostRegister(marks, PAGE, cudaHostRegisterMapped));
    CUDA(cudaHostGetDevicePointer(&on_gpu, marks, 0));
    preload(wait_for_ever), preload(follow);
    wait_for_ever<<<1, 32, 0, job.streams[0]>>>(flag, on_gpu);
    follow<<<1, 1, 0, job.streams[0]>>>(on_gpu);
    while (!marks->waits)
        usleep(1000);
    printf("expect: the kernel left first\n");
    fflush(stdout);

    /* On host memory, since the GPU is busy. */
    static int ready, sum;
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &sum, &ready, 1);
    if (job.me == 0)
        kill(getppid(), how == "int" ? SIGINT : SIGTERM); /* the launcher passes it on */
    if (how == "handled") {
        while (!is_told)
            usleep(1000);
        exit(EXIT_STATUS);
    }
    (void)cudaStreamSynchronize(job.streams[0]);
    give_up("the program went on, as if its kernel had finished");
}
