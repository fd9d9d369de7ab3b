/* Chooses how a collective with equal shares is launched. */
#include "host/coll/launch_plan.h"
#include "device/coll/select.h"

#include <math.h>

enum {
    BYTES_A_BLOCK = 4 << 10, /* the least work that is worth another block */
    MOST_SLOT_BYTES = 64 << 10,
    LEAST_MOVE_BYTES = 16 << 20, /* a member; there many small blocks gain what two more launches cost */
    MOST_MOVE_BLOCKS = 1 << 15,
    MOVE_BLOCK_BYTES = 32 << 10,
    PIECE_BYTES = 8 << 10 /* what a warp copies at once */
};

static unsigned blocks_for(size_t items, size_t per_block, size_t most)
{
    const unsigned blocks = (unsigned)fs_min(items / per_block + (items % per_block != 0), most);
    return blocks > 0 ? blocks : 1;
}

fs_pool_choice fs_launch_pools(bool takes_first, int first, size_t bytes)
{
    enum { BYTES_A_TRY = 8 << 10 }; /* what one block would move in the time of a try */
    return (fs_pool_choice){first, takes_first ? 1 : FS_POOLS,
                            (uint32_t)fs_min(1 + bytes / BYTES_A_TRY, UINT32_MAX)};
}

static bool offers_zero_copy(const fs_launch_context *context, fs_collective r)
{
    const fs_local_team whole = fs_local_team_of_all(context->rank_map);
    const fs_plan p = fs_plan_of(r);
    return context->forced != FS_BUFFERED && context->forced != FS_ONE_SHOT &&
           !fs_defers_result(r, whole.head.rank) &&
           (!fs_plan_exposes_dest(&whole, p) ||
            fs_range_holds(context->heap, p.dest, fs_extent(&whole, p.bytes, p.dest_pitch))) &&
           (!fs_plan_exposes_source(&whole, p) ||
            fs_range_holds(context->heap, p.source, fs_extent(&whole, p.bytes, p.source_pitch)));
}

static fs_kernel ll_kernel(fs_collective r)
{
    const bool sums = fs_reduces(r.kind) && (r.op == FS_SUM || r.op == FS_AVERAGE);
#define IF_SUM(name, element)        \
    if (sums && r.type == (element)) \
        return FS_KERNEL_ll_##name;
    FS_COMMON_SUMS(IF_SUM)
    return fs_reduces(r.kind) ? FS_KERNEL_ll_reduce : FS_KERNEL_ll_move;
}

static fs_kernel ll_tree_kernel(fs_collective r)
{
    return ll_kernel(r) + (FS_KERNEL_ll_tree_move - FS_KERNEL_ll_move);
}

int fs_wide_area_of(int team, bool world_spans_nodes)
{
    if (team < FS_BUILT_IN_TEAMS)
        return team == (world_spans_nodes ? FS_TEAM_NODE : FS_TEAM_WORLD) ? 0 : -1;
    return team - FS_BUILT_IN_TEAMS + 1 < FS_WIDE_AREAS ? team - FS_BUILT_IN_TEAMS + 1 : -1;
}

static bool is_wide(const fs_launch_context *context, const fs_grid_call *c)
{
    return c->is_anywhere && context->wide_area >= 0 && context->head.size <= FS_MESH_PES;
}

static uint32_t ll_buffer_pairs(const fs_launch_context *context, const fs_grid_call *c)
{
    return is_wide(context, c) ? FS_WIDE_PAIRS / 2 / context->blocks / 8 * 8 : FS_LL_PAIRS;
}

static uint32_t ll_round_bytes(const fs_launch_context *context, const fs_grid_call *c)
{
    return ll_buffer_pairs(context, c) / (uint32_t)context->head.size / FS_LL_TILE * FS_LL_TILE * 8;
}

/* The time of LL in one shot or in two, of which the second is infinite if the call cannot take two. */
static double ll_us(const fs_launch_context *context, const fs_grid_call *c, size_t bytes, unsigned shots)
{
    const int members = context->head.size;
    if (shots == 2 && !(is_wide(context, c) && fs_is_sliced(c->request.kind) && members > 2))
        return INFINITY;
    /* With a root, one of two shots has a single sender or receiver, and takes half the time. */
    const double weight = shots == 2 && c->request.kind != FS_REDUCE ? 1.5 : shots;
    return weight * fs_cost_wide_ll(&context->links, members, shots == 2 ? bytes / (size_t)members : bytes,
                                    is_wide(context, c) ? context->blocks : 1, ll_round_bytes(context, c));
}

/* A block has a thread for each pair (8 bytes of data) that it sends in a round, if it can. */
static fs_launch_plan plan_ll(const fs_launch_context *context, fs_grid_call *c, size_t bytes)
{
    const size_t members = (size_t)context->head.size, most = is_wide(context, c) ? context->blocks : 1;
    const uint32_t buffer_pairs = ll_buffer_pairs(context, c), round_bytes = ll_round_bytes(context, c);
    const bool two_shots =
        ll_us(context, c, bytes, 2) + 2 * context->links.step_us < ll_us(context, c, bytes, 1);
    const size_t grain = (two_shots ? members : 1) * FS_LL_TILE * 8, grains = (bytes + grain - 1) / grain;
    const unsigned wanted = blocks_for(grains * members * FS_LL_TILE,
                                       members > 4 ? FS_BLOCK_THREADS : FS_BLOCK_THREADS / 2, most);
    const size_t each = (grains + wanted - 1) / wanted, pairs = fs_min(each * FS_LL_TILE, buffer_pairs);
    c->ll = (fs_ll_layout){each * grain, is_wide(context, c) ? context->wide_area : -1, buffer_pairs,
                           round_bytes, two_shots ? (uint32_t)fs_min(round_bytes, FS_MOST_LL_SLICE) : 0};
    return (fs_launch_plan){ll_kernel(c->request), (unsigned)((grains + each - 1) / each),
                            (unsigned)fs_min((pairs * members + 31) / 32 * 32, FS_BLOCK_THREADS), FS_LL,
                            false};
}

/* For a farside.h call. Only a handshake tells the members each other's scalars. */
static bool prefers_ll(const fs_launch_context *context, const fs_grid_call *c, size_t bytes, unsigned blocks)
{
    const fs_collective_kind kind = c->request.kind;
    const int members = context->head.size;
    if (members > FS_MESH_PES || c->request.op == FS_PREMULTIPLIED_SUM)
        return members > FS_MESH_PES;
    if (context->forced > FS_AUTOMATIC && context->forced <= FS_ONE_SHOT)
        return context->forced == FS_LL;
    /* No member knows yet whether all will offer zero copy, which gains most in an all-reduce. */
    const double staged = fs_cost_near(&context->links, members, kind, c->algorithm, bytes, blocks),
                 direct = fs_cost_near(&context->links, members, kind, FS_TWO_SHOT, bytes, blocks);
    const double us = context->links.grid_us + (kind == FS_REDUCE && direct < staged ? direct : staged);
    return ll_us(context, c, bytes, 1) <= us || ll_us(context, c, bytes, 2) <= us;
}

static size_t most_paired_blocks(const fs_launch_context *context, int near_members)
{
    return near_members > FS_MESH_PES ? 1 : fs_min(context->blocks, FS_CHANNEL_PAIRS / (size_t)near_members);
}

/* A large slot holds whole pieces, so that a block's last pass over it is a full one. */
static uint32_t slot_bytes(const fs_launch_context *context, size_t room)
{
    const size_t most = fs_min(room / (FS_CHANNEL_SLOTS * (size_t)context->head.size - 1), MOST_SLOT_BYTES);
    return (uint32_t)(most - most % (most < PIECE_BYTES ? 128 : PIECE_BYTES));
}

static fs_launch_plan plan_within_node(const fs_launch_context *context, fs_grid_call *c, size_t bytes)
{
    const fs_collective r = c->request;
    const int members = context->head.size;
    const size_t work = fs_bytes(bytes, fs_is_sliced(r.kind) ? 1 : (size_t)members);
    const unsigned blocks = blocks_for(work, BYTES_A_BLOCK, most_paired_blocks(context, members));
    c->algorithm = fs_cost_choose_staged(&context->links, members, r.kind, bytes, blocks, context->forced);
    if (c->is_anywhere ? bytes > 0 && prefers_ll(context, c, bytes, blocks)
                       : fs_collective_algorithm(r, context->head.ll_limit, context->forced) == FS_LL)
        return plan_ll(context, c, bytes);
    const size_t own_work = work / (size_t)members;
    if (!c->is_anywhere && members <= FS_MESH_PES && context->may_fill_gpu && own_work >= LEAST_MOVE_BYTES)
        return (fs_launch_plan){FS_KERNEL_move, blocks_for(own_work, MOVE_BLOCK_BYTES, MOST_MOVE_BLOCKS),
                                FS_MOVE_THREADS, FS_TWO_SHOT, false};
    c->has_handshake = c->is_anywhere && members <= FS_MESH_PES;
    c->pools = fs_launch_pools(context->takes_first_pool, 0, work);
    return (fs_launch_plan){FS_KERNEL_node, blocks, FS_MOVE_THREADS,
                            !c->is_anywhere || c->offers_zero_copy ? FS_TWO_SHOT : c->algorithm, false};
}

/* It places shares by the members' order on their nodes, and does not tell a leader the others' scalars. */
static bool takes_ll_tree(const fs_far_team *far, const fs_grid_call *c, size_t bytes)
{
    const fs_collective r = c->request;
    const size_t whole = fs_bytes(bytes, fs_is_sliced(r.kind) ? 1 : (size_t)c->members);
    return c->is_anywhere && bytes > 0 && r.kind != FS_ALLTOALL && r.op != FS_PREMULTIPLIED_SUM &&
           whole <= far->ll_tree_limit >> (fs_reduces(r.kind) ? fs_widening(r.type) : 0) &&
           (fs_is_sliced(r.kind) || !far->hierarchy.ranks);
}

static fs_launch_plan plan_across_nodes(const fs_launch_context *context, fs_grid_call *c, size_t bytes)
{
    const fs_collective r = c->request;
    const fs_hierarchy *hierarchy = &context->far->hierarchy;
    const bool is_flat = hierarchy->starts || (hierarchy->widest > FS_MESH_PES && c->is_anywhere);
    if (takes_ll_tree(context->far, c, bytes))
        return (fs_launch_plan){ll_tree_kernel(r), 1, FS_BLOCK_THREADS, FS_TREE, false};
    c->algorithm = fs_far_algorithm(context->far, r.kind, r.op, bytes);
    const fs_geometry g =
        fs_geometry_of(context->far, context->rank_map.size, r.kind, c->algorithm, bytes, 0, is_flat);
    const size_t most = bytes == 0 ? 1 : most_paired_blocks(context, hierarchy->widest);
    c->pools = fs_launch_pools(context->takes_first_pool, 0, bytes);
    c->has_handshake =
        c->is_anywhere && bytes > 0 && c->algorithm != FS_TREE && hierarchy->widest <= FS_MESH_PES;
    c->pools.first = c->pools.count - 1, c->pools.count = 1; /* the ports go with the last */
    /* Only a grid takes a pool, whose slots are larger than the scratch's. */
    const size_t least =
        c->has_handshake && hierarchy->widest > 1 && g.piece > slot_bytes(context, FS_SCRATCH_BYTES) ? 2 : 1;
    const size_t stripes = (size_t)fs_stripe_count(&g);
    return (fs_launch_plan){FS_KERNEL_multi_node, (unsigned)fs_min(stripes < least ? least : stripes, most),
                            FS_MOVE_THREADS, c->algorithm, false};
}

fs_launch_plan fs_launch_plan_make(const fs_launch_context *context, fs_grid_call *c)
{
    const size_t bytes = fs_min(fs_bytes(c->request.count, FS_TYPE_BYTES(c->request.type)), FS_MOST_BYTES);
    c->head = context->head, c->members = context->rank_map.size;
    if (c->request.op == FS_AVERAGE)
        c->scalar.bits = fs_scale_of_average(c->request.type, c->members);
    c->offers_zero_copy = c->is_anywhere && offers_zero_copy(context, c->request);
    fs_launch_plan plan =
        (context->head.is_multi_node ? plan_across_nodes : plan_within_node)(context, c, bytes);
    for (int pool = 0; pool < FS_POOLS; pool++)
        c->pool_slot_bytes[pool] = slot_bytes(
            context, (context->is_compact ? FS_COMPACT_POOL_BYTES : fs_pool_bytes(pool)) / plan.blocks);
    c->scratch_slot_bytes = slot_bytes(context, FS_SCRATCH_BYTES);
    plan.needs_finish = !c->is_anywhere && bytes > 0 && plan.expected != FS_LL && plan.expected != FS_TREE &&
                        fs_defers_result(c->request, context->rank_map.rank);
    return plan;
}
