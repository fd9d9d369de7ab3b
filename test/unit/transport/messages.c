/* What a transport promises of messages, events and sleep. */
#include "test/unit/transport/conformance.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>

static void send_from(const route *way, size_t offset, size_t bytes)
{
    unsigned char *message = way->from->heap + offset;
    fs_region *region = way->from->transport->any_memory && bytes % 2 ? NULL : way->from->heap_region;
    CHECK_OK(way->from->transport->post(way->endpoint, FS_POST_SEND, message_at(message, bytes, region),
                                        message, &error),
             error);
}

TEST(messages_of_every_size_arrive_whole)
{
    side *a = open_side(), *b = open_side();
    route way;
    join(&way, a, b);
    int sent = 0;
    for (size_t power = 2; power <= FS_MESSAGE_BYTES; power *= 2)
        for (size_t bytes = power - 1; bytes <= power + 1 && bytes <= FS_MESSAGE_BYTES; bytes++, sent++) {
            post_receive(b, b->buffers);
            fill(a->heap, bytes, (uint32_t)sent);
            send_from(&way, 0, bytes);
            turn_until(&a->done, sent + 1);
            memset(a->heap, 0, bytes); /* it was said to be free */
            turn_until(&b->received, sent + 1);
            CHECK(a->done.at[sent].token == a->heap);
            CHECK(b->received.at[sent].token == b->buffers);
            CHECK_EQ(b->received.at[sent].bytes, bytes);
            CHECK(is_filled(b->buffers, bytes, (uint32_t)sent));
        }
    turn_for(5);
    CHECK_EQ(a->done.count, sent);
    CHECK_EQ(a->broken.count + b->broken.count + a->received.count + b->done.count, 0);
}

/* Message `index` of sender `who` begins with those two numbers. Short ones follow long ones closely. */
enum { STREAM = 120 };
static size_t stream_bytes(uint32_t who, uint32_t index)
{
    uint64_t seed = who * STREAM + index;
    return 8 + (index % 12 == 0 ? FS_MESSAGE_BYTES - 8 : next_random(&seed) % (index % 3 ? 200 : 30000));
}

static void send_stream(const route *way, uint32_t who)
{
    size_t offset = 0;
    for (uint32_t index = 0; index < STREAM; index++) {
        const size_t bytes = stream_bytes(who, index);
        CHECK(offset + bytes <= HEAP_BYTES);
        memcpy(way->from->heap + offset, (uint32_t[]){who, index}, 8);
        fill(way->from->heap + offset + 8, bytes - 8, who + index);
        send_from(way, offset, bytes);
        offset += bytes;
    }
}

static void receive_streams(side *self, int senders)
{
    uint32_t expected[2] = {0, 0}, head[2];
    for (int i = 0; i < senders * STREAM; i++) {
        turn_until(&self->received, i + 1);
        const fs_event *event = &self->received.at[i];
        memcpy(head, event->token, sizeof head);
        CHECK_RANGE(head[0], 0, 1);
        CHECK_EQ(head[1], expected[head[0] % 2]++);
        CHECK_EQ(event->bytes, stream_bytes(head[0], head[1]));
        CHECK(is_filled((char *)event->token + 8, event->bytes - 8, head[0] + head[1]));
        post_receive(self, event->token);
    }
}

TEST(each_links_messages_come_in_order)
{
    side *a = open_side(), *b = open_side(), *c = open_side();
    route from_a, from_b;
    join(&from_a, a, c);
    join(&from_b, b, c);
    post_receives(c, FS_RECEIVES);
    send_stream(&from_a, 0);
    send_stream(&from_b, 1);
    receive_streams(c, 2);
    turn_until(&a->done, STREAM);
    turn_until(&b->done, STREAM);
}

TEST(messages_wait_for_a_buffer)
{
    side *a = open_side(), *b = open_side();
    route way;
    join(&way, a, b);
    send_stream(&way, 0);
    turn_for(50);
    CHECK_EQ(b->received.count + a->broken.count, 0);
    post_receives(b, 1);
    receive_streams(b, 1);
    turn_until(&a->done, STREAM);
}

TEST(two_sides_may_connect_to_each_other_and_take_one_event_at_a_time)
{
    side *a = open_side(), *b = open_side();
    route there, back;
    a->most = b->most = 1;
    join(&there, a, b);
    join(&back, b, a);
    post_receives(a, 4);
    post_receives(b, 4);
    send_stream(&there, 0);
    send_stream(&back, 1);
    receive_streams(a, 1);
    receive_streams(b, 1);
    turn_until(&a->done, STREAM);
    turn_until(&b->done, STREAM);
}

TEST(a_side_may_connect_to_itself)
{
    side *a = open_side();
    route way;
    join(&way, a, a);
    post_receives(a, 4);
    send_stream(&way, 0);
    receive_streams(a, 1);
    turn_until(&a->done, STREAM);
}

TEST(progress_for_no_events_posts_and_loses_none)
{
    side *a = open_side(), *b = open_side();
    route way;
    join(&way, a, b);
    post_receives(b, 1);
    a->most = 0;
    send_from(&way, 0, 8);
    turn_until(&b->received, 1);
    a->most = 1;
    turn_until(&a->done, 1);
}

static bool is_readable(const side *self, int milliseconds)
{
    return poll(&(struct pollfd){.fd = self->transport->fd, .events = POLLIN}, 1, milliseconds) == 1;
}

TEST(an_idle_side_sleeps_and_a_message_wakes_it)
{
    side *a = open_side(), *b = open_side();
    route way;
    join(&way, a, b);
    post_receives(b, 4);
    for (int round = 0; round < 4; round++) {
        int tries = 0;
        while (!b->transport->arm(b->transport) || is_readable(b, 5)) {
            CHECK(++tries < 1000);
            turn();
        }
        send_from(&way, 0, round % 2 ? FS_MESSAGE_BYTES : 8);
        /* From here on, b runs only when it may not sleep. The first round sets the endpoint up that way too.
         */
        bool sleeps = true;
        for (tries = 0; b->received.count == round; tries++) {
            CHECK(tries < 20000);
            b->is_paused = sleeps && !is_readable(b, 1);
            turn();
            if (!b->is_paused)
                sleeps = b->transport->arm(b->transport);
        }
        turn_until(&a->done, round + 1);
    }
}

TEST(a_side_with_an_event_to_give_does_not_sleep)
{
    side *a = open_side(), *b = open_side();
    route way;
    join(&way, a, b);
    post_receives(b, 2);
    send_from(&way, 0, 8);
    turn_until(&b->received, 1);
    b->most = 0;
    send_from(&way, 0, 8);
    turn_until(&a->done, 2);
    turn_for(20);
    CHECK(!b->transport->arm(b->transport) || is_readable(b, 1000));
    b->most = 1;
    turn_until(&b->received, 2);
}

static void *send_and_wait(void *argument)
{
    const route *way = argument;
    send_from(way, 0, 100000);
    turn_until(&way->from->done, way->from->done.count + 1);
    return NULL;
}

TEST(threads_may_take_turns)
{
    side *a = open_side(), *b = open_side();
    route way;
    join(&way, a, b);
    post_receives(b, 4);
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, send_and_wait, &way), 0);
        CHECK_EQ(pthread_join(thread, NULL), 0);
        send_and_wait(&way);
    }
    turn_until(&b->received, 4);
}
