/* Groups a team's members by node. */
#include "host/coll/hierarchy.h"

#include <stdlib.h>

static int by_group(const void *a, const void *b, void *groups)
{
    const int left = *(const int *)a, right = *(const int *)b, *group = groups;
    return group[left] != group[right] ? group[left] - group[right] : left - right;
}

bool fs_hierarchy_open(fs_hierarchy *hierarchy, const int *groups, int size, int rank)
{
    int *ranks = calloc((size_t)size, sizeof *ranks), *starts = calloc((size_t)size + 1, sizeof *starts);
    bool in_order = true;
    *hierarchy = (fs_hierarchy){.ranks = ranks, .starts = starts};
    if (!ranks || !starts)
        return false;
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    qsort_r(ranks, (size_t)size, sizeof *ranks, by_group, (void *)groups);
    for (int i = 0; i < size; i++) {
        in_order = in_order && ranks[i] == i;
        if (ranks[i] == rank)
            hierarchy->mine = hierarchy->groups;
        if (i + 1 < size && groups[ranks[i + 1]] == groups[ranks[i]])
            continue;
        if (i + 1 - starts[hierarchy->groups] > hierarchy->widest)
            hierarchy->widest = i + 1 - starts[hierarchy->groups];
        starts[++hierarchy->groups] = i + 1;
    }
    if (in_order)
        free(ranks), hierarchy->ranks = NULL;
    if ((long)hierarchy->groups * hierarchy->widest == size)
        free(starts), hierarchy->starts = NULL;
    return true;
}

void fs_hierarchy_close(fs_hierarchy *hierarchy)
{
    free(hierarchy->ranks);
    free(hierarchy->starts);
    *hierarchy = (fs_hierarchy){0};
}

static int start_of(const fs_hierarchy *hierarchy, int group)
{
    return hierarchy->starts ? hierarchy->starts[group] : group * hierarchy->widest;
}

int fs_hierarchy_count(const fs_hierarchy *hierarchy, int group)
{
    return start_of(hierarchy, group + 1) - start_of(hierarchy, group);
}

int fs_hierarchy_rank(const fs_hierarchy *hierarchy, int group, int local_rank)
{
    const int index = start_of(hierarchy, group) + local_rank % fs_hierarchy_count(hierarchy, group);
    return hierarchy->ranks ? hierarchy->ranks[index] : index;
}

void fs_hierarchy_locate(const fs_hierarchy *hierarchy, int rank, int *group, int *local_rank)
{
    for (*group = 0; *group < hierarchy->groups; ++*group)
        for (*local_rank = 0; *local_rank < fs_hierarchy_count(hierarchy, *group); ++*local_rank)
            if (fs_hierarchy_rank(hierarchy, *group, *local_rank) == rank)
                return;
}

fs_hierarchy fs_hierarchy_flatten(const fs_hierarchy *hierarchy, int size, int local_rank)
{
    return (fs_hierarchy){size, start_of(hierarchy, hierarchy->mine) + local_rank, 1, hierarchy->ranks, NULL};
}
