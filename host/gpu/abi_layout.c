/* Pins the layouts that compiled kernels depend on. A change here is a new device ABI: raise FS_ABI_VERSION,
 * and tell users in CHANGELOG.md to compile again. */
#include "device/requests.h"

#include <stddef.h>

#define VALUE(expression, value) \
    _Static_assert((expression) == (value), "the device ABI has changed: " #expression)
#define SIZE(type, bytes) VALUE(sizeof(type), bytes)
#define OFFSET(type, field, bytes) VALUE(offsetof(type, field), bytes)

VALUE(FS_ABI_VERSION, 2);

SIZE(fs_device_state, 128);
OFFSET(fs_device_state, heap, 0);
OFFSET(fs_device_state, heap_size, 8);
OFFSET(fs_device_state, stride, 16);
OFFSET(fs_device_state, workspace, 24);
OFFSET(fs_device_state, teams, 32);
OFFSET(fs_device_state, status, 40);
OFFSET(fs_device_state, fifo, 48);
OFFSET(fs_device_state, allocation_table, 56);
OFFSET(fs_device_state, off_limits, 64);
OFFSET(fs_device_state, pe, 96);
OFFSET(fs_device_state, n_pes, 100);
OFFSET(fs_device_state, row_first, 104);
OFFSET(fs_device_state, row_count, 108);
OFFSET(fs_device_state, max_teams, 112);
OFFSET(fs_device_state, algorithm, 116);
OFFSET(fs_device_state, networked, 120);
OFFSET(fs_device_state, scattered, 121);
OFFSET(fs_device_state, lacks_atomics, 122);

SIZE(fs_team_head, 32);
OFFSET(fs_team_head, size, 0);
OFFSET(fs_team_head, rank, 4);
OFFSET(fs_team_head, start, 8);
OFFSET(fs_team_head, step, 12);
OFFSET(fs_team_head, sync_epoch, 16);
OFFSET(fs_team_head, ll_epoch, 20);
OFFSET(fs_team_head, calls_ended, 24);
OFFSET(fs_team_head, lane_pairs, 28);
OFFSET(fs_team_head, is_multi_node, 30);

SIZE(fs_rank_map, 16);
OFFSET(fs_rank_map, size, 0);
OFFSET(fs_rank_map, rank, 4);
OFFSET(fs_rank_map, start, 8);
OFFSET(fs_rank_map, step, 12);

SIZE(fs_signature, 32);
OFFSET(fs_signature, what, 0);
OFFSET(fs_signature, count, 8);
OFFSET(fs_signature, dest, 16);
OFFSET(fs_signature, source, 24);

SIZE(fs_channel, 2688);
OFFSET(fs_channel, epoch, 0);
OFFSET(fs_channel, calls_begun, 4);
OFFSET(fs_channel, calls_ended, 8);
OFFSET(fs_channel, has_pool, 16);
OFFSET(fs_channel, arrived, 24);
OFFSET(fs_channel, spare, 640);

SIZE(fs_team, 282624);
OFFSET(fs_team, head, 0);
OFFSET(fs_team, rank_map, 32);
OFFSET(fs_team, chore, 48);
OFFSET(fs_team, ran, 96);
OFFSET(fs_team, members, 152);
OFFSET(fs_team, pes, 4248);
OFFSET(fs_team, signature, 20736);
OFFSET(fs_team, waiting, 20768);
OFFSET(fs_team, root_source, 20776);
OFFSET(fs_team, calls_begun, 20784);
OFFSET(fs_team, finished_blocks, 20792);
OFFSET(fs_team, arrived, 20864);
OFFSET(fs_team, sent, 29056);
OFFSET(fs_team, received, 45440);
OFFSET(fs_team, packets, 61824);
OFFSET(fs_team, channels, 192896);

SIZE(fs_neighbours, 4104);
OFFSET(fs_neighbours, count, 0);
OFFSET(fs_neighbours, local_rank, 4);
OFFSET(fs_neighbours, pes, 8);

SIZE(fs_workspace, 25174016);
OFFSET(fs_workspace, reporter, 0);
OFFSET(fs_workspace, recorded, 4);
OFFSET(fs_workspace, pool_lock, 68);
OFFSET(fs_workspace, neighbours, 196);
OFFSET(fs_workspace, staging_spare, 4300);
OFFSET(fs_workspace, tickets, 4352);
OFFSET(fs_workspace, ticket_limit, 4480);
OFFSET(fs_workspace, answer_waiters, 4484);
OFFSET(fs_workspace, settled_tickets, 4488);
OFFSET(fs_workspace, pool, 4608);

SIZE(fs_allocation_table, 1572872);
OFFSET(fs_allocation_table, version, 0);
OFFSET(fs_allocation_table, starts, 4);
OFFSET(fs_allocation_table, ends, 524296);

SIZE(fs_fault, 112);
OFFSET(fs_fault, kind, 0);
OFFSET(fs_fault, pe, 4);
OFFSET(fs_fault, block, 8);
OFFSET(fs_fault, thread, 12);
OFFSET(fs_fault, value, 16);
OFFSET(fs_fault, host_call, 32);
OFFSET(fs_fault, call, 40);

SIZE(fs_wait_record, 128);
OFFSET(fs_wait_record, where, 0);
OFFSET(fs_wait_record, address, 112);
OFFSET(fs_wait_record, first, 120);
OFFSET(fs_wait_record, tick, 124);

SIZE(fs_status, 4288);
OFFSET(fs_status, abort, 0);
OFFSET(fs_status, report_all, 2);
OFFSET(fs_status, tick, 4);
OFFSET(fs_status, heap_size, 8);
OFFSET(fs_status, fault, 16);
OFFSET(fs_status, signatures, 128);
OFFSET(fs_status, wait_records, 192);

SIZE(fs_collective, 88);
OFFSET(fs_collective, kind, 0);
OFFSET(fs_collective, team, 4);
OFFSET(fs_collective, dest, 8);
OFFSET(fs_collective, source, 16);
OFFSET(fs_collective, count, 24);
OFFSET(fs_collective, type, 32);
OFFSET(fs_collective, op, 36);
OFFSET(fs_collective, root, 40);
OFFSET(fs_collective, dest_stride, 48);
OFFSET(fs_collective, source_stride, 56);
OFFSET(fs_collective, row_bytes, 64);
OFFSET(fs_collective, dest_counts, 72);
OFFSET(fs_collective, source_counts, 80);

SIZE(fs_chore, 48);
OFFSET(fs_chore, dest, 0);
OFFSET(fs_chore, source, 8);
OFFSET(fs_chore, count, 16);
OFFSET(fs_chore, dest_step, 24);
OFFSET(fs_chore, source_step, 32);
OFFSET(fs_chore, unit, 40);
OFFSET(fs_chore, kind, 44);
OFFSET(fs_chore, last, 46);

SIZE(fs_desk, 256);
OFFSET(fs_desk, turn, 0);
OFFSET(fs_desk, chore, 16);
OFFSET(fs_desk, request, 64);
OFFSET(fs_desk, anywhere, 152);

SIZE(fs_fifo, 2900096);
OFFSET(fs_fifo, slots, 0);
OFFSET(fs_fifo, inline_data, 524288);
OFFSET(fs_fifo, freed, 2637824);
OFFSET(fs_fifo, desks, 2637952);

/* The last of each list of codes, which moves if one is put in before it. */
VALUE(FS_ALGORITHMS, 7);
VALUE(FS_COLLECTIVE_KINDS, 8);
VALUE(FS_FAULT_EXIT, 16);
VALUE(FS_FAR_COLLECTIVE, 10);
VALUE(FS_CHORE_FAIL, 4);
VALUE(FS_ATOMIC_ADD_REAL, 7);
