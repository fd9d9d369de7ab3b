/* Gives each trial of a batch a room of its own in one allocation, so that none has to wait for a reset. */
#include "batch.h"

#include <unistd.h>

Trial make_trial(const Collective &collective, const Team &team, size_t count, Random &random)
{
    const size_t positions = 32 / collective.type.bytes, skew = random.below(positions);
    const int alignment = random.below(3); /* aligned, skewed alike, skewed differently */
    const Placement placement = random.below(3)                                        ? APART
                                : collective.kind == REDUCE_SCATTER && random.below(2) ? ONTO_FIRST_SHARE
                                                                                       : IN_PLACE;
    return {collective,
            team,
            count,
            placement,
            alignment ? skew : 0,
            alignment == 2 ? random.below(positions)
            : alignment    ? skew
                           : 0,
            random.next()};
}

Trial make_trial(const Collective &collective, const Team &team, Random &random)
{
    const size_t threshold = (32 << 10) / team.size();
    const size_t large = collective.form <= STREAM  ? 256 << 10
                         : collective.form == BLOCK ? 64 << 10
                                                    : threshold;
    const int rng = random.below(job.quick ? 7 : 10);
    const size_t bytes = rng < 4   ? random.below(200U)
                         : rng < 6 ? random.below(4096U)
                         : rng < 9 ? threshold - 64 + random.below(256U)
                                   : large + random.below(large);
    return make_trial(collective, team, bytes / collective.type.bytes, random);
}

Batch::Batch(const std::vector<Trial> &trials, bool symmetric) : symmetric(symmetric)
{
    for (const Trial &trial : trials) {
        if (trial.team.rank() >= 0) {
            entries.push_back({trial, bytes, nullptr});
            CUDA(cudaEventCreateWithFlags(&entries.back().done, cudaEventDisableTiming));
        }
        bytes += trial.room();
    }
    doing("setting up %zu trials in %zu bytes", trials.size(), bytes);
    if (symmetric)
        memory = static_cast<unsigned char *>(nvshmem_malloc(bytes));
    else
        CUDA(cudaMalloc(&memory, bytes));
    CHECK(memory);
    reset();
}

Batch::~Batch()
{
    for (const Entry &entry : entries)
        CUDA(cudaEventDestroy(entry.done));
    if (symmetric)
        nvshmem_free(memory);
    else
        CUDA(cudaFree(memory));
}

void Batch::reset()
{
    Bytes image(bytes, GUARD);
    for (const Entry &entry : entries)
        entry.trial.before(&image[entry.offset]);
    copy(memory, image.data(), bytes);
    nvshmem_barrier_all();
}

void Batch::issue(cudaStream_t stream, bool traced)
{
    traced_up_to = waited_up_to = 0;
    for (const Entry &entry : entries) {
        const Trial &trial = entry.trial;
        const bool by_host = trial.collective.form == HOST;
        const uint64_t rng = scramble(trial.seed + job.me);
        if (by_host) /* a team runs one collective at a time */
            wait();
        doing("calling %s", trial.describe().c_str());
        if (traced && rng % 8 == 0 && by_host)
            usleep(rng / 8 % 200);
        else if (traced && rng % 8 == 0)
            delay(stream, int(rng / 8 % 200));
        if (const int error = trial.collective.issue(trial.call(memory + entry.offset), stream))
            give_up(text("it returned %d", error));
        if (traced)
            CUDA(cudaEventRecord(entries[traced_up_to++].done, stream));
    }
}

void Batch::wait()
{
    for (; waited_up_to < traced_up_to; waited_up_to++) {
        doing("waiting for %s", entries[waited_up_to].trial.describe().c_str());
        CUDA(cudaEventSynchronize(entries[waited_up_to].done));
    }
}

void Batch::check()
{
    wait();
    CUDA(cudaDeviceSynchronize());
    /* Before any barrier: a collective is complete on a member when it ends there. */
    const Bytes got = download(memory, bytes);
    Bytes want(bytes, GUARD);
    for (const Entry &entry : entries) {
        doing("%s", entry.trial.describe().c_str());
        entry.trial.after(&want[entry.offset], &got[entry.offset]);
        if (!expect_same(&got[entry.offset], &want[entry.offset], entry.trial.room(),
                         entry.trial.dest_offset()))
            memcpy(&want[entry.offset], &got[entry.offset], entry.trial.room()); /* reported once */
    }
    doing("the rooms of teams that this PE is not in");
    expect_same(got.data(), want.data(), bytes);
}

void run_trials(const std::vector<Trial> &trials, bool symmetric)
{
    const size_t most = 100;
    for (size_t first = 0; first < trials.size(); first += most) {
        Batch batch({trials.begin() + first, trials.begin() + std::min(first + most, trials.size())},
                    symmetric);
        batch.issue(job.streams[0]);
        batch.check();
    }
}
