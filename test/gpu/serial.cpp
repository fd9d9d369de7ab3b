/* Works out a collective on the host, in the order that the library promises, so that floats match bit for
 * bit. A trial's room is:   | counts of alltoallv | guard | dest | guard | source | guard | */
#include "serial.h"

enum { COUNTS_BYTES = 256, MOST_MEMBERS = COUNTS_BYTES / 16, MARGIN = 256, MOST_SKEW = 128 };
/* Data repeats after this many elements, which makes large trials cheap. No chunk is a multiple of it. */
constexpr size_t PERIOD = 4093;

static uint64_t widened(Type type, const unsigned char *at)
{
    uint64_t bits = 0;
    memcpy(&bits, at, type.bytes);
    const size_t spare = 64 - 8 * type.bytes;
    return type.number == SIGNED ? uint64_t(int64_t(bits << spare) >> spare) : bits;
}

template <class T> static T combine(farside_op_t op, T a, T b)
{
    return op == FARSIDE_SUM    ? a + b
           : op == FARSIDE_PROD ? a * b
           : op == FARSIDE_MAX  ? std::max(a, b)
                                : std::min(a, b);
}

static uint64_t combine_integers(Type type, farside_op_t op, uint64_t a, uint64_t b)
{
    if (op >= FARSIDE_AND)
        return op == FARSIDE_AND ? a & b : op == FARSIDE_OR ? a | b : a ^ b;
    if (op >= FARSIDE_MAX && type.number == SIGNED)
        return combine<int64_t>(op, a, b);
    return combine(op, a, b);
}

template <class Stored, class Wide>
static void fold_reals(farside_op_t op, const std::vector<Bytes> &shares, Bytes &result)
{
    for (size_t at = 0; at < result.size(); at += sizeof(Stored)) {
        Stored value;
        Wide total = 0;
        for (size_t m = 0; m < shares.size(); m++) {
            memcpy((void *)&value, &shares[m][at], sizeof value);
            total = m ? combine(op, total, Wide(value)) : Wide(value);
        }
        value = Stored(total);
        memcpy(&result[at], (void *)&value, sizeof value);
    }
}

static Bytes fold(Type type, farside_op_t op, const std::vector<Bytes> &shares)
{
    Bytes result = shares[0];
    if (type.number == BFLOAT)
        fold_reals<__nv_bfloat16, float>(op, shares, result);
    else if (type.number == REAL && type.bytes == 2)
        fold_reals<__half, float>(op, shares, result);
    else if (type.number == REAL && type.bytes == 4)
        fold_reals<float, float>(op, shares, result);
    else if (type.number == REAL)
        fold_reals<double, double>(op, shares, result);
    for (size_t m = 1; type.number <= SIGNED && m < shares.size(); m++)
        for (size_t at = 0; at < result.size(); at += type.bytes) {
            const uint64_t bits =
                combine_integers(type, op, widened(type, &result[at]), widened(type, &shares[m][at]));
            memcpy(&result[at], &bits, type.bytes);
        }
    return result;
}

/* Random bits, but reals lie between 1/2 and 2 in size, and integers do not all combine to one value. */
static uint64_t random_element(Type type, farside_op_t op, Random &random)
{
    const uint64_t bits = random.next();
    if (type.number >= REAL) {
        const size_t width = 8 * type.bytes;
        const int fraction = type.number == BFLOAT ? 7 : width == 16 ? 10 : width == 32 ? 23 : 52;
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
    const bool gathers = kind >= FCOLLECT && kind <= ALLTOALLV;
    const bool scatters = (kind >= ALLTOALL && kind <= ALLTOALLV) || kind == REDUCE_SCATTER;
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
        if (trial.placement != APART && kind == REDUCE_SCATTER)
            return source_at() + (trial.placement == IN_PLACE ? rank * trial.count * element : 0);
        return COUNTS_BYTES + MARGIN + trial.dest_skew * element;
    }

    size_t source_at() const
    {
        if (trial.placement == APART || scatters)
            return COUNTS_BYTES + MARGIN + dest_room + trial.source_skew * element;
        return dest_at() + (gathers ? received_before(rank) * element : 0);
    }

    /* One period of a share. */
    Bytes share(int from, int to) const
    {
        Random random = {key(from, to)};
        Bytes data(std::min(sent(from, to), PERIOD) * element);
        for (size_t at = 0; at < data.size(); at += element) {
            const uint64_t bits = random_element(trial.collective.type, trial.collective.op, random);
            memcpy(&data[at], &bits, element);
        }
        return data;
    }

    /* Returns where the next share goes. */
    unsigned char *lay(unsigned char *to, const Bytes &period, size_t count, size_t stride) const
    {
        const size_t run = stride == 1 ? PERIOD : 1;
        for (size_t i = 0; i < count; i += run)
            memcpy(to + i * stride * element, &period[i % PERIOD * element],
                   std::min(run, count - i) * element);
        return to + count * stride * element;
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
            shape};
}

void Trial::before(unsigned char *image) const
{
    const Shape s = {*this};
    unsigned char *to = image + s.source_at();
    for (int m = 0; m < (s.scatters ? s.size : 1); m++) {
        to = s.lay(to, s.share(s.rank, m), s.sent(s.rank, m), s.source_stride);
        if (s.kind == ALLTOALLV)
            counts_in(image, false)[m] = s.sent(s.rank, m) / s.row;
    }
}

void Trial::after(unsigned char *image, const unsigned char *got) const
{
    const Shape s = {*this};
    before(image);
    if (placement == ONTO_FIRST_SHARE && s.kind == REDUCE_SCATTER) { /* the member's own share is scratch */
        const size_t at = s.source_at() + s.rank * count * s.element;
        memcpy(image + at, got + at, count * s.element);
    }
    unsigned char *to = image + s.dest_at();
    std::vector<Bytes> shares;
    for (int m = 0; m < s.size; m++) {
        shares.push_back(s.share(m, s.rank));
        if (s.gathers)
            to = s.lay(to, shares[m], s.sent(m, s.rank), s.dest_stride);
        if (s.kind == ALLTOALLV)
            counts_in(image, true)[m] = s.sent(m, s.rank) / s.row;
    }
    if (!s.gathers)
        s.lay(to, s.kind == BROADCAST ? shares[s.root] : fold(collective.type, collective.op, shares), count,
              1);
}

std::string Trial::describe() const
{
    static const char *const placements[] = {"apart", "in place", "onto the first share"};
    const Shape s = {*this};
    const Call c = call(reinterpret_cast<unsigned char *>(4096));
    std::string line = text("%s on %s, count %zu, dest +%zu, source +%zu", collective.name.c_str(),
                            team.describe().c_str(), c.count, s.dest_at() % 256, s.source_at() % 256);
    if (s.kind == BROADCAST)
        line += text(", root %d", s.root);
    if (s.kind == ALLTOALLS)
        line += text(", strides %zu and %zu", s.dest_stride, s.source_stride);
    else if (s.kind == ALLTOALLV)
        line += text(", rows of %zu", s.row);
    else if (s.kind != ALLTOALL)
        line += text(", %s", placements[placement]);
    return collective.form >= THREAD ? line + ", block " + ::describe(c.shape) : line;
}
