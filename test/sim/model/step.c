/* Draws a collective's arguments at random, and places its buffers. */
#include "test/sim/model/step.h"
#include "device/coll/plan.h"

enum { GUARD = 48 };

bool step_takes(step_entry entry, fs_collective_kind kind)
{
    return kind <= FS_REDUCE_SCATTER || entry == (kind < FS_COLLECT ? STEP_ANYWHERE : STEP_RUN);
}

static fs_type any_type(uint64_t *random, step_entry entry)
{
    static const fs_type floats[] = {FS_TYPE(FS_E4M3, 1),    FS_TYPE(FS_E5M2, 1),   FS_TYPE(FS_FLOAT, 2),
                                     FS_TYPE(FS_BFLOAT, 2),  FS_TYPE(FS_FLOAT, 4),  FS_TYPE(FS_FLOAT, 8),
                                     FS_TYPE(FS_COMPLEX, 8), FS_TYPE(FS_FLOAT, 16), FS_TYPE(FS_COMPLEX, 16)};
    const unsigned choice = (unsigned)draw(random, entry == STEP_RUN ? 15 : entry == STEP_LOCAL ? 13 : 14);
    return choice >= 8 ? floats[choice - (entry == STEP_ANYWHERE ? 8 : 6)]
                       : FS_TYPE(choice < 4 ? FS_UNSIGNED : FS_SIGNED, 1U << choice % 4);
}

static fs_reduce_op any_op(uint64_t *random, const step_spec *s)
{
    const unsigned type_class = FS_TYPE_CLASS(s->type);
    const fs_reduce_op last = type_class == FS_COMPLEX ? FS_PROD : type_class > FS_SIGNED ? FS_MIN : FS_XOR;
    const bool rounds_average = s->is_exact && type_class > FS_SIGNED && s->size & (s->size - 1);
    if (s->entry == STEP_ANYWHERE && fs_reduces(s->kind) && draw(random, 4) == 0)
        return draw(random, 2) || rounds_average ? FS_PREMULTIPLIED_SUM : FS_AVERAGE;
    /* The sign of a complex product's zero depends on the order. */
    return draw(random, 3) && !(s->is_exact && type_class == FS_COMPLEX)
               ? (fs_reduce_op)draw(random, (size_t)last + 1)
               : FS_SUM;
}

step_spec step_vary(step_spec s, uint64_t *random)
{
    s.type = s.type ? s.type : any_type(random, s.entry);
    s.op = any_op(random, &s);
    s.forced = (fs_algorithm)draw(random, (s.entry == STEP_ANYWHERE ? FS_ONE_SHOT : FS_TWO_SHOT) + 1);
    s.root = (int)draw(random, (size_t)s.size);
    s.row = s.kind == FS_ALLTOALLV ? 1 + draw(random, 3) : 1;
    s.dest_stride = s.kind == FS_ALLTOALLS ? 1 + draw(random, 3) : 1;
    s.source_stride = s.kind == FS_ALLTOALLS ? 1 + draw(random, 3) : 1;
    if (s.kind != FS_ALLTOALL && s.kind <= FS_COLLECT && draw(random, 3) == 0)
        s.placement = s.kind == FS_REDUCE_SCATTER && draw(random, 2) ? STEP_AT_START : STEP_IN_PLACE;
    /* Only the calls that move bytes take buffers that are not aligned to their elements. */
    const size_t grain = fs_reduces(s.kind) || draw(random, 2) ? FS_TYPE_BYTES(s.type) : 1;
    s.dest_skew = draw(random, 3) ? draw(random, 16) / grain * grain : 0;
    s.source_skew = draw(random, 2) ? draw(random, 16) / grain * grain : s.dest_skew;
    const bool suits_streams =
        s.kind < FS_COLLECT && FS_TYPE_BYTES(s.type) <= 8 && FS_TYPE_CLASS(s.type) != FS_COMPLEX;
    s.on_stream =
        s.entry == STEP_RUN && suits_streams && draw(random, 3) == 0 ? (unsigned)next_random(random) : 0;
    s.in_heap = draw(random, 2) ? ~0U : (unsigned)next_random(random);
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
    const bool one_in = !fs_scatters(s->kind) && s->kind <= FS_COLLECT;
    const bool one_out = !fs_gathers(s->kind) && s->kind < FS_COLLECT;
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
