/* A move: the loop of all large collectives, which combines some buffers and stores the result in others. It
 * neither waits nor synchronises. A thread issues a batch of inputs' loads before it uses any, since each
 * read across NVLink takes microseconds. */
#ifndef FS_DEVICE_COLL_MOVE_H
#define FS_DEVICE_COLL_MOVE_H

#include "plan.h"
#include "reduce_op.h"

/* Stands for a move's lists when its buffers are symmetric. The inputs are the sources of the members from
 * `first` on. The outputs are the dests from this member's on, around the team and without `skipped`. */
typedef struct fs_symmetric_buffers {
    const fs_local_team *local_team;
    char *dest;
    const char *source;
    int first, skipped;
} fs_symmetric_buffers;

/* How many loads a thread has in flight: `depth` units of each of `batch` inputs. All of it is constant. */
typedef struct fs_unrolling {
    unsigned depth, batch;
    bool is_one_batch;      /* there are no more inputs than that */
    bool is_rolled;         /* the inputs are combined in a loop, which takes less code; for a depth of 1 */
    bool takes_any_output;  /* a local output need not be aligned like the other buffers */
    bool reads_first_apart; /* the first input joins the first batch, in the registers of the sums */
} fs_unrolling;

#ifndef FS_MOST_LOADS
#define FS_MOST_LOADS 4
#endif

/* One pass of a thread's loop: units of `unit` bytes, `step` apart, from `at` on, while within `room`. */
typedef struct fs_pass {
    size_t at;
    unsigned room, step, unit;
} fs_pass;

/* A step among threads fits 32 bits, and a wider product would take two registers.
 * NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result) */

FS_INLINE void fs_move_read(fs_arithmetic a, unsigned depth, const fs_move *m,
                            const fs_symmetric_buffers *symmetric, fs_pass pass, int input, fs_vector *v)
{
    const unsigned shift = input < m->source_count ? 0 : a.widening;
    const char *from = fs_opaque(
        symmetric ? fs_on_member(symmetric->local_team, symmetric->source + pass.at, symmetric->first + input)
                  : m->inputs[input] + (pass.at << shift));
    FS_UNROLL
    for (unsigned i = 0; i < depth; i++)
        if (i == 0 || i * pass.step < pass.room)
            v[i] = fs_read(FS_FROM_PEER, from + (i * pass.step << shift), pass.unit << shift);
}

FS_INLINE void fs_move_add(fs_arithmetic a, const fs_move *m, int input, fs_vector v, fs_partial *sum)
{
    const bool is_source = (!a.widening && !a.scales) || input < m->source_count;
    if (!is_source)
        a.scales = NULL;
    const fs_partial operand = !is_source && a.widening ? fs_as_partial(v) : fs_operand(a, v, input);
    if (input == 0)
        *sum = operand;
    else
        fs_combine(a.type, a.op, sum, operand);
}

/* In the order of the inputs, as in LL. */
FS_INLINE void fs_move_combine(fs_arithmetic a, fs_unrolling u, const fs_move *m,
                               const fs_symmetric_buffers *symmetric, fs_pass pass, fs_vector *result)
{
    fs_partial sums[FS_MOST_LOADS] = {{{0}}};
    const int count = m->input_count;
    if (u.reads_first_apart) {
        fs_move_read(a, u.depth, m, symmetric, pass, 0, result);
        FS_UNROLL
        for (unsigned i = 0; i < u.depth; i++)
            fs_move_add(a, m, 0, result[i], &sums[i]);
    }
    FS_NO_UNROLL
    for (int first = u.reads_first_apart; first == 0 || (!u.is_one_batch && first < count);
         first += (int)u.batch) {
        fs_vector v[FS_MOST_LOADS] = {{{0}}};
        FS_UNROLL
        for (unsigned j = 0; j < u.batch; j++)
            if (j == 0 || first + (int)j < count)
                fs_move_read(a, u.depth, m, symmetric, pass, first + (int)j, v + j * u.depth);
        FS_NO_UNROLL
        for (int input = first; u.is_rolled && input < count && input < first + (int)u.batch; input++) {
            fs_move_add(a, m, input, v[0], sums);
            FS_UNROLL
            for (unsigned j = 1; j < u.batch; j++)
                v[j - 1] = v[j];
        }
        FS_UNROLL
        for (unsigned j = 0; j < u.batch; j++) {
            if (u.is_rolled || (j > 0 && first + (int)j >= count))
                break;
            FS_UNROLL
            for (unsigned i = 0; i < u.depth; i++)
                fs_move_add(a, m, first + (int)j, v[j * u.depth + i], &sums[i]);
        }
    }
    if (m->gives_partial)
        a.divisor = 0;
    FS_UNROLL
    for (unsigned i = 0; i < u.depth; i++)
        result[i] = a.widening && m->gives_partial ? fs_as_vector(sums[i]) : fs_result(a, sums[i]);
}

/* Each member starts with a different output, so that they do not all queue on one link. */
FS_INLINE void fs_move_pass(fs_arithmetic a, fs_unrolling u, const fs_move *m,
                            const fs_symmetric_buffers *symmetric, fs_pass pass)
{
    fs_vector v[FS_MOST_LOADS] = {{{0}}};
    fs_move_combine(a, u, m, symmetric, pass, v);
    const unsigned shift = m->gives_partial ? a.widening : 0;
    int output = 0, member = symmetric ? symmetric->local_team->head.rank : 0;
    if (u.takes_any_output && pass.unit == 16 && m->has_local_output) {
        char *to = (symmetric ? symmetric->dest : m->outputs[0]) + pass.at;
        output = (uintptr_t)to % 16 != 0;
        FS_UNROLL
        for (unsigned i = 0; i < u.depth; i++)
            if (output && i * pass.step < pass.room)
                fs_write_unaligned(to + i * pass.step, v[i]);
    }
    FS_NO_UNROLL
    for (const int count = m->output_count; output < count; output++) {
        char *to =
            fs_opaque(symmetric ? fs_on_member(symmetric->local_team, symmetric->dest + pass.at, member)
                                : m->outputs[output] + (pass.at << shift));
        FS_UNROLL
        for (unsigned i = 0; i < u.depth; i++)
            if (i == 0 || i * pass.step < pass.room)
                fs_write(FS_TO_PEER, to + (i * pass.step << shift), v[i], pass.unit << shift);
        if (symmetric)
            member =
                fs_wrap(member + 1 +
                            (symmetric->skipped >= 0 &&
                             fs_wrap(member + 1, symmetric->local_team->head.size) == symmetric->skipped),
                        symmetric->local_team->head.size);
    }
}

/* The bytes of a move that fill whole aligned units of `widest` in all buffers, and the widest unit for the
 * rest. */
typedef struct fs_move_split {
    size_t head, body;
    unsigned unit;
} fs_move_split;

/* The address bits in which every `step`th buffer of the lists, from `from` on, differs from the first input.
 * It leaves out the first output. */
FS_INLINE unsigned fs_move_differences(const fs_move *m, int from, int step)
{
    const unsigned first = (unsigned)(uintptr_t)m->inputs[0];
    unsigned differences = 0;
    FS_NO_UNROLL
    for (int i = 1 + from; i < m->input_count; i += step)
        differences |= (unsigned)(uintptr_t)m->inputs[i] ^ first;
    FS_NO_UNROLL
    for (int i = 1 + from; i < m->output_count; i += step)
        differences |= (unsigned)(uintptr_t)m->outputs[i] ^ first;
    return differences;
}

/* `differences` are those of the move's lists. */
FS_INLINE fs_move_split fs_move_split_of(fs_arithmetic a, const fs_move *m,
                                         const fs_symmetric_buffers *symmetric, unsigned differences,
                                         unsigned widest, bool takes_any_output)
{
    const unsigned element = FS_TYPE_BYTES(a.type),
                   first = (unsigned)(uintptr_t)(symmetric ? symmetric->source : m->inputs[0]);
    const unsigned local = (unsigned)(uintptr_t)(symmetric ? symmetric->dest : m->outputs[0]) ^ first;
    differences |= takes_any_output && widest == 16 && m->has_local_output ? 0 : local;
    const unsigned unit = fs_unit(first | differences | local | m->bytes, widest < 8 ? widest : 8);
    size_t head = (0 - first) % widest;
    if (differences % widest || head % element || head > m->bytes || (a.widening && head))
        head = m->bytes;
    const fs_move_split split = {head, (m->bytes - head) & ~(size_t)(widest - 1),
                                 unit < element ? element : unit};
    return split;
}

/* What a unit of the body holds: as much as a partial result or a vector has room for. */
FS_INLINE unsigned fs_widest_unit(fs_arithmetic a)
{
    return a.widening ? 16U >> a.widening : fs_is_float8(a.type) ? 8 : 16;
}

FS_INLINE void fs_move_units(fs_arithmetic a, fs_unrolling u, const fs_move *m,
                             const fs_symmetric_buffers *symmetric, size_t first, size_t end, unsigned unit,
                             unsigned rank, unsigned threads)
{
    size_t at = first + rank * unit;
    fs_symmetric_buffers here = {NULL, NULL, NULL, 0, 0}; /* advancing these takes fewer registers */
    if (symmetric)
        here = *symmetric, here.dest += at, here.source += at;
    FS_NO_UNROLL
    for (int64_t left = (int64_t)(end - at); left > 0; left -= u.depth * threads * unit) {
        const fs_pass pass = {symmetric ? 0 : at, fs_room(left), threads * unit, unit};
        fs_move_pass(a, u, m, symmetric ? &here : NULL, pass);
        at += u.depth * threads * unit;
        if (symmetric)
            here.dest += u.depth * threads * unit, here.source += u.depth * threads * unit;
    }
}

/* All but the body. That is little, unless the buffers are aligned differently. */
FS_INLINE void fs_move_edges(fs_arithmetic a, fs_unrolling u, const fs_move *m,
                             const fs_symmetric_buffers *symmetric, fs_move_split split, unsigned rank,
                             unsigned threads)
{
    const fs_unrolling single = {1, u.batch, u.is_one_batch, true, false, false};
    FS_NO_UNROLL
    for (size_t at = (size_t)rank * split.unit; at < m->bytes - split.body; at += threads * split.unit) {
        const fs_pass pass = {at < split.head ? at : at + split.body, 1, 0, split.unit};
        fs_move_pass(a, single, m, symmetric, pass);
    }
}

/* NOLINTEND(bugprone-implicit-widening-of-multiplication-result) */

/* `symmetric` is NULL for a move that has lists. */
FS_INLINE void fs_move_run(fs_scope scope, fs_arithmetic a, fs_unrolling u, const fs_move *m,
                           const fs_symmetric_buffers *symmetric)
{
    const unsigned rank = fs_group_rank(scope), threads = fs_group_size(scope), widest = fs_widest_unit(a);
    const fs_unrolling edges = {1, 1, u.is_one_batch, false, false, false};
    fs_move_split split = fs_move_split_of(a, m, symmetric, symmetric ? 0 : fs_move_differences(m, 0, 1),
                                           widest, u.takes_any_output);
    if (a.op != FS_OR || FS_TYPE_BYTES(a.type) > 1) /* a constant takes fewer registers */
        split.unit = FS_TYPE_BYTES(a.type);
    fs_move_edges(a, edges, m, symmetric, split, rank, threads);
    fs_move_units(a, u, m, symmetric, split.head, split.head + split.body, widest, rank, threads);
}

/* A move that does not reduce takes the bitwise OR of bytes. */
FS_INLINE fs_arithmetic fs_bytewise(void)
{
    return fs_arithmetic_of(FS_TYPE(FS_UNSIGNED, 1), FS_OR, 0);
}

/* For the program's kernels and the host. These keep a collective within 64 registers. */
FS_INLINE fs_unrolling fs_lean_copy(void)
{
    const fs_unrolling copy = {3, 1, true, false, false, false};
    return copy;
}

/* Small elements and products take more registers to combine, as does a move that has lists. */
FS_INLINE fs_unrolling fs_lean_reduction(fs_type type, fs_reduce_op op, bool is_symmetric)
{
    const bool is_tight = FS_TYPE_BYTES(type) < 4 || FS_TYPE_BYTES(type) > 8 || op == FS_PROD;
    const fs_unrolling reduction = {(is_tight ? 1U : 2U) + is_symmetric, 1, false, false, false, true};
    return reduction;
}

#endif
