/* Orders the trials of pairs of PEs, so that as many run at once as can without slowing each other.
 *
 * A lane stands for what a trial needs to itself at one end: cores, a GPU or a NIC. In round r, PE p is
 * paired with PE r - p, modulo the number of PEs. Each lane serves its trials in turn, and whoever is done
 * with a lane tells the next pair. So there is no barrier, at which idle PEs would spin beside the
 * measurements. */
#pragma once

#include <stdbool.h>

/* Group and lane numbers are less than the number of PEs. */
typedef struct fs_info_place {
    int group; /* of the PEs whose memory is mapped */
    int near_lane, far_lane;
} fs_info_place;

typedef struct fs_info_step {
    int peer;
    int waits;   /* for so many lanes to be handed to this pair: 0 to 2 */
    int next[2]; /* the pair that this PE then hands its lane to, or -1 */
} fs_info_step;

typedef struct fs_info_schedule {
    fs_info_step *steps; /* from malloc */
    int count;
    int depth; /* the longest chain of trials, the same on all PEs */
} fs_info_schedule;

/* One PE's part. `wanted` says of each pair a < b, at a * pes + b, whether to try it. */
fs_info_schedule fs_info_schedule_make(const fs_info_place *places, int pes, const bool *wanted, int me);
