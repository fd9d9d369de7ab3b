/* What a transport promises of writes, reads, flushes and registered memory. */
#include "test/unit/transport/conformance.h"

#include <string.h>

static const size_t sizes[] = {1, 2, 3, 8, 63, 130, 1000, 4097, 9000, 70000, 300000, (1 << 20) + 1};
enum { SIZES = sizeof sizes / sizeof *sizes, MARGIN = 32, UNTOUCHED = 0xa5 };

static void flush_and_wait(const route *way, int operations)
{
    side *from = way->from;
    CHECK_OK(from->transport->post(way->endpoint, FS_POST_FLUSH, (fs_transfer){0}, from, &error), error);
    /* The caller looks at the far side as soon as the flush is done, so the other events may not hold that
     * up. */
    for (int seen = 0; seen == 0 || from->done.at[seen - 1].token != from; seen++)
        turn_until(&from->done, seen + 1);
    CHECK_RANGE(from->done.count, 1, operations + 1);
}

static void forget_events(side *self, int count)
{
    turn_until(&self->done, count);
    CHECK_EQ(self->done.count, count);
    self->done.count = 0;
}

static void check_only(const unsigned char *memory, size_t offset, size_t bytes, uint32_t seed)
{
    CHECK(is_filled(memory + offset, bytes, seed));
    for (size_t i = 1; i <= MARGIN; i++) {
        CHECK_EQ(memory[offset - i], UNTOUCHED);
        CHECK_EQ(memory[offset + bytes - 1 + i], UNTOUCHED);
    }
}

TEST(a_flushed_write_is_in_place_and_touches_nothing_else)
{
    side *a = open_side(), *b = open_side();
    need_transfers(a);
    route way;
    join(&way, a, b);
    for (uint32_t i = 0; i < SIZES; i++) {
        const size_t local = i % 5, remote = MARGIN + i % 7;
        memset(b->heap, UNTOUCHED, remote + sizes[i] + MARGIN);
        fill(a->heap + local, sizes[i], i);
        CHECK_OK(a->transport->post(way.endpoint, FS_POST_WRITE, transfer(&way, local, remote, sizes[i]),
                                    NULL, &error),
                 error);
        flush_and_wait(&way, 1);
        check_only(b->heap, remote, sizes[i], i);
        forget_events(a, 2);
    }
    CHECK_EQ(b->done.count + b->received.count + b->broken.count, 0);
}

TEST(a_done_write_has_let_go_of_its_source)
{
    side *a = open_side(), *b = open_side();
    need_transfers(a);
    route way;
    join(&way, a, b);
    for (uint32_t i = 0; i < SIZES; i++) {
        fill(a->heap, sizes[i], i);
        CHECK_OK(
            a->transport->post(way.endpoint, FS_POST_WRITE, transfer(&way, 0, 0, sizes[i]), NULL, &error),
            error);
        forget_events(a, 1);
        memset(a->heap, 0, sizes[i]);
        flush_and_wait(&way, 0);
        CHECK(is_filled(b->heap, sizes[i], i));
        forget_events(a, 1);
    }
}

TEST(a_done_read_is_in_place_and_touches_nothing_else)
{
    side *a = open_side(), *b = open_side();
    need_transfers(a);
    route way;
    join(&way, a, b);
    for (uint32_t i = 0; i < SIZES; i++) {
        const size_t local = MARGIN + i % 5, remote = HEAP_BYTES - sizes[i];
        memset(a->heap, UNTOUCHED, local + sizes[i] + MARGIN);
        fill(b->heap + remote, sizes[i], i);
        CHECK_OK(a->transport->post(way.endpoint, FS_POST_READ, transfer(&way, local, remote, sizes[i]), NULL,
                                    &error),
                 error);
        forget_events(a, 1);
        check_only(a->heap, local, sizes[i], i);
    }
}

TEST(a_flush_with_nothing_before_it_is_done)
{
    side *a = open_side(), *b = open_side();
    need_transfers(a);
    route way;
    join(&way, a, b);
    for (int i = 0; i < 3; i++) {
        flush_and_wait(&way, 0);
        forget_events(a, 1);
    }
}

TEST(no_operation_is_refused_and_each_gives_one_event)
{
    enum { OPERATIONS = 3000, HALF = HEAP_BYTES / 2, BYTES = 24 };
    side *a = open_side(), *b = open_side();
    need_transfers(a);
    route way;
    join(&way, a, b);
    unsigned char events_of[OPERATIONS] = {0};
    uint64_t seed = 1;
    size_t written = 0, read = 0;
    fill(a->heap, (size_t)OPERATIONS * BYTES, 1);
    fill(b->heap + HALF, (size_t)OPERATIONS * BYTES, 2);
    for (int i = 0; i < OPERATIONS; i++) {
        const uint64_t choice = next_random(&seed) % 100;
        if (choice == 0) {
            CHECK_OK(a->transport->post(way.endpoint, FS_POST_FLUSH, (fs_transfer){0}, &events_of[i], &error),
                     error);
        } else if (choice < 30) {
            CHECK_OK(a->transport->post(way.endpoint, FS_POST_READ,
                                        transfer(&way, HALF + read, HALF + read, BYTES), &events_of[i],
                                        &error),
                     error);
            read += BYTES;
        } else {
            CHECK_OK(a->transport->post(way.endpoint, FS_POST_WRITE, transfer(&way, written, written, BYTES),
                                        &events_of[i], &error),
                     error);
            written += BYTES;
        }
    }
    flush_and_wait(&way, OPERATIONS);
    CHECK(is_filled(b->heap, written, 1));
    turn_until(&a->done, OPERATIONS + 1);
    CHECK(is_filled(a->heap + HALF, read, 2));
    turn_for(5);
    CHECK_EQ(a->done.count, OPERATIONS + 1);
    for (int i = 0; i <= OPERATIONS; i++)
        if (a->done.at[i].token != a)
            CHECK_EQ(++*(unsigned char *)a->done.at[i].token, 1);
}

/* An ordered transport needs no flush for this. */
TEST(a_message_after_a_write_finds_it_in_place)
{
    side *a = open_side(), *b = open_side();
    need_transfers(a);
    route way;
    join(&way, a, b);
    for (uint32_t i = 0; i < SIZES; i++) {
        post_receives(b, 1);
        fill(a->heap, sizes[i], i);
        CHECK_OK(
            a->transport->post(way.endpoint, FS_POST_WRITE, transfer(&way, 0, 0, sizes[i]), NULL, &error),
            error);
        if (!a->transport->ordered)
            flush_and_wait(&way, 1);
        CHECK_OK(a->transport->post(way.endpoint, FS_POST_SEND, message_at(a->heap, 1, a->heap_region), NULL,
                                    &error),
                 error);
        turn_until(&b->received, (int)i + 1);
        CHECK(is_filled(b->heap, sizes[i], i));
        forget_events(a, a->transport->ordered ? 2 : 3);
    }
}

TEST(memory_that_is_registered_later_can_be_reached)
{
    static unsigned char spare[5000], later[100000], unregistered[sizeof later];
    side *a = open_side(), *b = open_side();
    need_transfers(a);
    route way;
    join(&way, a, b);
    flush_and_wait(&way, 0);
    forget_events(a, 1);

    fs_region *region;
    fs_blob packed;
    CHECK_OK(b->transport->register_memory(b->transport, (fs_memory){spare, sizeof spare, false, -1}, &region,
                                           &error),
             error);
    b->transport->deregister(b->transport, region);
    CHECK_OK(b->transport->register_memory(b->transport, (fs_memory){later, sizeof later, false, -1}, &region,
                                           &error),
             error);
    CHECK_OK(b->transport->pack_key(b->transport, region, way.accepted, &packed, &error), error);
    CHECK_OK(a->transport->unpack_key(a->transport, way.endpoint, &packed, &way.key, &error), error);
    way.heap = (uintptr_t)later;

    fs_transfer whole = transfer(&way, 0, 0, sizeof later);
    if (a->transport->any_memory) {
        whole.local = unregistered;
        whole.region = NULL;
    }
    fill(whole.local, sizeof later, 7);
    CHECK_OK(a->transport->post(way.endpoint, FS_POST_WRITE, whole, NULL, &error), error);
    flush_and_wait(&way, 1);
    CHECK(is_filled(later, sizeof later, 7));
    forget_events(a, 2);
    fill(later, sizeof later, 8);
    CHECK_OK(a->transport->post(way.endpoint, FS_POST_READ, whole, NULL, &error), error);
    forget_events(a, 1);
    CHECK(is_filled(whole.local, sizeof later, 8));
}

TEST(links_work_before_and_after_a_change_of_locality)
{
    side *a = open_side(), *b = open_side();
    need_transfers(a);
    route ways[2];
    join(&ways[0], a, b);
    if (a->transport->rebind)
        a->transport->rebind(a->transport, &(fs_locality){.index = 1, .count = 2, .gpu = "0000:3b:00.0"});
    join(&ways[1], a, b);
    for (uint32_t i = 0; i < 2; i++) {
        fill(a->heap, 5000, i);
        CHECK_OK(
            a->transport->post(ways[i].endpoint, FS_POST_WRITE, transfer(&ways[i], 0, 0, 5000), NULL, &error),
            error);
        flush_and_wait(&ways[i], 1);
        CHECK(is_filled(b->heap, 5000, i));
        forget_events(a, 2);
    }
}
