/* Counts calls by their names, in a hash table that threads share without a lock, and prints the table. */
#include "host/api/dispatch.h"
#include "host/core/job.h"
#include "host/core/log.h"
#include "util/clock.h"
#include "util/hash.h"

#include <inttypes.h>
#include <stdlib.h>

enum { ROWS = 1024, PROBES = 32, NAME_BYTES = 72 };

typedef struct row {
    _Atomic uint64_t key; /* the name's hash; 0 while the row is free */
    _Atomic uint64_t calls, bytes, ns;
    char name[NAME_BYTES]; /* a copy, since a launch's name belongs to a library that may be closed */
} row;

struct fs_summary {
    row rows[ROWS + 1]; /* the last takes the calls that find no room */
    _Atomic uint64_t start_ns, waited_ns;
};

int fs_summary_open(fs_job *job, fs_error *error)
{
    return (job->summary = calloc(1, sizeof *job->summary)) ? 0 : fs_error_set(error, "Out of host memory.");
}

static row *row_of(fs_job *job, const char *name)
{
    const uint64_t key = fs_hash(name, strlen(name)) | 1;
    for (unsigned probe = 0; probe < PROBES; probe++) {
        row *r = &job->summary->rows[((key >> 32) + probe) % ROWS];
        uint64_t found = r->key;
        if (found == 0 && atomic_compare_exchange_strong(&r->key, &found, key))
            snprintf(r->name, sizeof r->name, "%s", name);
        if (found == 0 || found == key)
            return r;
    }
    return &job->summary->rows[ROWS];
}

void fs_summary_count(fs_job *job, const fs_call_info *info, uint64_t start_ns)
{
    const uint64_t ns = fs_clock_ns() - start_ns;
    row *r = row_of(job, info->by.name);
    if (!job->summary->start_ns) /* the first call counted is init */
        job->summary->start_ns = start_ns;
    r->bytes += info->bytes;
    r->ns += ns;
    r->calls++;
    if (info->kind >= FS_CALL_WAIT && info->by.stream == FS_NO_STREAM)
        job->summary->waited_ns += ns;
}

static int slowest_first(const void *a, const void *b)
{
    const uint64_t first = (*(const row *const *)a)->ns, second = (*(const row *const *)b)->ns;
    return (first < second) - (first > second);
}

static double seconds(uint64_t ns)
{
    return (double)ns / 1e9;
}

void fs_summary_print(fs_job *job)
{
    row *used[ROWS + 1];
    size_t count = 0;
    uint64_t calls = 0, bytes = 0;
    const uint64_t start_ns = job->summary ? job->summary->start_ns : 0;
    if (!start_ns)
        return;
    for (row *r = job->summary->rows; r <= &job->summary->rows[ROWS]; r++)
        if (r->calls)
            used[count++] = r, calls += r->calls, bytes += r->bytes;
    qsort((void *)used, count, sizeof(row *), slowest_first);
    fs_log(job, FS_LOG_RESULT, "summary",
           "calls %" PRIu64 ", bytes %" PRIu64 ", waited %.6f s of %.6f s. Calls in kernels are not "
           "counted.",
           calls, bytes, seconds(job->summary->waited_ns), seconds(fs_clock_ns() - start_ns));
    for (size_t i = 0; i < count; i++) {
        row *r = used[i];
        fs_log(job, FS_LOG_RESULT, "summary", "%s: calls %" PRIu64 ", bytes %" PRIu64 ", time %.6f s",
               r->key ? r->name : "other calls", r->calls, r->bytes, seconds(r->ns));
    }
}

/* For a program that does not finalize. A forked child is no PE. */
__attribute__((destructor)) static void print_at_exit(void)
{
    fs_job *job = &fs_default_job;
    if (fs_job_is_running(job))
        fs_summary_print(job);
}
