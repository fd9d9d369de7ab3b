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
       AT(ll_epoch, 20), AT(calls_ended, 24))
LAYOUT(fs_rank_map, 16, AT(size, 0), AT(rank, 4), AT(start, 8), AT(step, 12))
LAYOUT(fs_signature, 32, AT(what, 0), AT(count, 8), AT(dest, 16), AT(source, 24))
LAYOUT(fs_hierarchy, 40, AT(nodes, 0), AT(widest, 4), AT(node, 8), AT(position, 12), AT(ranks, 16),
       AT(positions, 24), AT(starts, 32))
LAYOUT(fs_port, 40, AT(slots, 0), AT(gpu_slots, 8), AT(address, 16), AT(counters, 24), AT(id, 32))
LAYOUT(fs_call_record, 48, AT(signature, 0), AT(posted, 32))
LAYOUT(fs_far_team, 184, AT(hierarchy, 0), AT(port, 40), AT(record, 80), AT(tree_limits, 88),
       AT(rail_tree_limit, 152), AT(double_tree_limit, 160), AT(stripe_shift, 168),
       AT(most_stripes_shift, 170), AT(ll_tree_limit, 172), AT(offsets, 176))
LAYOUT(fs_channel_pair, 48, AT(grant, 0), AT(filled, 16), AT(freed, 20), AT(granted, 24), AT(accepted, 28),
       AT(ends, 32))
LAYOUT(fs_team, 278528, AT(head, 0), AT(rank_map, 32), AT(sent, 48), AT(received, 56), AT(far, 64),
       AT(calls_begun, 248), AT(members, 252), AT(pes, 4348), AT(ran, 20732), AT(signature, 20864),
       AT(waiting, 20896), AT(root_source, 20904), AT(finished_kernels, 20912), AT(blocks_done, 20920),
       AT(admission, 20924), AT(block_epochs, 20992), AT(arrived, 21248), AT(pairs, 29440),
       AT(packets, 58624), AT(schedule, 189696), AT(spans, 190336), AT(buffer_lists, 223104),
       AT(grid_totals, 239744), AT(grid_partials, 240768), AT(grid_epoch, 245504), AT(scratch, 245632),
       AT(grid_result, 278400))
LAYOUT(fs_neighbours, 4104, AT(count, 0), AT(local_rank, 4), AT(pes, 8))
LAYOUT(fs_workspace, 26877952, AT(reporter, 0), AT(recorded, 4), AT(pool_locks, 68), AT(neighbours, 84),
       AT(staging_spare, 4188), AT(buffers_revoked, 4196), AT(tickets, 4224), AT(ticket_limit, 4352),
       AT(answer_waiters, 4356), AT(settled_tickets, 4360), AT(stripe_ports, 4480), AT(port_ends, 5120),
       AT(first_wide_area, 139264), AT(pools, 2760704), AT(other_wide_areas, 21635072))
LAYOUT(fs_wide_area, 2621440, AT(pairs, 0), AT(mailboxes, 2097152))
LAYOUT(fs_allocation_table, 1572872, AT(version, 0), AT(starts, 4), AT(ends, 524296))
LAYOUT(fs_fault, 112, AT(kind, 0), AT(pe, 4), AT(block, 8), AT(thread, 12), AT(value, 16), AT(host_call, 32),
       AT(call, 40))
LAYOUT(fs_wait_record, 128, AT(where, 0), AT(address, 112), AT(first, 120), AT(tick, 124))
LAYOUT(fs_status, 4288, AT(abort, 0), AT(report_all, 2), AT(tick, 4), AT(heap_size, 8), AT(fault, 16),
       AT(signatures, 128), AT(wait_records, 192))
LAYOUT(fs_collective, 88, AT(kind, 0), AT(team, 4), AT(dest, 8), AT(source, 16), AT(count, 24), AT(type, 32),
       AT(op, 36), AT(root, 40), AT(dest_stride, 48), AT(source_stride, 56), AT(row_bytes, 64),
       AT(dest_counts, 72), AT(source_counts, 80))
LAYOUT(fs_fifo, 2752768, AT(slots, 0), AT(inline_data, 524288), AT(freed, 2637824), AT(ports, 2637952))

/* The last of each list of codes, which moves if one is put in before it. */
VALUE(FS_ALGORITHMS, 10);
VALUE(FS_COLLECTIVE_KINDS, 11);
VALUE(FS_FAULT_EXIT, 31);
VALUE(FS_FAR_SLOT, 8);
VALUE(FS_ATOMIC_ADD_REAL, 7);
