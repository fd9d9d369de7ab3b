/* Verbs transports in one process, on Soft-RoCE, with a spy between each and its provider. The spy fails the
 * test where a real NIC would overflow a queue, which Soft-RoCE lets pass. */
#ifndef FS_TEST_UNIT_VERBS_FIXTURE_H
#define FS_TEST_UNIT_VERBS_FIXTURE_H

#include "test/common/runner.h"
#include "transports/verbs/verbs.h"

enum { FIXTURE_BYTES = FS_RECEIVES * FS_MESSAGE_BYTES };

typedef struct side {
    fs_transport *transport;
    unsigned char *memory;
    fs_region *region;
    bool reposts;               /* each buffer that it gets back */
    int done, received, broken; /* events so far */
    const char *why;            /* of the last break */
} side;

/* An endpoint, and what it needs to reach the accepter's memory. */
typedef struct route {
    side *from, *to;
    fs_endpoint *endpoint, *accepted;
    fs_key *key;
} route;

typedef struct spy_counts {
    int posts, requests, signalled, inlined, reads;
    int deepest_link, deepest_device;
} spy_counts;

extern spy_counts spied;
extern fs_error error;

static inline fs_transfer message_at(const void *message, size_t bytes, fs_region *region)
{
    return (fs_transfer){(void *)message, region, .bytes = bytes};
}

fs_transport_options fixture_options(const char *hcas);
side *fixture_open(const char *hcas, size_t bytes);
route fixture_join(side *from, side *to);
fs_key *fixture_key(route way, fs_region *region);
/* Between the same offset of the two sides' memory. */
fs_transfer fixture_transfer(route way, size_t offset, size_t bytes);
void fixture_post_receives(side *to, int buffers);
/* Runs all sides, asleep when they allow it, until the count reaches its goal. */
void fixture_await(const int *count, int goal);
/* A teardown. */
int fixture_close(void);

#endif
