/* One run of a collective: what one PE's buffers hold before and after it. */
#ifndef TEST_GPU_TRIAL_H
#define TEST_GPU_TRIAL_H

#include "collective.h"
#include "teams.h"

enum Placement { APART, IN_PLACE, ONTO_FIRST_SHARE /* a reduce-scatter with dest == source */ };

/* The same on all PEs. The seed decides the data, the root, the strides and the uneven counts. */
struct Trial {
    Collective collective;
    Team team;
    size_t count; /* the most elements that one member sends to one other */
    Placement placement;
    size_t dest_skew, source_skew; /* in elements, from an aligned address */
    uint64_t seed;

    /* The bytes that hold its buffers with guards around them, a multiple of 256. */
    size_t room() const;
    Call call(unsigned char *base) const;
    /* These two expect `room` bytes of GUARD. */
    void before(unsigned char *image) const;
    void after(unsigned char *image, const unsigned char *got) const;
    size_t dest_offset() const;
    std::string describe() const;
};

#endif
