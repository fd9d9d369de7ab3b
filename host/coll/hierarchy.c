/* Groups a team's members by node. */
#include "host/coll/hierarchy.h"

#include <stdlib.h>

static int by_node(const void *a, const void *b, void *nodes)
{
    const int left = *(const int32_t *)a, right = *(const int32_t *)b, *node = nodes;
    return node[left] != node[right] ? node[left] - node[right] : left - right;
}

bool fs_hierarchy_open(fs_hierarchy *hierarchy, const int *nodes, int size, int rank)
{
    int32_t *ranks = calloc(2 * (size_t)size, sizeof *ranks),
            *starts = calloc((size_t)size + 1, sizeof *starts);
    bool in_order = true;
    *hierarchy = (fs_hierarchy){.ranks = ranks, .starts = starts};
    if (!ranks || !starts)
        return false;
    int32_t *positions = ranks + size;
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    qsort_r(ranks, (size_t)size, sizeof *ranks, by_node, (void *)nodes);
    for (int i = 0; i < size; i++) {
        in_order = in_order && ranks[i] == i, positions[ranks[i]] = i;
        if (ranks[i] == rank)
            hierarchy->node = hierarchy->nodes, hierarchy->position = i;
        if (i + 1 < size && nodes[ranks[i + 1]] == nodes[ranks[i]])
            continue;
        if (i + 1 - starts[hierarchy->nodes] > hierarchy->widest)
            hierarchy->widest = i + 1 - starts[hierarchy->nodes];
        starts[++hierarchy->nodes] = i + 1;
    }
    hierarchy->positions = in_order ? NULL : positions;
    if (in_order)
        free(ranks), hierarchy->ranks = NULL;
    if ((long)hierarchy->nodes * hierarchy->widest == size)
        free(starts), hierarchy->starts = NULL;
    return true;
}

void fs_hierarchy_close(fs_hierarchy *hierarchy)
{
    free((void *)hierarchy->ranks);
    free((void *)hierarchy->starts);
    *hierarchy = (fs_hierarchy){0};
}

fs_hierarchy fs_hierarchy_copy(const fs_hierarchy *hierarchy, int size, int32_t *memory,
                               const int32_t *mapped)
{
    const size_t both = 2 * (size_t)size;
    fs_hierarchy copy = *hierarchy;
    if (hierarchy->ranks) {
        memcpy(memory, hierarchy->ranks, both * sizeof *memory);
        copy.ranks = mapped, copy.positions = mapped + size;
    }
    if (hierarchy->starts) {
        memcpy(memory + both, hierarchy->starts, (size_t)hierarchy->nodes * sizeof *memory);
        copy.starts = mapped + both;
    }
    return copy;
}
