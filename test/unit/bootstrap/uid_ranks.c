/* Ranks as threads, and counts of what a listener may leave behind. */
#include "test/unit/bootstrap/uid_ranks.h"
#include "bootstrap/uid_listener.h"
#include "test/common/open_descriptors.h"
#include "util/clock.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

fs_deadline next_timeout;

test_id make_id(void)
{
    test_id id;
    fs_error error;
    CHECK_OK(fs_bootstrap_make_uid(id.bytes, "lo", &error), error);
    return id;
}

test_id make_id_at(const fs_address *address, int timeout_ms)
{
    fs_uid uid;
    fs_error error;
    CHECK_OK(fs_uid_listen(&uid, address, timeout_ms, &error), error);
    test_id id;
    fs_uid_encode(&uid, id.bytes);
    return id;
}

fs_address loopback_v4(void)
{
    return (fs_address){.v4 = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
}

static void *run_rank(void *argument)
{
    test_rank *self = argument;
    fs_bootstrap *job;
    self->result = join_uid(&job, self->id.bytes, self->rank, self->size, &self->timeouts, &self->error);
    if (self->result)
        return NULL;
    CHECK(!strcmp(job->name, "uid") && job->rank == self->rank && job->size == self->size);
    if (self->body)
        self->result = self->body(job, &self->error);
    fs_bootstrap_close(job);
    return NULL;
}

test_rank *start_rank(test_id id, int rank, int size, rank_body *body)
{
    test_rank *self = malloc(sizeof *self);
    CHECK(self);
    *self = (test_rank){.id = id, .rank = rank, .size = size, .body = body, .timeouts = next_timeout};
    CHECK(!pthread_create(&self->thread, NULL, run_rank, self));
    return self;
}

void finish_rank(test_rank *rank, const char *words)
{
    CHECK(!pthread_join(rank->thread, NULL));
    if (words)
        CHECK_ERROR(rank->result, rank->error, words);
    else
        CHECK_OK(rank->result, rank->error);
    free(rank);
}

int exchange_patterns(fs_bootstrap *job, fs_error *error)
{
    (void)error;
    check_exchanges(job);
    return 0;
}

void run_job(test_id id, int size, rank_body *body)
{
    test_rank *ranks[128];
    CHECK(size <= 128);
    for (int rank = 0; rank < size; rank++)
        ranks[rank] = start_rank(id, size - 1 - rank, size, body);
    for (int rank = 0; rank < size; rank++)
        finish_rank(ranks[rank], NULL);
}

int connect_to_id(test_id id)
{
    fs_uid uid;
    fs_error error;
    CHECK_OK(fs_uid_decode(id.bytes, &uid, &error), error);
    int fd = socket(uid.address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0 && !connect(fd, &uid.address.any, fs_address_bytes(&uid.address)));
    return fd;
}

static int count_listeners(void)
{
    glob_t found;
    CHECK(!glob("/proc/self/task/*/comm", 0, NULL, &found));
    int count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char name[32];
        FILE *file = fopen(found.gl_pathv[i], "re");
        if (!file)
            continue;
        count += fgets(name, sizeof name, file) && !strcmp(name, "farside-uid\n");
        fclose(file);
    }
    globfree(&found);
    return count;
}

void expect_listeners(int count)
{
    for (uint64_t deadline = fs_clock_after_ms(10000); count_listeners() != count; usleep(1000))
        CHECK(fs_clock_ns() < deadline);
}

static int descriptors_before;

int note_descriptors(void)
{
    descriptors_before = count_descriptors();
    return 0;
}

int check_nothing_is_left(void)
{
    expect_listeners(0);
    CHECK(count_descriptors() == descriptors_before);
    return 0;
}
