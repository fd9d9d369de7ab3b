/* Draws a collective's arguments at random, and places its buffers. */
#include "test/sim/model/step.h"

enum { GUARD = 48 };

static fs_type any_type(uint64_t *random, bool may_be_wide)
{
    static const fs_type floats[] = {FS_TYPE(FS_FLOAT, 2),   FS_TYPE(FS_BFLOAT, 2),  FS_TYPE(FS_FLOAT, 4),
                                     FS_TYPE(FS_FLOAT, 8),   FS_TYPE(FS_COMPLEX, 8), FS_TYPE(FS_FLOAT, 16),
                                     FS_TYPE(FS_COMPLEX, 16)};
    const unsigned choice = (unsigned)draw(random, may_be_wide ? 15 : 13);
    return choice >= 8 ? floats[choice - 8] : FS_TYPE(choice < 4 ? FS_UNSIGNED : FS_SIGNED, 1U << choice % 4);
}

static fs_reduce_op any_op(uint64_t *random, fs_type type)
{
    const unsigned type_class = FS_TYPE_CLASS(type);
    const fs_reduce_op last = type_class == FS_COMPLEX ? FS_PROD : type_class > FS_SIGNED ? FS_MIN : FS_XOR;
    return draw(random, 3) ? (fs_reduce_op)draw(random, (size_t)last + 1) : FS_SUM;
}

step_spec step_vary(step_spec s, uint64_t *random)
{
    s.type = s.type ? s.type : any_type(random, s.entry != STEP_LOCAL);
    s.op = any_op(random, s.type);
    s.forced = (fs_algorithm)draw(random, FS_TWO_SHOT + 1);
    s.root = (int)draw(random, (size_t)s.size);
    s.row = s.kind == FS_ALLTOALLV ? 1 + draw(random, 3) : 1;
    s.dest_stride = s.kind == FS_ALLTOALLS ? 1 + draw(random, 3) : 1;
    s.source_stride = s.kind == FS_ALLTOALLS ? 1 + draw(random, 3) : 1;
    if (s.kind != FS_ALLTOALL && s.kind <= FS_COLLECT && draw(random, 3) == 0)
        s.placement = s.kind == FS_REDUCE_SCATTER && draw(random, 2) ? STEP_AT_START : STEP_IN_PLACE;
    /* Only the calls that move bytes take buffers that are not aligned to their elements. */
    const bool typed = s.kind == FS_REDUCE || s.kind == FS_REDUCE_SCATTER || draw(random, 2);
    const size_t grain = typed ? FS_TYPE_BYTES(s.type) : 1;
    s.dest_skew = draw(random, 3) ? draw(random, 16) / grain * grain : 0;
    s.source_skew = draw(random, 2) ? draw(random, 16) / grain * grain : s.dest_skew;
    s.seed = next_random(random);
    return s;
}

static size_t padded(size_t bytes)
{
    return (bytes + 15) / 16 * 16 + GUARD;
}

step_layout step_lay_out(const step_spec *s, int rank)
{
    const size_t element = FS_TYPE_BYTES(s->type), share = s->count * s->row * element;
    const bool one_in =
        s->kind == FS_BROADCAST || s->kind == FS_REDUCE || s->kind == FS_FCOLLECT || s->kind == FS_COLLECT;
    const bool one_out = s->kind == FS_BROADCAST || s->kind == FS_REDUCE || s->kind == FS_REDUCE_SCATTER;
    const size_t middle = GUARD + padded(share * s->source_stride * (one_in ? 1 : (size_t)s->size));
    step_layout at = {.dest = middle + s->dest_skew,
                      .source = GUARD + s->source_skew,
                      .bytes = middle + padded(share * s->dest_stride * (one_out ? 1 : (size_t)s->size))};
    size_t mine = 0;
    for (int m = 0; m < rank && s->placement == STEP_IN_PLACE && one_in != one_out; m++)
        mine += step_rows(s, m, rank) * element;
    if (s->placement != STEP_APART && one_in)
        at.source = at.dest + mine;
    else if (s->placement != STEP_APART)
        at.dest = at.source + mine;
    return at;
}
