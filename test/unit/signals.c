/* A terminating signal sets the abort word and stops the program before it ends the process, and a program's
 * own handlers are left alone. A child process stands for the PE, and this one for its kernels. */
#include "host/watchdog/signals.h"
#include "test/common/runner.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OWN_STATUS = 7 };

static struct {
    uint16_t abort_word;
    atomic_int went_on, handled;
} * shared;

static int signal_number;
static void (*replaced)(int);

static void abort_kernels(void)
{
    __atomic_store_n(&shared->abort_word, 1, __ATOMIC_RELEASE);
    usleep(FS_KERNEL_GRACE_MS * 1000);
}

static int status_of(void (*pe)(void), int number)
{
    int status = 0;
    shared->abort_word = 0;
    shared->went_on = 0;
    shared->handled = 0;
    signal_number = number;
    const pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(number, SIG_DFL); /* whatever the test has inherited */
        pe();
        _exit(OWN_STATUS);
    }
    CHECK_EQ(waitpid(child, &status, 0), child);
    return status;
}

/* As a thread does that synchronises with a waiting kernel. */
static void *go_on_once_kernels_leave(void *unused)
{
    while (!__atomic_load_n(&shared->abort_word, __ATOMIC_ACQUIRE))
        usleep(100);
    usleep(100);
    shared->went_on = 1;
    return unused;
}

static void take_no_care(void)
{
    pthread_t thread;
    fs_signals_open(abort_kernels);
    pthread_create(&thread, NULL, go_on_once_kernels_leave, NULL);
    raise(signal_number);
}

TEST(kernels_are_told_and_the_signal_still_ends_the_process)
{
    const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXCPU, FS_SIGNAL_BEFORE_KILL};
    for (size_t i = 0; i < COUNT(numbers); i++) {
        const int status = status_of(take_no_care, numbers[i]);
        CHECK(WIFSIGNALED(status) && WTERMSIG(status) == numbers[i]);
        CHECK(shared->abort_word && !shared->went_on);
    }
}

static void handle(int number)
{
    shared->handled++;
    if (replaced && replaced != SIG_IGN)
        replaced(number);
}

static void set_handler(void (*handler)(int))
{
    struct sigaction before;
    sigaction(signal_number, &(struct sigaction){.sa_handler = handler}, &before);
    replaced = before.sa_handler;
}

static void handle_first(void)
{
    set_handler(handle);
    fs_signals_open(abort_kernels);
    raise(signal_number);
    fs_signals_close();
    raise(signal_number);
}

static void handle_later_and_chain(void)
{
    fs_signals_open(abort_kernels);
    set_handler(handle);
    raise(signal_number);
    fs_signals_close();
    raise(signal_number);
}

static void ignore(void)
{
    set_handler(SIG_IGN);
    fs_signals_open(abort_kernels);
    raise(signal_number);
}

TEST(a_programs_own_action_stands)
{
    void (*const pes[])(void) = {handle_first, handle_later_and_chain, ignore};
    for (size_t i = 0; i < COUNT(pes); i++) {
        CHECK_EQ(status_of(pes[i], SIGTERM), W_EXITCODE(OWN_STATUS, 0));
        CHECK_EQ(shared->handled, pes[i] == ignore ? 0 : 2);
        CHECK(!shared->abort_word);
    }
}

static void finalize_first(void)
{
    fs_signals_open(abort_kernels);
    fs_signals_close();
    raise(signal_number);
}

static void lose_a_child(void)
{
    int status = 0;
    fs_signals_open(abort_kernels);
    if (fork() == 0)
        raise(signal_number);
    shared->handled = wait(&status) > 0 && WIFSIGNALED(status);
}

TEST(kernels_are_not_told_after_finalize_or_by_a_child)
{
    CHECK_EQ(status_of(finalize_first, SIGTERM), SIGTERM);
    CHECK(!shared->abort_word);
    CHECK_EQ(status_of(lose_a_child, SIGTERM), W_EXITCODE(OWN_STATUS, 0));
    CHECK(shared->handled && !shared->abort_word);
}

int main(void)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return shared == MAP_FAILED || run_tests((test_options){0});
}
