/* Pins the layouts that compiled kernels depend on. A change here is a new device ABI: raise FS_ABI_VERSION,
 * and tell users in CHANGELOG.md to compile again. */
#include "device/requests.h"

#include <stddef.h>

#define VALUE(expression, value) \
    _Static_assert((expression) == (value), "the device ABI has changed: " #expression)

/* A struct's size, and the offset of each field. The function is only a scope for the name `pinned`. */
#define LAYOUT(type, bytes, ...)                         \
    __attribute__((unused)) static void pin_##type(void) \
    {                                                    \
        typedef type pinned;                             \
        VALUE(sizeof(type), bytes);                      \
        (void)(size_t[]){__VA_ARGS__};                   \
    }
#define AT(field, bytes)                       \
    sizeof(struct {                            \
        VALUE(offsetof(pinned, field), bytes); \
        char unused;                           \
    })

VALUE(FS_ABI_VERSION, 2);

LAYOUT(fs_device_state, 128, AT(heap, 0), AT(heap_size, 8), AT(stride, 16), AT(workspace, 24), AT(teams, 32),
       AT(status, 40), AT(fifo, 48), AT(allocation_table, 56), AT(off_limits, 64), AT(pe, 96), AT(n_pes, 100),
       AT(row_first, 104), AT(row_count, 108), AT(max_teams, 112), AT(algorithm, 116), AT(networked, 120),
       AT(scattered, 121), AT(lacks_atomics, 122))
LAYOUT(fs_team_head, 32, AT(size, 0), AT(rank, 4), AT(start, 8), AT(step, 12), AT(sync_epoch, 16),
       AT(ll_epoch, 20), AT(calls_ended, 24), AT(lane_pairs, 28), AT(is_multi_node, 30))
LAYOUT(fs_rank_map, 16, AT(size, 0), AT(rank, 4), AT(start, 8), AT(step, 12))
LAYOUT(fs_signature, 32, AT(what, 0), AT(count, 8), AT(dest, 16), AT(source, 24))
LAYOUT(fs_channel, 2688, AT(epoch, 0), AT(calls_begun, 4), AT(calls_ended, 8), AT(has_pool, 16),
       AT(arrived, 24), AT(spare, 640))
LAYOUT(fs_team, 282624, AT(head, 0), AT(rank_map, 32), AT(chore, 48), AT(ran, 96), AT(members, 152),
       AT(pes, 4248), AT(signature, 20736), AT(waiting, 20768), AT(root_source, 20776),
       AT(calls_begun, 20784), AT(finished_blocks, 20792), AT(arrived, 20864), AT(sent, 29056),
       AT(received, 45440), AT(packets, 61824), AT(channels, 192896))
LAYOUT(fs_neighbours, 4104, AT(count, 0), AT(local_rank, 4), AT(pes, 8))
LAYOUT(fs_workspace, 25174016, AT(reporter, 0), AT(recorded, 4), AT(pool_lock, 68), AT(neighbours, 196),
       AT(staging_spare, 4300), AT(tickets, 4352), AT(ticket_limit, 4480), AT(answer_waiters, 4484),
       AT(settled_tickets, 4488), AT(pool, 4608))
LAYOUT(fs_allocation_table, 1572872, AT(version, 0), AT(starts, 4), AT(ends, 524296))
LAYOUT(fs_fault, 112, AT(kind, 0), AT(pe, 4), AT(block, 8), AT(thread, 12), AT(value, 16), AT(host_call, 32),
       AT(call, 40))
LAYOUT(fs_wait_record, 128, AT(where, 0), AT(address, 112), AT(first, 120), AT(tick, 124))
LAYOUT(fs_status, 4288, AT(abort, 0), AT(report_all, 2), AT(tick, 4), AT(heap_size, 8), AT(fault, 16),
       AT(signatures, 128), AT(wait_records, 192))
LAYOUT(fs_collective, 88, AT(kind, 0), AT(team, 4), AT(dest, 8), AT(source, 16), AT(count, 24), AT(type, 32),
       AT(op, 36), AT(root, 40), AT(dest_stride, 48), AT(source_stride, 56), AT(row_bytes, 64),
       AT(dest_counts, 72), AT(source_counts, 80))
LAYOUT(fs_chore, 48, AT(dest, 0), AT(source, 8), AT(count, 16), AT(dest_step, 24), AT(source_step, 32),
       AT(unit, 40), AT(kind, 44), AT(last, 46))
LAYOUT(fs_desk, 256, AT(turn, 0), AT(chore, 16), AT(request, 64), AT(anywhere, 152))
LAYOUT(fs_fifo, 2900096, AT(slots, 0), AT(inline_data, 524288), AT(freed, 2637824), AT(desks, 2637952))

/* The last of each list of codes, which moves if one is put in before it. */
VALUE(FS_ALGORITHMS, 7);
VALUE(FS_COLLECTIVE_KINDS, 8);
VALUE(FS_FAULT_EXIT, 16);
VALUE(FS_FAR_COLLECTIVE, 10);
VALUE(FS_CHORE_FAIL, 4);
VALUE(FS_ATOMIC_ADD_REAL, 7);
