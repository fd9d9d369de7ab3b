/* Faces by MPI through pinned host buffers, while the GPU works on the interior. Each kernel either reaches
 * the pinned buffer itself, or has a copy engine do it. */
#ifndef FS_BENCH_BY_MPI_H
#define FS_BENCH_BY_MPI_H

#include "ways.h"

namespace bench
{

class ByMpi : public CpuDriven
{
  public:
    enum { COPIES_OUT = 1, COPIES_IN = 2, PACKS_ASIDE = 4, VARIANTS = 8 };

    ByMpi(const Gauge<Real> &g, cudaStream_t s) : CpuDriven(g, s), gpu_out(2 * bytes), gpu_in(2 * bytes)
    {
        CUDA(cudaMallocHost(&host_out, 2 * bytes));
        CUDA(cudaMallocHost(&host_in, 2 * bytes));
        for (int t = 0; t < 2; t++)
            for (const int face : faces) {
                const size_t at = t * bytes + offsets[face];
                messages[t].add(face, gauge.lattice.neighbour[face], host_out + at, host_in + at,
                                size_of(face));
            }
    }
    ~ByMpi() override
    {
        CUDA(cudaFreeHost(host_in));
        CUDA(cudaFreeHost(host_out));
    }

    /* This turn's buffers are free: the last application saw its pack end, and so all kernels before that. */
    void apply(const Hop<Real> &hop, int variant) override
    {
        const size_t at = turn * bytes;
        const bool copies = variant & COPIES_OUT;
        const cudaStream_t sending =
            launch_pack(hop, boxes_in(copies ? (char *)gpu_out : host_out), variant & PACKS_ASIDE, copies);
        if (copies)
            CUDA(cudaMemcpyAsync(host_out + at, gpu_out + at, bytes, cudaMemcpyDeviceToHost, sending));
        CUDA(cudaEventRecord(moved, sending));
        launch<WITHIN>(stream, hop);
        messages[turn].expect();
        poll(moved);
        messages[turn].send_and_receive();
        if (variant & COPIES_IN) {
            CUDA(cudaMemcpyAsync(gpu_in + at, host_in + at, bytes, cudaMemcpyHostToDevice, aside));
            CUDA(cudaEventRecord(moved, aside));
            CUDA(cudaStreamWaitEvent(stream, moved, 0));
        }
        launch<ACROSS>(stream, hop, boxes_in(variant & COPIES_IN ? (char *)gpu_in : host_in));
        messages[turn].finish();
        turn = 1 - turn;
    }

  private:
    const Array<char> gpu_out, gpu_in;
    char *host_out, *host_in;
    Messages messages[2];
};

} // namespace bench

#endif
