/* Faces sent and awaited by the kernel that does the arithmetic, whose grid is resident. */
#ifndef FS_BENCH_BY_KERNEL_H
#define FS_BENCH_BY_KERNEL_H

#include "ways.h"

#include <memory>

namespace bench
{

template <class Work> class Fused
{
  public:
    Fused(const Gauge<Real> &g, cudaStream_t s)
        : gauge(g), stream(s), halo(create_halo<Real>(g.lattice)),
          blocks(blocks_for<Work>(tasks_of(g.lattice), 0))
    {
    }
    Fused(const Fused &) = delete;
    ~Fused()
    {
        farside_halo_destroy(halo);
    }

  protected:
    const Gauge<Real> gauge;
    const cudaStream_t stream;
    farside_halo_t *const halo;
    const int blocks;
};

/* A kernel for each application, launched by the CPU or replayed from a graph. */
struct Launched : Fused<Dslash<Real>> {
    enum { REPLAYS = 1, VARIANTS = 2 };
    using Fused::Fused;

    Job prepare(const Chain &chain, int variant)
    {
        const Job launch_each = [=] {
            for (int i = 0; i < chain.length; i++)
                enqueue(Dslash<Real>{gauge, halo, chain[i]}, blocks * THREADS, stream);
        };
        return variant & REPLAYS ? captured(launch_each) : launch_each;
    }

    Job captured(const Job &job)
    {
        cudaGraph_t graph;
        cudaGraphExec_t made;
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        job();
        CUDA(cudaStreamEndCapture(stream, &graph));
        CUDA(cudaGraphInstantiate(&made, graph, 0));
        CUDA(cudaGraphDestroy(graph));
        CUDA(cudaGraphUpload(made, stream));
        const std::shared_ptr<CUgraphExec_st> ready(made, cudaGraphExecDestroy);
        return [=] { CUDA(cudaGraphLaunch(ready.get(), stream)); };
    }
};

struct WholeChain {
    Gauge<Real> gauge;
    farside_halo_t *halo;
    Chain chain;

    HERE void operator()() const
    {
        for (int i = 0; i < chain.length; i++) {
            sync_grid();
            dslash::apply(gauge, halo, chain[i]);
        }
    }
};

/* One kernel for all applications, with a grid sync between them, as in the example's solver. */
struct Persistent : Fused<WholeChain> {
    enum { VARIANTS = 1 };
    using Fused::Fused;

    Job prepare(const Chain &chain, int)
    {
        return [=] { start(WholeChain{gauge, halo, chain}, blocks, stream); };
    }
};

} // namespace bench

#endif
