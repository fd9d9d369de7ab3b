/* Runs threads as PE 0's kernels, with the calling thread as the proxy and the rest of the job. */
#ifndef FS_TEST_SIM_NET_KERNELS_H
#define FS_TEST_SIM_NET_KERNELS_H

#include "device/request_fifo.h"
#include "test/sim/net/fixture.h"

/* Opens the fixture with a request FIFO that has already served that many tickets. */
void kernels_open(uint64_t seed, uint64_t first_ticket);
uint64_t kernels_tickets(void);

/* One block. The proxy starts once `head_start` tickets have been taken, or all threads have ended. */
void kernels_run(void (*kernel)(unsigned thread), unsigned threads, uint64_t head_start);

/* The thread's next requests are made by these lanes of one warp at once. It plays them in turn. */
void kernels_converge(unsigned lanes);

#endif
