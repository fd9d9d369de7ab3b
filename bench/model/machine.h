/* The machine that the model imagines. docs/performance.md gives the source of each figure. */
#ifndef FS_MODEL_MACHINE_H
#define FS_MODEL_MACHINE_H

#include <stdbool.h>
#include <stddef.h>

/* Name, default and meaning. A name's end is its unit. */
#define MODEL_PARAMETERS(X)                                                                   \
    X(flight_us, 2.0, "a small message between CPUs through one switch, with both overheads") \
    X(switch_us, 0.33, "each further switch")                                                 \
    X(overhead_us, 0.3, "a CPU's time to send a message, or to receive one")                  \
    X(nic_GBps, 47, "a GPU's own NIC, each way")                                              \
    X(nvlink_us, 0.6, "what NVLink adds to a flight")                                         \
    X(nvlink_GBps, 376, "out of one GPU")                                                     \
    X(memory_GBps, 2928, "a GPU's reads and writes of its own memory")                        \
    X(block_GBps, 47.1, "a copy by one block")                                                \
    X(host_GBps, 30, "a copy by a CPU")                                                       \
    X(meeting_us, 0.23, "a round among a node's proxies")                                     \
    X(turn_us, 6.7, "from a kernel to its proxy and back")                                    \
    X(chore_us, 0.95, "what a small copy adds to that")                                       \
    X(near_put_us, 1.32, "a put with signal on one GPU")                                      \
    X(far_put_us, 8.6, "what two kernels add to a put with signal between CPUs")              \
    X(kernel_us, 2.74, "a small kernel on a stream")

typedef struct model_machine {
    int gpus, node_gpus;
#define MODEL_FIELD(name, value, meaning) double name;
    MODEL_PARAMETERS(MODEL_FIELD)
} model_machine;

model_machine model_default_machine(void); /* with no number of GPUs */
/* Takes NAME=VALUE. Returns false if there is no such name, or the value is not one that it can have. */
bool model_set(model_machine *machine, const char *setting);
void model_list_parameters(void);

/* From the end of one CPU's overhead to the start of the other's. */
double model_latency_us(const model_machine *machine, int from, int to);

static inline double model_transfer_us(double bytes, double GBps)
{
    return bytes / GBps / 1e3;
}

#endif
