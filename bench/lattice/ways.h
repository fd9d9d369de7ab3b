/* What the CPU-driven ways of exchanging faces share. They and the fused ways do the same arithmetic. */
#ifndef FS_BENCH_WAYS_H
#define FS_BENCH_WAYS_H

#include "../../examples/dslash/fields.h"
#include "../../examples/dslash/fused.h"

#include <functional>
#include <mpi.h>

namespace bench
{

using namespace dslash;
using Real = float;

/* Applications that feed each other: two hops take turns for half of it, and two more for the rest. */
struct Chain {
    Hop<Real> hops[2][2];
    int length;

    EVERYWHERE const Hop<Real> &operator[](int i) const
    {
        return hops[i >= length / 2][i % 2];
    }
};

/* A way has VARIANTS, of which the benchmark keeps the fastest, and prepare(chain, variant). That gives a
 * job, which may return before the result is there. */
using Job = std::function<void()>;

enum Part { PACK = 1, WITHIN = 2, ACROSS = 4 };

template <int PARTS> struct Step {
    Gauge<Real> gauge;
    Hop<Real> hop;
    Boxes boxes;

    HERE void operator()() const
    {
        if constexpr (PARTS & PACK)
            pack(gauge, hop, boxes);
        if constexpr (PARTS & WITHIN)
            hop_within(gauge, hop);
        if constexpr (PARTS & ACROSS)
            hop_across(gauge, hop, boxes);
    }
};

/* Spins, since a blocking wait would add the wake-up. */
inline void poll(cudaEvent_t event)
{
    cudaError_t state;
    while ((state = cudaEventQuery(event)) == cudaErrorNotReady)
        continue;
    CUDA(state);
}

/* A CPU-driven way has the faces of one turn in one buffer, and alternates between two turns: a neighbour can
 * be one application ahead, and no more. */
class CpuDriven
{
  public:
    Job prepare(const Chain &chain, int variant)
    {
        return [=] {
            for (int i = 0; i < chain.length; i++)
                apply(chain[i], variant);
        };
    }

  protected:
    const Gauge<Real> gauge;
    const cudaStream_t stream;
    cudaStream_t aside;        /* for the faces, beside the interior */
    cudaEvent_t forked, moved; /* `aside` may start; the faces are where they were sent */
    std::vector<int> faces;    /* those that are split */
    size_t offsets[FACES], bytes = 0;
    int turn = 0;

    CpuDriven(const Gauge<Real> &g, cudaStream_t s) : gauge(g), stream(s)
    {
        int least, greatest;
        CUDA(cudaDeviceGetStreamPriorityRange(&least, &greatest));
        CUDA(cudaStreamCreateWithPriority(&aside, cudaStreamNonBlocking, greatest));
        CUDA(cudaEventCreateWithFlags(&forked, cudaEventDisableTiming));
        CUDA(cudaEventCreateWithFlags(&moved, cudaEventDisableTiming));
        for (int face = 0; face < FACES; face++) {
            offsets[face] = bytes, bytes += size_of(face);
            if (size_of(face) > 0)
                faces.push_back(face);
        }
    }
    CpuDriven(const CpuDriven &) = delete;
    virtual ~CpuDriven()
    {
        CUDA(cudaEventDestroy(moved));
        CUDA(cudaEventDestroy(forked));
        CUDA(cudaStreamDestroy(aside));
    }

    virtual void apply(const Hop<Real> &hop, int variant) = 0;

    size_t size_of(int face) const
    {
        return face_bytes<Real>(gauge.lattice, face);
    }

    Boxes boxes_in(char *buffer) const
    {
        Boxes boxes;
        for (int face = 0; face < FACES; face++)
            boxes.of_face[face] = buffer + turn * bytes + offsets[face];
        return boxes;
    }

    /* Each kernel has a thread for each site, since none of them waits. */
    template <int PARTS> void launch(cudaStream_t on, const Hop<Real> &hop, const Boxes &boxes = {}) const
    {
        const int sites = gauge.lattice.sites, packers = tasks_of(gauge.lattice) - sites;
        const int threads = (PARTS & PACK ? packers : 0) + (PARTS == PACK ? 0 : sites);
        kernel<<<(threads + THREADS - 1) / THREADS, THREADS, 0, on>>>(Step<PARTS>{gauge, hop, boxes});
    }

    /* Packs before the interior or beside it. Returns the stream that goes on with the faces, which is
     * `aside` if they are to be copied. */
    cudaStream_t launch_pack(const Hop<Real> &hop, const Boxes &boxes, bool is_aside, bool copies) const
    {
        if (!is_aside)
            launch<PACK>(stream, hop, boxes);
        if (!is_aside && !copies)
            return stream;
        CUDA(cudaEventRecord(forked, stream));
        CUDA(cudaStreamWaitEvent(aside, forked, 0));
        if (is_aside)
            launch<PACK>(aside, hop, boxes);
        return aside;
    }
};

/* One message to and from each face's neighbour, set up once. The tag is the receiver's face. */
class Messages
{
  public:
    Messages() = default;
    Messages(const Messages &) = delete;
    ~Messages()
    {
        for (std::vector<MPI_Request> *requests : {&sends, &receives})
            for (MPI_Request &request : *requests)
                MPI_Request_free(&request);
    }
    void add(int face, int neighbour, const char *from, char *to, size_t bytes)
    {
        MPI_Send_init(from, (int)bytes, MPI_BYTE, neighbour, face ^ 1, MPI_COMM_WORLD, &sends.emplace_back());
        MPI_Recv_init(to, (int)bytes, MPI_BYTE, neighbour, face, MPI_COMM_WORLD, &receives.emplace_back());
    }
    void expect()
    {
        MPI_Startall((int)receives.size(), receives.data());
    }
    void send_and_receive()
    {
        MPI_Startall((int)sends.size(), sends.data());
        MPI_Waitall((int)receives.size(), receives.data(), MPI_STATUSES_IGNORE);
    }
    void finish()
    {
        MPI_Waitall((int)sends.size(), sends.data(), MPI_STATUSES_IGNORE);
    }

  private:
    std::vector<MPI_Request> sends, receives;
};

} // namespace bench

#endif
