/* QUDA's fused halo exchange: one ordinary launch, larger than the GPU, whose first blocks pack and send and
 * whose last ones wait. There is no fence, quiet or acknowledgement. Two buffers are enough, since a PE
 * begins epoch n + 2 only on its neighbours' signals for n + 1, which they send after finishing n. */
#include "quda.h"

enum { THREADS = 256, BLOCKS_A_FACE = 4, PACKERS = FACES * BLOCKS_A_FACE, INTERIOR = 1200 };

static __device__ void raise_flag(const Lattice &l, int face, int epoch)
{
    nvshmemx_signal_op(&l.flags[opposite(face)], epoch, NVSHMEM_SIGNAL_SET, l.neighbours[face]);
}

static __device__ void pack(const Lattice &l, Policy policy, int face, int epoch)
{
    const int turn = epoch % 2, pe = l.neighbours[face], words = length(epoch + face);
    int *send = l.ghosts->send[turn][face], *receive = l.ghosts->receive[turn][opposite(face)];
    int *packed = l.mapped[face] ? l.mapped[face]->receive[turn][opposite(face)] : send;
    if (blockIdx.x % BLOCKS_A_FACE == 0)
        lag(epoch);
    for (int i = blockIdx.x % BLOCKS_A_FACE * THREADS + threadIdx.x; i < words; i += BLOCKS_A_FACE * THREADS)
        packed[i] = word(epoch, nvshmem_my_pe() * FACES + face, i);
    if (!comes_last(&l.tickets[face], BLOCKS_A_FACE, l.mapped[face]) || threadIdx.x != 0)
        return;

    if (l.mapped[face]) {
        raise_flag(l, face, epoch);
    } else if (policy == PUT_WITH_SIGNAL) {
        nvshmem_putmem_signal_nbi(receive, send, words * sizeof(int), &l.flags[opposite(face)], epoch,
                                  NVSHMEM_SIGNAL_SET, pe);
    } else {
        nvshmem_putmem_nbi(receive, send, words * sizeof(int), pe);
        if (policy == PUT_THEN_SIGNAL)
            raise_flag(l, face, epoch);
    }
}

/* From the end, which is the last to arrive. */
static __device__ void read_ghost(const Lattice &l, int face, int epoch)
{
    const int from = opposite(face), sender = l.neighbours[face] * FACES + from;
    if (threadIdx.x == 0)
        nvshmem_signal_wait_until(&l.flags[face], NVSHMEM_CMP_GE, epoch);
    __syncthreads();
    for (int i = length(epoch + from) - 1 - threadIdx.x; i >= 0; i -= THREADS)
        EXPECT_EQ(l.tally, epoch, l.ghosts->receive[epoch % 2][face][i], word(epoch, sender, i));
}

static __global__ void pack_far_faces(Lattice l, int epoch)
{
    const int face = blockIdx.x / BLOCKS_A_FACE;
    if (!l.mapped[face])
        pack(l, PUT_IN_AN_EARLIER_KERNEL, face, epoch);
}

static __global__ void dslash(Lattice l, Policy policy, int epoch)
{
    const int face = blockIdx.x / BLOCKS_A_FACE;
    if (blockIdx.x >= PACKERS + INTERIOR)
        read_ghost(l, blockIdx.x - PACKERS - INTERIOR, epoch);
    else if (blockIdx.x >= PACKERS)
        return;
    else if (l.mapped[face] || policy != PUT_IN_AN_EARLIER_KERNEL)
        pack(l, policy, face, epoch);
    else if (blockIdx.x % BLOCKS_A_FACE == 0 && threadIdx.x == THREADS - 1)
        raise_flag(l, face, epoch);
}

void apply_dslash(const Lattice &lattice, Policy policy, int epoch)
{
    if (policy == PUT_IN_AN_EARLIER_KERNEL)
        pack_far_faces<<<PACKERS, THREADS>>>(lattice, epoch);
    dslash<<<PACKERS + INTERIOR + FACES, THREADS>>>(lattice, policy, epoch);
    CUDA(cudaGetLastError());
}
