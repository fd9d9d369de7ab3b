/* Lays out a trial's buffers and makes its data. The oracle reduces in the library's order, so floats match.
 * A trial's room is:   | counts of alltoallv | guard | dest | guard | source | guard | */
#include "trial.h"

enum { COUNTS_BYTES = 256, MOST_MEMBERS = COUNTS_BYTES / 16, MARGIN = 256, MOST_SKEW = 128 };
/* Data repeats after this many elements, which makes large trials cheap. No chunk is a multiple of it. */
constexpr size_t PERIOD = 4093;

/* Random bits, but reals lie between 1/2 and 2 in size, and integers do not all combine to one value. */
static uint64_t random_element(Type type, farside_op_t op, Random &random)
{
    const uint64_t bits = random.next();
    if (type.number >= ORACLE_REAL) {
        const size_t width = 8 * type.bytes;
        const int fraction = type.number == ORACLE_E4M3     ? 3
                             : type.number == ORACLE_E5M2   ? 2
                             : type.number == ORACLE_BFLOAT ? 7
                             : width == 16                  ? 10
                             : width == 32                  ? 23
                                                            : 52;
        const uint64_t sign = 1ULL << (width - 1), lowest = (2ULL << fraction) - 1;
        /* Across nodes the order differs, so there the numbers are such that nothing is rounded. */
        const uint64_t varied =
            !job.networked() ? lowest : (op == FARSIDE_PROD ? 2ULL : 3ULL) << (fraction - 1);
        return (bits & (sign | varied)) | ((sign / 2 - 1) & ~lowest);
    }
    if (op == FARSIDE_AND || op == FARSIDE_OR) {
        const uint64_t rare = bits & random.next() & random.next();
        return op == FARSIDE_OR ? rare : ~rare;
    }
    return op == FARSIDE_PROD ? bits | 1 : bits;
}

namespace
{
/* What follows from a trial, for this PE. */
struct Shape {
    const Trial &trial;
    const Kind kind = trial.collective.kind;
    const size_t element = trial.collective.type.bytes;
    const int size = trial.team.size(), rank = trial.team.rank();
    const bool gathers = (kind >= FCOLLECT && kind <= ALLTOALLV) || kind == GATHER;
    const bool scatters =
        (kind >= ALLTOALL && kind <= ALLTOALLV) || kind == REDUCE_SCATTER || kind == SCATTER;
    const int root = int(draw(0) % size);
    const size_t dest_stride = kind == ALLTOALLS ? 1 + draw(1) % 3 : 1;
    const size_t source_stride = kind == ALLTOALLS ? 1 + draw(2) % 3 : 1;
    const size_t row = kind == ALLTOALLV ? 1 + draw(3) % std::clamp<size_t>(trial.count, 1, 48) : 1;
    const size_t dest_room = room_for(gathers, dest_stride), source_room = room_for(scatters, source_stride);

    uint64_t draw(uint64_t which) const
    {
        return scramble(scramble(trial.seed) + which);
    }

    size_t room_for(bool all_shares, size_t stride) const
    {
        return ((all_shares ? size : 1) * trial.count * element * stride + MOST_SKEW + MARGIN + 255) / 256 *
               256;
    }

    uint64_t key(int from, int to) const
    {
        return draw(4 + from * MOST_MEMBERS + (scatters ? to : 0));
    }

    /* The elements that one member sends to another. Of uneven shares, one in four is empty. */
    size_t sent(int from, int to) const
    {
        if (kind != COLLECT && kind != ALLTOALLV)
            return trial.count;
        return key(from, to) % 4 ? key(from, to) / 4 % (trial.count / row + 1) * row : 0;
    }

    size_t received_before(int end) const
    {
        size_t elements = 0;
        for (int m = 0; m < end; m++)
            elements += sent(m, rank);
        return elements;
    }

    size_t dest_at() const
    {
        if (trial.placement != APART && scatters && !gathers)
            return source_at() + (trial.placement == IN_PLACE ? rank * trial.count * element : 0);
        return COUNTS_BYTES + MARGIN + trial.dest_skew * element;
    }

    size_t source_at() const
    {
        if (trial.placement == APART || scatters)
            return COUNTS_BYTES + MARGIN + dest_room + trial.source_skew * element;
        return dest_at() + (gathers ? received_before(rank) * element : 0);
    }

    static size_t count_share(const void *shape, int from, int to)
    {
        return static_cast<const Shape *>(shape)->sent(from, to);
    }

    static void write_share(const void *shape, int from, int to, size_t count, void *elements)
    {
        const Shape &s = *static_cast<const Shape *>(shape);
        Random random = {s.key(from, to)};
        for (size_t i = 0; i < count; i++) {
            const uint64_t bits = random_element(s.trial.collective.type, s.trial.collective.op, random);
            memcpy(static_cast<char *>(elements) + i * s.element, &bits, s.element);
        }
    }

    uint64_t factor(int from) const
    {
        Random random = {draw(2000 + from)};
        return random_element(trial.collective.type, FARSIDE_PROD, random);
    }

    static void write_factor(const void *shape, int from, void *element)
    {
        const Shape &s = *static_cast<const Shape *>(shape);
        const uint64_t bits = s.factor(from);
        memcpy(element, &bits, s.element);
    }

    oracle_collective oracle() const
    {
        const oracle_kind pattern = kind == BROADCAST ? ORACLE_BROADCAST
                                    : kind >= REDUCE_TO_ROOT
                                        ? oracle_kind(kind - REDUCE_TO_ROOT + ORACLE_REDUCE_TO_ROOT)
                                    : gathers  ? (scatters ? ORACLE_EXCHANGE : ORACLE_GATHER)
                                    : scatters ? ORACLE_REDUCE_SCATTER
                                               : ORACLE_REDUCE;
        return {pattern,
                trial.collective.type,
                oracle_op(trial.collective.op),
                size,
                root,
                dest_stride,
                source_stride,
                PERIOD,
                this,
                count_share,
                write_share,
                write_factor};
    }
};
} // namespace

static size_t *counts_in(unsigned char *base, bool of_dest)
{
    return reinterpret_cast<size_t *>(base) + (of_dest ? MOST_MEMBERS : 0);
}

size_t Trial::room() const
{
    const Shape s = {*this};
    CHECK(s.size <= MOST_MEMBERS && std::max(dest_skew, source_skew) * s.element <= MOST_SKEW);
    return COUNTS_BYTES + MARGIN + s.dest_room + s.source_room;
}

size_t Trial::dest_offset() const
{
    return Shape{*this}.dest_at();
}

Call Trial::call(unsigned char *base) const
{
    const Shape s = {*this};
    const size_t argument = s.kind == ALLTOALLV ? s.received_before(s.size) / s.row : s.sent(s.rank, 0);
    /* Each member has its own shape. A few threads would be slow on much data. */
    const dim3 shape =
        count * s.element > 4096 ? shapes.back() : shapes[s.draw(1000 + s.rank) % shapes.size()];
    return {team.handle,
            base + s.dest_at(),
            base + s.source_at(),
            argument,
            s.root,
            (ptrdiff_t)s.dest_stride,
            (ptrdiff_t)s.source_stride,
            counts_in(base, true),
            counts_in(base, false),
            s.row,
            shape,
            s.factor(s.rank)};
}

void Trial::before(unsigned char *image) const
{
    const Shape s = {*this};
    const oracle_collective oracle = s.oracle();
    oracle_source(&oracle, s.rank, image + s.source_at());
    for (int m = 0; s.kind == ALLTOALLV && m < s.size; m++)
        counts_in(image, false)[m] = s.sent(s.rank, m) / s.row;
    if (collective.op == PREMULTIPLIED_SUM)
        *counts_in(image, false) = s.factor(s.rank);
}

void Trial::after(unsigned char *image, const unsigned char *got) const
{
    const Shape s = {*this};
    before(image);
    if (placement == ONTO_FIRST_SHARE && s.kind == REDUCE_SCATTER) { /* the member's own share is scratch */
        const size_t at = s.source_at() + s.rank * count * s.element;
        memcpy(image + at, got + at, count * s.element);
    }
    const oracle_collective oracle = s.oracle();
    oracle_result(&oracle, s.rank, image + s.dest_at());
    for (int m = 0; s.kind == ALLTOALLV && m < s.size; m++)
        counts_in(image, true)[m] = s.sent(m, s.rank) / s.row;
}

std::string Trial::describe() const
{
    static const char *const placements[] = {"apart", "in place", "onto the first share"};
    const Shape s = {*this};
    const Call c = call(reinterpret_cast<unsigned char *>(4096));
    std::string line = text("%s on %s, count %zu, dest +%zu, source +%zu", collective.name.c_str(),
                            team.describe().c_str(), c.count, s.dest_at() % 256, s.source_at() % 256);
    if (s.kind == BROADCAST || s.kind >= REDUCE_TO_ROOT)
        line += text(", root %d", s.root);
    if (s.kind == ALLTOALLS)
        line += text(", strides %zu and %zu", s.dest_stride, s.source_stride);
    else if (s.kind == ALLTOALLV)
        line += text(", rows of %zu", s.row);
    else if (s.kind != ALLTOALL)
        line += text(", %s", placements[placement]);
    return collective.form >= THREAD ? line + ", block " + ::describe(c.shape) : line;
}
