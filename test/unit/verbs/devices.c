/* What is particular to verbs, on the devices of scripts/softroce-run. With `rails`, the tests that change
 * that guest's network instead, which they put back. */
#include "test/common/open_descriptors.h"
#include "test/unit/verbs/fixture.h"
#include "util/clock.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096 };

static const char *device_of(const fs_endpoint *endpoint)
{
    return endpoint->port->device->handle->name;
}

static void send_to(route way, int messages)
{
    for (int i = 0; i < messages; i++)
        CHECK_OK(way.from->transport->post(way.endpoint, FS_POST_SEND,
                                           message_at(way.from->memory, 8, way.from->region), NULL, &error),
                 error);
}

static void write_to(route way, fs_transfer transfer)
{
    CHECK_OK(way.from->transport->post(way.endpoint, FS_POST_WRITE, transfer, NULL, &error), error);
}

static void flush(route way)
{
    CHECK_OK(way.from->transport->post(way.endpoint, FS_POST_FLUSH, (fs_transfer){0}, NULL, &error), error);
}

TEST(a_transfer_of_several_pieces_gives_one_event)
{
    enum { BYTES = 2 * FS_VERBS_CHUNK_BYTES + 8 };
    side *a = fixture_open("rxe0", BYTES + PAGE), *b = fixture_open("rxe1", BYTES + PAGE);
    const route way = fixture_join(a, b);
    uint64_t seed = 1;
    for (size_t i = 0; i < BYTES; i += 8)
        memcpy(a->memory + 3 + i, &(uint64_t){next_random(&seed)}, 8);
    write_to(way, fixture_transfer(way, 3, BYTES));
    flush(way);
    fixture_await(&a->done, 2);
    CHECK_EQ(memcmp(a->memory, b->memory, BYTES + PAGE), 0);
    memset(a->memory, 0, BYTES + PAGE);
    CHECK_OK(a->transport->post(way.endpoint, FS_POST_READ, fixture_transfer(way, 3, BYTES), NULL, &error),
             error);
    fixture_await(&a->done, 3);
    CHECK_EQ(memcmp(a->memory, b->memory, BYTES + PAGE), 0);
    CHECK_EQ(spied.requests, 7);
}

TEST(small_writes_go_inline_in_batches_with_few_signals)
{
    enum { WRITES = 2048 };
    side *a = fixture_open("rxe0", WRITES), *b = fixture_open("rxe1", WRITES);
    const route way = fixture_join(a, b);
    for (size_t i = 0; i < WRITES; i++) {
        a->memory[i] = (unsigned char)(i % 251 + 1);
        write_to(way, fixture_transfer(way, i, 1));
    }
    CHECK_EQ(spied.posts, 0);
    fixture_await(&a->done, WRITES);
    CHECK_BYTES(a->memory, b->memory, WRITES);
    CHECK_EQ(spied.inlined, WRITES);
    CHECK_EQ(spied.deepest_link, FS_VERBS_DEPTH);
    CHECK_RANGE(spied.posts, 1, WRITES / 16);
    CHECK_RANGE(spied.signalled, 1, WRITES / 16);
    CHECK(!way.endpoint->requests.items);
    flush(way);
    fixture_await(&a->done, WRITES + 1);
}

/* Together the endpoints ask for more than the completion queue holds, and wait for a buffer that never
 * comes. */
TEST(stalled_links_neither_overfill_the_queues_nor_stop_another)
{
    enum { LINKS = FS_VERBS_COMPLETIONS / FS_VERBS_DEPTH + 2 };
    side *a = fixture_open("rxe0", PAGE), *b = fixture_open("rxe1", PAGE);
    route ways[LINKS + 1];
    for (int i = 0; i <= LINKS; i++) {
        ways[i] = fixture_join(a, b);
        /* The longest pause between tries, which spares the emulated CPU. */
        CHECK_OK(fs_verbs_of(b->transport)
                     ->ibv.modify_qp(ways[i].accepted->qp, &(struct ibv_qp_attr){.min_rnr_timer = 0},
                                     IBV_QP_MIN_RNR_TIMER),
                 error);
    }
    for (int i = 0; i < LINKS; i++)
        send_to(ways[i], FS_VERBS_DEPTH + 1);
    CHECK_EQ(a->transport->progress(a->transport, NULL, 0, &error), 0);
    CHECK_RANGE(spied.deepest_device, FS_VERBS_COMPLETIONS / 4, FS_VERBS_COMPLETIONS);
    for (size_t i = 0; i < 10; i++)
        write_to(ways[LINKS], fixture_transfer(ways[LINKS], i, 1));
    fixture_await(&a->done, 10);
    CHECK_EQ(a->broken, 0);
}

TEST(a_stalled_message_holds_back_no_earlier_event)
{
    side *a = fixture_open("rxe0", PAGE), *b = fixture_open("rxe1", FS_MESSAGE_BYTES);
    const route way = fixture_join(a, b);
    fixture_post_receives(b, 1);
    send_to(way, 1);
    write_to(way, fixture_transfer(way, 64, 8));
    send_to(way, 1);
    fixture_await(&a->done, 2);
    fixture_await(&b->received, 1);
    CHECK_EQ(a->done, 2);
    fixture_post_receives(b, 1);
    fixture_await(&a->done, 3);
}

/* The first device is idle, and would keep every buffer that it was given. */
TEST(a_device_that_accepts_late_still_gets_buffers)
{
    side *a = fixture_open("rxe0", PAGE), *b = fixture_open("rxe0,rxe1", FIXTURE_BYTES);
    fixture_post_receives(b, FS_RECEIVES);
    b->reposts = true;
    const route first = fixture_join(a, b);
    CHECK(b->transport->rebind(b->transport, &(fs_locality){.index = 1, .count = 2}));
    const route second = fixture_join(a, b);
    CHECK(strcmp(device_of(first.accepted), device_of(second.accepted)) != 0);
    send_to(second, 100);
    fixture_await(&b->received, 100);
    send_to(first, 100);
    fixture_await(&b->received, 200);
}

TEST(a_device_opens_when_needed_and_close_frees_all)
{
    const int descriptors = count_descriptors();
    side *a = fixture_open("rxe0,rxe1", PAGE);
    const fs_verbs *verbs = fs_verbs_of(a->transport);
    const int first = verbs->ports[verbs->order[0]].device->index, second = 1 - first;
    CHECK(a->region->mrs[first]);
    CHECK(!verbs->devices[second].context);
    CHECK(!(a->transport->rebind(a->transport, &(fs_locality){.index = 0, .count = 2})));
    CHECK(a->transport->rebind(a->transport, &(fs_locality){.index = 1, .count = 2}));
    CHECK(!a->region->mrs[first]);
    CHECK_CONTAINS(a->transport->device, verbs->devices[second].handle->name);
    const route self = fixture_join(a, a);
    write_to(self, fixture_transfer(self, 0, PAGE));
    fixture_await(&a->done, 1);
    CHECK(a->region->mrs[second]);
    fixture_close();
    CHECK_EQ(count_descriptors(), descriptors);
}

/* Host pages stand in for the GPU's: the device refuses the descriptor, and takes the address. */
static fs_region *register_as_gpu(side *owner, size_t offset)
{
    const fs_memory memory = {owner->memory + offset, PAGE, true, memfd_create("no dma-buf", 0)};
    fs_region *region;
    CHECK_OK(owner->transport->register_memory(owner->transport, memory, &region, &error), error);
    CHECK_EQ(close(memory.dma_buf), 0);
    return region;
}

TEST(gpu_memory_is_never_inlined_and_gets_a_flush_of_its_own)
{
    side *a = fixture_open("rxe0", PAGE), *b = fixture_open("rxe1", PAGE);
    const route way = fixture_join(a, b);
    fs_transfer on_gpu = fixture_transfer(way, PAGE, 8);
    on_gpu.region = register_as_gpu(a, PAGE);
    on_gpu.key = fixture_key(way, register_as_gpu(b, PAGE));
    flush(way);
    write_to(way, on_gpu);
    write_to(way, fixture_transfer(way, 0, 8));
    flush(way);
    fixture_await(&a->done, 4);
    CHECK_EQ(spied.inlined, 1);
    CHECK_EQ(spied.reads, 2);
    flush(way);
    fixture_await(&a->done, 5);
    CHECK_EQ(spied.reads, 2);

    CHECK_EQ(mprotect(a->memory + FIXTURE_BYTES - PAGE, PAGE, PROT_NONE), 0);
    const fs_memory unreachable = {a->memory + FIXTURE_BYTES - PAGE, PAGE, true, -1};
    CHECK_EQ(a->transport->register_memory(a->transport, unreachable, &on_gpu.region, &error), -1);
    CHECK_CONTAINS(error.text, "4096 bytes of GPU memory on rxe0");
    CHECK_CONTAINS(error.text, "load nvidia-peermem");
}

TEST(a_refused_write_breaks_its_link_once_and_no_other)
{
    side *a = fixture_open("rxe0", PAGE), *b = fixture_open("rxe1", PAGE);
    const route bad = fixture_join(a, b), good = fixture_join(a, b);
    write_to(bad, fixture_transfer(bad, PAGE, 8));
    for (int i = 0; i < 2 * FS_VERBS_DEPTH; i++)
        write_to(bad, fixture_transfer(bad, 0, 8));
    fixture_await(&a->broken, 1);
    CHECK_TEXT(a->why, "remote access error, between rxe0:1 and 198.18.0.2");
    flush(bad);
    write_to(good, fixture_transfer(good, 0, 8));
    fixture_await(&a->done, 1);
    CHECK_EQ(a->done, 1);
    CHECK_EQ(a->broken, 1);
}

TEST(the_gid_is_chosen_and_wrong_settings_list_what_exists)
{
    fs_transport_options options = fixture_options("mlx5_9");
    fs_transport *transport;
    CHECK_TEXT(fixture_open("rxe1:1", PAGE)->transport->device, "rxe1:1, GID 1");
    CHECK_EQ(fs_verbs_open(&transport, &options, &error), -1);
    CHECK_CONTAINS(error.text, "rxe0:1 is active");
    CHECK_CONTAINS(error.text, "rxe1:1 is active");
    CHECK_CONTAINS(error.text, "mlx5_9");
    options = fixture_options("rxe0");
    options.gid_index = 9;
    CHECK_EQ(fs_verbs_open(&transport, &options, &error), -1);
    CHECK_CONTAINS(error.text, "rxe0:1 has no GID 9");
    CHECK_CONTAINS(error.text, "GID 1 is RoCE v2 198.18.0.1");
    options.gid_index = 0;
    CHECK_OK(fs_verbs_open(&transport, &options, &error), error);
    CHECK_TEXT(transport->device, "rxe0:1, GID 0");
    transport->close(transport);
}

static int leave_root(void)
{
    return setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){1 << 20, RLIM_INFINITY}) || seteuid(65534);
}

static int return_to_root(void)
{
    return fixture_close() || seteuid(0) ||
           setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
}

TEST_WITH(a_failed_registration_gives_the_size_and_the_limit, NULL, leave_root, return_to_root)
{
    side *a = fixture_open("rxe0", PAGE);
    const fs_memory memory = {a->memory, 2 << 20, false, -1};
    fs_region *region;
    CHECK_EQ(a->transport->register_memory(a->transport, memory, &region, &error), -1);
    CHECK_CONTAINS(error.text, "register 2097152 bytes on rxe0");
    CHECK_CONTAINS(error.text, "memlock limit is 1048576 bytes");
}

static int shell(char *script)
{
    pid_t child;
    int status = -1;
    if (posix_spawnp(&child, "sh", NULL, NULL, (char *[]){"sh", "-ec", script, NULL}, environ) == 0)
        waitpid(child, &status, 0);
    return status;
}

static int add_cable(void)
{
    return shell("ip link add rail2 type veth peer name rail3; for i in 2 3; do "
                 "echo 1 >/proc/sys/net/ipv4/conf/rail$i/accept_local; "
                 "ip address add 198.18.1.$i/24 dev rail$i; ip link set rail$i up mtu $((i * 2500 - 3500)); "
                 "done; for i in 2 3; do rdma link add rxe$i type rxe netdev rail$i; done");
}

static int remove_cable(void)
{
    return fixture_close() || shell("rdma link delete rxe2; rdma link delete rxe3; ip link delete rail2");
}

TEST_WITH(each_peer_is_reached_by_the_port_cabled_to_it, "rails", add_cable, remove_cable)
{
    side *a = fixture_open("rxe0,rxe2", PAGE), *b = fixture_open("rxe1", PAGE),
         *c = fixture_open("rxe3", PAGE);
    const route to_b = fixture_join(a, b), to_c = fixture_join(a, c), from_c = fixture_join(c, a);
    CHECK_TEXT(device_of(to_b.endpoint), "rxe0");
    CHECK_TEXT(device_of(to_c.endpoint), "rxe2");
    CHECK_TEXT(device_of(from_c.accepted), "rxe2");
    CHECK(to_c.endpoint->port->address.mtu != to_c.endpoint->peer.mtu);
    memset(c->memory, 7, PAGE);
    write_to(from_c, fixture_transfer(from_c, 0, PAGE));
    fixture_await(&c->done, 1);
    write_to(to_b, fixture_transfer(to_b, 0, PAGE));
    fixture_await(&a->done, 1);
    CHECK_BYTES(b->memory, c->memory, PAGE);
}

static int end_loss(void)
{
    return fixture_close() || shell("for i in 0 1; do tc qdisc delete dev rail$i root; done");
}

TEST_WITH(a_link_outlasts_the_loss_of_one_packet_in_twenty, "rails", NULL, end_loss)
{
    enum { ROUNDS = 64, BYTES = 4 * PAGE, START = 4 * FS_MESSAGE_BYTES, END = START + ROUNDS * BYTES };
    side *a = fixture_open("rxe0", END), *b = fixture_open("rxe1", END);
    const route way = fixture_join(a, b);
    CHECK_EQ(shell("for i in 0 1; do tc qdisc add dev rail$i root netem loss 5%; done"), 0);
    fixture_post_receives(b, 4);
    for (int i = 0; i < ROUNDS; i++) {
        const size_t offset = START + (size_t)i * BYTES;
        memset(a->memory + offset, i + 1, BYTES);
        write_to(way, fixture_transfer(way, offset, BYTES));
        send_to(way, i % 16 == 0);
    }
    flush(way);
    fixture_await(&a->done, ROUNDS + 4 + 1);
    fixture_await(&b->received, 4);
    CHECK_EQ(memcmp(a->memory, b->memory, END), 0);
    CHECK_EQ(shell("tc -s qdisc show dev rail0 | grep -q 'dropped [1-9]'"), 0);
}

static int raise_rail(void)
{
    return fixture_close() || shell("ip link set rail1 up");
}

TEST_WITH(a_dead_link_wakes_its_sleeper_within_ten_seconds, "rails", NULL, raise_rail)
{
    const fs_transport_options options = fixture_options("rxe1");
    fs_transport *transport;
    side *a = fixture_open("rxe0", PAGE), *b = fixture_open("rxe1", PAGE);
    const route way = fixture_join(a, b);
    CHECK_EQ(shell("ip link set rail1 down"), 0);
    const uint64_t start = fs_clock_ns();
    write_to(way, fixture_transfer(way, 0, 8));
    fixture_await(&a->broken, 1);
    const unsigned milliseconds = (unsigned)((fs_clock_ns() - start) / 1000000);
    printf("reported after %u ms\n", milliseconds);
    CHECK_RANGE(milliseconds, 0, 10000);
    CHECK_EQ(a->done, 0);
    CHECK_TEXT(a->why, "transport retry counter exceeded, between rxe0:1 and 198.18.0.2");
    CHECK_EQ(fs_verbs_open(&transport, &options, &error), -1);
    CHECK_CONTAINS(error.text, "rxe1:1 is not active");
}

int main(int argc, char **argv)
{
    if (access("/sys/class/infiniband/rxe1", F_OK) || access("/sys/class/net/rail1", F_OK))
        skip("run this under scripts/softroce-run");
    return run_tests((test_options){.group = argc > 1 ? argv[1] : NULL, .teardown = fixture_close});
}
