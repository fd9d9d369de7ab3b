/* Faces into the neighbour's GPU memory over CUDA IPC, driven by the CPU while the GPU works on the interior.
 * A pack kernel writes there itself, or a copy engine does, or spare blocks of the interior's kernel. An
 * empty MPI message then tells the neighbour that the faces have landed, or only that an event has been
 * recorded for its stream to wait on. */
#ifndef FS_BENCH_BY_IPC_H
#define FS_BENCH_BY_IPC_H

#include "ways.h"

#include <map>

namespace bench
{

class ByIpc : public CpuDriven
{
  public:
    enum { SHARES_EVENTS = 1, COPIES = 2, PACKS_ASIDE = 4, PACKS_WITHIN = 8, VARIANTS = 10 };

    ByIpc(const Gauge<Real> &g, cudaStream_t s) : CpuDriven(g, s), outboxes(2 * bytes), inboxes(2 * bytes)
    {
        Handles mine;
        CUDA(cudaIpcGetMemHandle(&mine.inboxes, inboxes));
        for (int t = 0; t < 2; t++) {
            CUDA(cudaEventCreateWithFlags(&sent[t], cudaEventDisableTiming | cudaEventInterprocess));
            CUDA(cudaIpcGetEventHandle(&mine.sent[t], sent[t]));
        }
        std::vector<Handles> all(nvshmem_n_pes());
        MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all.data(), sizeof mine, MPI_BYTE, MPI_COMM_WORLD);
        for (const int face : faces) {
            const int rank = gauge.lattice.neighbour[face];
            messages.add(face, rank, nullptr, nullptr, 0);
            if (peers.count(rank))
                continue;
            Peer &peer = peers[rank];
            CUDA(cudaIpcOpenMemHandle(&peer.inboxes, all[rank].inboxes, cudaIpcMemLazyEnablePeerAccess));
            for (int t = 0; t < 2; t++)
                CUDA(cudaIpcOpenEventHandle(&peer.sent[t], all[rank].sent[t]));
        }
        for (int t = 0; t < 2; t++)
            for (const int face : faces)
                theirs[t].of_face[face] =
                    (char *)peers[gauge.lattice.neighbour[face]].inboxes + t * bytes + offsets[face ^ 1];
    }
    ~ByIpc() override
    {
        for (const auto &[rank, peer] : peers) {
            CUDA(cudaIpcCloseMemHandle(peer.inboxes));
            for (const cudaEvent_t event : peer.sent)
                CUDA(cudaEventDestroy(event));
        }
        MPI_Barrier(MPI_COMM_WORLD); /* nothing is freed that another process has open */
        for (const cudaEvent_t event : sent)
            CUDA(cudaEventDestroy(event));
    }

    void apply(const Hop<Real> &hop, int variant) override
    {
        const Boxes ours = boxes_in(outboxes);
        const bool copies = variant & COPIES;
        cudaStream_t sending = stream;
        if (variant & PACKS_WITHIN)
            launch<PACK | WITHIN>(stream, hop, theirs[turn]);
        else
            sending = launch_pack(hop, copies ? ours : theirs[turn], variant & PACKS_ASIDE, copies);
        if (copies)
            for (const int face : faces)
                CUDA(cudaMemcpyAsync(theirs[turn].of_face[face], ours.of_face[face], size_of(face),
                                     cudaMemcpyDeviceToDevice, sending));
        CUDA(cudaEventRecord(variant & SHARES_EVENTS ? sent[turn] : moved, sending));
        if (!(variant & PACKS_WITHIN))
            launch<WITHIN>(stream, hop);
        if (variant & SHARES_EVENTS &&
            variant & PACKS_ASIDE) /* the next application overwrites what is packed */
            CUDA(cudaStreamWaitEvent(stream, sent[turn], 0));
        messages.expect();
        if (!(variant & SHARES_EVENTS))
            poll(moved);
        messages.send_and_receive();
        if (variant & SHARES_EVENTS)
            for (const auto &[rank, peer] : peers)
                CUDA(cudaStreamWaitEvent(stream, peer.sent[turn], 0));
        launch<ACROSS>(stream, hop, boxes_in(inboxes));
        messages.finish();
        turn = 1 - turn;
    }

  private:
    struct Handles {
        cudaIpcMemHandle_t inboxes;
        cudaIpcEventHandle_t sent[2];
    };
    struct Peer {
        void *inboxes;
        cudaEvent_t sent[2];
    };

    const Array<char> outboxes, inboxes;
    cudaEvent_t sent[2];
    std::map<int, Peer> peers;
    Boxes theirs[2] = {};
    Messages messages;
};

} // namespace bench

#endif
