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
    enum { VARIANTS = 1 };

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

/* A collective launch for each application. */
struct Launched : Fused<Dslash<Real>> {
    using Fused::Fused;

    Job prepare(const Chain &chain, int)
    {
        return [=] {
            for (int i = 0; i < chain.length; i++)
                start(Dslash<Real>{gauge, halo, chain[i]}, blocks, stream);
        };
    }
};

/* The same, from a CUDA graph. */
struct Replayed : Launched {
    using Launched::Launched;

    Job prepare(const Chain &chain, int variant)
    {
        cudaGraph_t graph;
        cudaGraphExec_t made;
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        Launched::prepare(chain, variant)();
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
        for (int i = 0; i < chain.length; i++)
            sync_and_apply(gauge, halo, chain[i]);
    }
};

/* One kernel for all applications, with a grid sync between them, as in the example's solver. */
struct Persistent : Fused<WholeChain> {
    using Fused::Fused;

    Job prepare(const Chain &chain, int)
    {
        return [=] { start(WholeChain{gauge, halo, chain}, blocks, stream); };
    }
};

} // namespace bench

#endif
