/* Counts calls by their names, in a hash table that threads share without a lock, and prints the table. */
#include "host/api/summary.h"

#include "host/core/failure.h"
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

static struct {
    row rows[ROWS + 1]; /* the last takes the calls that find no room */
    _Atomic uint64_t start_ns, waited_ns;
} summary;

static row *row_of(const char *name)
{
    const uint64_t key = fs_hash(name, strlen(name)) | 1;
    for (unsigned probe = 0; probe < PROBES; probe++) {
        row *r = &summary.rows[((key >> 32) + probe) % ROWS];
        uint64_t found = r->key;
        if (found == 0 && atomic_compare_exchange_strong(&r->key, &found, key))
            snprintf(r->name, sizeof r->name, "%s", name);
        if (found == 0 || found == key)
            return r;
    }
    return &summary.rows[ROWS];
}

void fs_summary_count(const fs_call_info *info, uint64_t start_ns)
{
    const uint64_t ns = fs_clock_ns() - start_ns;
    row *r = row_of(info->by.name);
    if (!summary.start_ns) /* the first call counted is init */
        summary.start_ns = start_ns;
    r->bytes += info->bytes;
    r->ns += ns;
    r->calls++;
    if (info->kind >= FS_CALL_WAIT && info->by.stream == FS_NO_STREAM)
        summary.waited_ns += ns;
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

void fs_summary_print(void)
{
    row *used[ROWS + 1];
    size_t count = 0;
    uint64_t calls = 0, bytes = 0;
    const uint64_t start_ns = atomic_exchange(&summary.start_ns, 0);
    if (!start_ns)
        return;
    for (row *r = summary.rows; r <= &summary.rows[ROWS]; r++)
        if (r->calls)
            used[count++] = r, calls += r->calls, bytes += r->bytes;
    qsort((void *)used, count, sizeof(row *), slowest_first);
    fs_log_result("summary",
                  "calls %" PRIu64 ", bytes %" PRIu64 ", waited %.6f s of %.6f s. Calls in kernels are not "
                  "counted.",
                  calls, bytes, seconds(atomic_exchange(&summary.waited_ns, 0)),
                  seconds(fs_clock_ns() - start_ns));
    for (size_t i = 0; i < count; i++) {
        row *r = used[i];
        fs_log_result("summary", "%s: calls %" PRIu64 ", bytes %" PRIu64 ", time %.6f s",
                      r->key ? r->name : "other calls", atomic_exchange(&r->calls, 0),
                      atomic_exchange(&r->bytes, 0), seconds(atomic_exchange(&r->ns, 0)));
    }
}

/* For a program that does not finalize. A forked child is no PE. */
__attribute__((destructor)) static void print_at_exit(void)
{
    if (fs_in_job())
        fs_summary_print();
}
