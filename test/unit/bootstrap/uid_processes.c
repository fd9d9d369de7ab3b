/* Unique-id jobs whose maker and ranks are processes. The argument names the promise to check. */
#include "test/unit/bootstrap/checks.h"

#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MANY = 40, FEW_DESCRIPTORS = 24, BIG = 4 << 20 };

static unsigned char id[FS_UID_BYTES];
static const char *interface = "lo";
static int size = 3;
static fs_error error;

typedef void process_body(int rank);

static pid_t start_process(process_body *body, int rank)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child)
        return child;
    alarm(50); /* outlives no failed test */
    body(rank);
    _exit(0);
}

static void finish_process(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static int id_pipe[2];
static process_body *maker_body;
static struct rlimit maker_limit;

static void make_and_share(int rank)
{
    CHECK(!maker_limit.rlim_max || !setrlimit(RLIMIT_NOFILE, &maker_limit));
    CHECK_OK(fs_bootstrap_make_uid(id, interface, &error), error);
    CHECK(write(id_pipe[1], id, sizeof id) == sizeof id);
    maker_body(rank);
}

static pid_t start_maker(process_body *body, int rank)
{
    CHECK(!pipe(id_pipe));
    maker_body = body;
    pid_t maker = start_process(make_and_share, rank);
    close(id_pipe[1]);
    CHECK(read(id_pipe[0], id, sizeof id) == sizeof id);
    close(id_pipe[0]);
    return maker;
}

static void stay_out_of_the_job(int rank)
{
    (void)rank;
    pause();
}

static void stop_maker(pid_t maker)
{
    CHECK(!kill(maker, SIGKILL) && waitpid(maker, NULL, 0) == maker);
}

static void run_ranks(process_body *body, int count)
{
    pid_t ranks[MANY];
    for (int rank = 0; rank < count; rank++)
        ranks[rank] = start_process(body, rank);
    for (int rank = 0; rank < count; rank++)
        finish_process(ranks[rank]);
}

static fs_bootstrap *join(int rank)
{
    fs_bootstrap *job;
    CHECK_OK(join_uid(&job, id, rank, size, NULL, &error), error);
    return job;
}

static void exchange_a_little(int rank)
{
    check_exchange(join(rank), 100);
}

/* Exits with no delay at all. */
static void exchange_and_vanish(int rank)
{
    fs_bootstrap *job = join(rank);
    char *buffer = calloc((size_t)size + 1, BIG);
    CHECK(buffer);
    CHECK_OK(job->exchange(job, buffer, buffer + BIG, BIG, &error), error);
    _exit(0);
}

static void maker_may_exit_first(void)
{
    for (int round = 0; round < 5; round++) {
        pid_t maker = start_maker(exchange_and_vanish, size - 1);
        run_ranks(exchange_and_vanish, size - 1);
        finish_process(maker);
    }
}

static void dead_maker_is_named(void)
{
    size = 1;
    pid_t maker = start_maker(stay_out_of_the_job, 0);
    fs_bootstrap *job = join(0);
    stop_maker(maker);
    static char mine[BIG], all[BIG]; /* long enough to meet a broken pipe */
    CHECK_ERROR(job->exchange(job, mine, all, BIG, &error), error,
                "Lost the process that made the unique id");
    fs_bootstrap_close(job);
    CHECK_ERROR(join_uid(&job, id, 0, 1, NULL, &error), error, "Nothing serves the unique id");
}

static void unused_id_does_not_block_exit(void)
{
    CHECK_OK(fs_bootstrap_make_uid(id, interface, &error), error);
}

static void run_many_ranks(process_body *body, rlim_t hard_limit)
{
    size = MANY;
    maker_limit = (struct rlimit){FEW_DESCRIPTORS, hard_limit};
    pid_t maker = start_maker(stay_out_of_the_job, 0);
    run_ranks(body, size);
    stop_maker(maker);
}

static void outgrows_the_soft_descriptor_limit(void)
{
    run_many_ranks(exchange_a_little, 256);
}

static void expect_the_limit_error(int rank)
{
    fs_bootstrap *job;
    CHECK_ERROR(join_uid(&job, id, rank, size, NULL, &error), error, "raise its limit (ulimit -n)");
}

static void names_the_hard_descriptor_limit(void)
{
    run_many_ranks(expect_the_limit_error, FEW_DESCRIPTORS);
}

static void works_with_only_loopback(void)
{
    if (unshare(CLONE_NEWNET) && unshare(CLONE_NEWUSER | CLONE_NEWNET))
        exit(SKIPPED);
    interface = "";
    CHECK_ERROR(fs_bootstrap_make_uid(id, interface, &error), error, "no network interface that is up");
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request))
        exit(SKIPPED);
    close(fd);
    pid_t maker = start_maker(exchange_a_little, size - 1);
    run_ranks(exchange_a_little, size - 1);
    finish_process(maker);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } tests[] = {{"maker_may_exit_first", maker_may_exit_first},
                 {"dead_maker_is_named", dead_maker_is_named},
                 {"unused_id_does_not_block_exit", unused_id_does_not_block_exit},
                 {"outgrows_the_soft_descriptor_limit", outgrows_the_soft_descriptor_limit},
                 {"names_the_hard_descriptor_limit", names_the_hard_descriptor_limit},
                 {"works_with_only_loopback", works_with_only_loopback}};
    signal(SIGPIPE, SIG_DFL);
    for (size_t i = 0; argc == 2 && i < sizeof tests / sizeof *tests; i++)
        if (!strcmp(argv[1], tests[i].name)) {
            tests[i].run();
            return 0;
        }
    return 2;
}
