/* Groups a team's members by node, in the order of the nodes and then of the ranks. */
#pragma once

#include "device/abi.h"

/* `nodes` has a number for each rank, equal for members that are near each other. Returns false if memory is
 * short. */
bool fs_hierarchy_open(fs_hierarchy *hierarchy, const int *nodes, int size, int rank);
void fs_hierarchy_close(fs_hierarchy *hierarchy);

/* The most that a team's tables take. */
static inline size_t fs_hierarchy_bytes(int size)
{
    return 3 * (size_t)size * sizeof(int32_t);
}

/* Copies the tables to `memory`, and returns a hierarchy for a reader that sees that memory at `mapped`. */
fs_hierarchy fs_hierarchy_copy(const fs_hierarchy *hierarchy, int size, int32_t *memory,
                               const int32_t *mapped);
