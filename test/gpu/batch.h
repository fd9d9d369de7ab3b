/* Runs collectives back to back, with no barrier between them, and compares each with its serial result. */
#ifndef TEST_GPU_BATCH_H
#define TEST_GPU_BATCH_H

#include "trial.h"

/* A trial with random alignment, placement and data. */
Trial make_trial(const Collective &collective, const Team &team, size_t count, Random &random);
/* The same with a random count, on either side of the limit between the algorithms. */
Trial make_trial(const Collective &collective, const Team &team, Random &random);

/* All PEs make a batch together. */
class Batch
{
  public:
    Batch(const std::vector<Trial> &trials, bool symmetric);
    Batch(const Batch &) = delete;
    ~Batch();
    void reset();
    /* If `traced`, members come late at random, and a hang is reported with the trial that it is in. */
    void issue(cudaStream_t stream, bool traced = true);
    void wait();
    void check();

  private:
    struct Entry {
        Trial trial;
        size_t offset;
        cudaEvent_t done;
    };
    std::vector<Entry> entries; /* those that this PE is a member of */
    size_t bytes = 0, traced_up_to = 0, waited_up_to = 0;
    unsigned char *memory = nullptr;
    bool symmetric;
};

void run_trials(const std::vector<Trial> &trials, bool symmetric = true);

/* In delays.cu. */
void delay(cudaStream_t stream, int microseconds);

/* Holds a stream back until it is opened, or for a few seconds. */
class Gate
{
  public:
    explicit Gate(cudaStream_t stream);
    /* Returns whether it was still closed, which it is unless the host was made to wait for the stream. */
    bool open();

  private:
    Ordinary<int> flags;
};

#endif
