/* A job whose PEs are nets in one thread, with real out-of-band connections on loopback and the hardware of
 * world.h. */
#ifndef FS_TEST_SIM_NET_FIXTURE_H
#define FS_TEST_SIM_NET_FIXTURE_H

#include "test/common/runner.h"
#include "test/sim/net/world.h"
#include "transports/engine/net.h"

enum {
    PES = 3,
    SEGMENT_BYTES = 4 << 20,
    PIECE_BYTES = 320 << 10,
    FIRST_BYTES = 7 * PIECE_BYTES,
    TOKEN = 0x70ce2
};

typedef struct fixture_state {
    fs_net *nets[PES];
    size_t sizes[FS_SEGMENTS];
    bool asleep[PES];
    bool has_kernels; /* on PE 0, which then never sleeps */
    bool may_fail, failed[PES];
    void (*watch)(void); /* called whenever memory may have changed */
} fixture_state;

extern fixture_state fixture;
/* Keeps its contents from one job to the next. */
extern char memory[PES][FS_SEGMENTS][SEGMENT_BYTES];

void fixture_open(world_shape shape);
void fixture_close(void);
/* Adds a piece to a heap on all PEs, if there is room. */
void fixture_grow(fs_segment segment);
void fixture_submit(int pe, fs_op *op);
void fixture_rebind(int pe);

/* One tick. PEs sleep whenever fs_net_arm lets them. Returns false if all do, and nothing is under way. */
bool fixture_step(void);
/* The same for a caller who waits for something: it fails the test if that can never come. */
void fixture_wait(void);
/* Submits the op, and waits until it is done. Returns its value. */
uint64_t fixture_run(int pe, fs_op op);

#endif
