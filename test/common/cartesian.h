/* What each byte of a Cartesian halo's array must hold, for tests on the host and on the GPU. */
#ifndef TEST_COMMON_CARTESIAN_H
#define TEST_COMMON_CARTESIAN_H

#include "test/common/random.h"

#include <farside_cartesian.h>
#include <stdbool.h>

enum { UNFILLED_GHOST = 0xee };

/* A random shape for `members` PEs, whose cells depend on the place of `rank`. The first member has from 2 to
 * `most` in each dimension. */
static inline farside_cartesian_shape_t any_cartesian(uint64_t seed, int team, int members, int rank,
                                                      unsigned most)
{
    static const size_t cell_bytes[] = {1, 2, 4, 8, 12, 24};
    farside_cartesian_shape_t s = {
        team, {1, 1, 1}, {0}, (farside_reach_t)(1 + draw(&seed, 3)), {0}, {0}, cell_bytes[draw(&seed, 6)]};
    for (int factor = 2; members > 1; factor++)
        for (; members % factor == 0; members /= factor)
            s.pes[draw(&seed, 3)] *= factor;
    for (int k = 0; k < 3; rank /= s.pes[k++]) {
        s.is_periodic[k] = draw(&seed, 3) > 0, s.ghost[k] = (1 + draw(&seed, 5)) / 2;
        s.cells[k] = 2 + draw(&seed, most - 1) + (size_t)(rank % s.pes[k]);
    }
    return s;
}

static inline size_t cartesian_bytes(const farside_cartesian_shape_t *s)
{
    return (s->cells[0] + 2 * s->ghost[0]) * (s->cells[1] + 2 * s->ghost[1]) *
           (s->cells[2] + 2 * s->ghost[2]) * s->cell_bytes;
}

/* From the cell's place in the whole grid, before or after the round. */
static inline unsigned char cartesian_byte(const farside_cartesian_shape_t *s, int rank, uint64_t round,
                                           size_t at, bool is_after)
{
    uint64_t key = round * 64 + at % s->cell_bytes;
    int outside = 0;
    at /= s->cell_bytes;
    for (int k = 0; k < 3; rank /= s->pes[k++]) {
        const size_t width = s->cells[k] + 2 * s->ghost[k];
        const long pes = s->pes[k], place = rank % pes, least = (long)s->cells[k] - place;
        const long all = pes * least + pes * (pes - 1) / 2, own = (long)(at % width) - (long)s->ghost[k];
        const long global = place * least + place * (place - 1) / 2 + own;
        if (!s->is_periodic[k] && (global < 0 || global >= all))
            return UNFILLED_GHOST;
        outside += own < 0 || own >= (long)s->cells[k];
        key = key * 1024 + (uint64_t)((global + all) % all), at /= width;
    }
    return outside > (is_after ? (int)s->reach : 0) ? (unsigned char)UNFILLED_GHOST
                                                    : (unsigned char)scramble(key);
}

#endif
