/* Arranges a group's sends and receives into chains, and gives each chain its workers. */
#include "host/coll/group_plan.h"
#include "device/kernels.h"
#include "host/core/disagreement.h"

#include <stdlib.h>

static bool is_self(const fs_grouped_transfer *call)
{
    return call->near_rank == call->own_near_rank;
}

/* A team's chains to this PE itself come first. Then come all its sends, so that they go to different blocks.
 */
static int compare_chains(const fs_grouped_transfer *a, const fs_grouped_transfer *b)
{
    return a->team != b->team         ? a->team - b->team
           : is_self(a) != is_self(b) ? is_self(b) - is_self(a)
           : a->kind != b->kind       ? (int)a->kind - (int)b->kind
                                      : a->pe - b->pe;
}

static int by_chain(const void *a, const void *b)
{
    const fs_grouped_transfer *left = a, *right = b;
    const int order = compare_chains(left, right);
    return order ? order : left->order - right->order;
}

/* The sends of a chain to this PE itself are followed by the receives. */
static int pair_up(fs_transfer_call *transfers, const fs_grouped_transfer *calls, int sends, int receives,
                   fs_error *error)
{
    if (sends != receives)
        return fs_error_set(
            error,
            "This PE makes %d sends to itself on team %d and %d receives from itself, which would wait for "
            "ever. Put each send in one group with its receive.",
            sends, calls->team, receives);
    for (int i = 0; i < sends; i++) {
        const fs_transfer_call *received = &calls[sends + i].transfer;
        if (transfers[i].bytes != received->bytes)
            return fs_error_set(error, FS_SIZES_DIFFER, calls->pe, transfers[i].bytes, calls->pe,
                                received->bytes);
        transfers[i].dest = received->dest;
    }
    return 0;
}

static int length_of_chain(const fs_grouped_transfer *first, const fs_grouped_transfer *end)
{
    const fs_grouped_transfer *next = first;
    while (next < end && compare_chains(first, next) == 0)
        next++;
    return (int)(next - first);
}

static int make_chains(fs_group_plan *plan, const fs_grouped_transfer *calls, int count, unsigned most_blocks,
                       fs_error *error)
{
    for (const fs_grouped_transfer *call = calls, *end = calls + count; call < end;) {
        const int length = length_of_chain(call, end);
        const fs_grouped_transfer *next = call + length;
        const int receives = is_self(call) && next < end && next->team == call->team && is_self(next)
                                 ? length_of_chain(next, end)
                                 : 0;
        /* Half of the blocks can send while the others receive. */
        const size_t stripes = call->near_rank < 0 ? 1
                                                   : fs_min((most_blocks + 1) / 2,
                                                            FS_CHANNEL_PAIRS / (size_t)call->near_members);
        fs_transfer_call *transfers = plan->transfers + plan->transfer_count;
        plan->chains[plan->chain_count++] =
            (fs_chain){.team = (uint16_t)call->team,
                       .pe = call->pe,
                       .first = (uint16_t)plan->transfer_count,
                       .count = (uint16_t)length,
                       .local_index = call->local_index,
                       .near_rank = (uint8_t)call->near_rank,
                       .own_near_rank = (uint8_t)call->own_near_rank,
                       .near_members = (uint8_t)call->near_members,
                       .kind = (uint8_t)(is_self(call) ? FS_SELF_COPY : call->kind),
                       .mail_pairs = call->wide_area < 0 || call->near_rank < 0
                                         ? 0
                                         : (uint16_t)fs_min(FS_MAIL_PAIRS / (size_t)call->near_members,
                                                            FS_MOST_MAIL_BYTES / 8),
                       .wide_area = (int8_t)call->wide_area,
                       .most_stripes = (uint8_t)stripes,
                       .is_first_of_team = call == calls || call[-1].team != call->team};
        for (int i = 0; i < length; i++)
            transfers[i] = call[i].transfer;
        const bool only_receives = call->kind == FS_NEAR_RECEIVE;
        if (is_self(call) &&
            pair_up(transfers, call, only_receives ? 0 : length, only_receives ? length : receives, error))
            return -1;
        plan->transfer_count += length, call = next + receives;
    }
    return 0;
}

/* Its blocks wait for each other's peers, so they must all be within the limit. */
static void plan_mail(fs_group_plan *plan, unsigned most_blocks)
{
    size_t longest = 1;
    if (plan->transfer_count > plan->chain_count ||
        (size_t)plan->chain_count > fs_min(most_blocks, FS_LISTED_CHAINS))
        return;
    for (int i = 0; i < plan->chain_count; i++) {
        if (!fs_is_mail(&plan->chains[i], plan->transfers[i].bytes))
            return;
        longest = plan->transfers[i].bytes > longest ? plan->transfers[i].bytes : longest;
    }
    plan->blocks = (unsigned)plan->chain_count;
    plan->mail_threads = (unsigned)fs_min((longest + 255) / 256 * 32, FS_BLOCK_THREADS);
}

int fs_group_plan_make(fs_group_plan *plan, fs_grouped_transfer *calls, int count, unsigned most_blocks,
                       fs_error *error)
{
    enum { WORKERS_A_BLOCK = FS_MOST_CHAINS / FS_MOST_BLOCKS };
    size_t bytes = 0;
    qsort(calls, (size_t)count, sizeof *calls, by_chain);
    plan->chain_count = plan->transfer_count = plan->workers = plan->areas = 0;
    if (make_chains(plan, calls, count, most_blocks, error))
        return -1;
    if (plan->chain_count > FS_MOST_CHAINS)
        return fs_error_set(error,
                            "A group sends to or receives from %d peers, counting each way. Split it into "
                            "groups of at most %d.",
                            plan->chain_count, FS_MOST_CHAINS);
    const size_t share =
        most_blocks * (size_t)WORKERS_A_BLOCK / (size_t)(plan->chain_count + !plan->chain_count);
    for (fs_chain *chain = plan->chains; chain < plan->chains + plan->chain_count; chain++) {
        int stripes = 1;
        for (const fs_transfer_call *t = plan->transfers + chain->first;
             t < plan->transfers + chain->first + chain->count; t++) {
            if (fs_transfer_stripes(chain, t->bytes) > stripes)
                stripes = fs_transfer_stripes(chain, t->bytes);
            bytes += t->bytes;
        }
        chain->workers = (uint16_t)fs_min((size_t)stripes, share + !share);
        chain->first_worker = (uint16_t)plan->workers, chain->first_area = (uint16_t)plan->areas;
        plan->workers += chain->workers, plan->areas += chain->kind == FS_NEAR_RECEIVE ? chain->workers : 0;
    }
    plan->blocks =
        (unsigned)fs_min(fs_min((size_t)plan->workers, most_blocks), 1 + bytes / FS_TRANSFER_STRIPE_BYTES);
    plan->mail_threads = 0;
    plan_mail(plan, most_blocks);
    return 0;
}
