/* Sorts a team's members into groups. */
#include "host/coll/hierarchy.h"

#include <stdlib.h>

static int by_group(const void *a, const void *b, void *groups)
{
    const int left = *(const int *)a, right = *(const int *)b, *group = groups;
    return group[left] != group[right] ? group[left] - group[right] : left - right;
}

bool fs_circle_open(fs_circle *circle, const int *groups, int size, int rank)
{
    int *ranks = calloc((size_t)size, sizeof *ranks), *starts = calloc((size_t)size + 1, sizeof *starts);
    bool in_order = true;
    *circle = (fs_circle){.ranks = ranks, .starts = starts};
    if (!ranks || !starts)
        return false;
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    qsort_r(ranks, (size_t)size, sizeof *ranks, by_group, (void *)groups);
    for (int i = 0; i < size; i++) {
        in_order = in_order && ranks[i] == i;
        if (ranks[i] == rank)
            circle->mine = circle->groups;
        if (i + 1 < size && groups[ranks[i + 1]] == groups[ranks[i]])
            continue;
        if (i + 1 - starts[circle->groups] > circle->widest)
            circle->widest = i + 1 - starts[circle->groups];
        starts[++circle->groups] = i + 1;
    }
    if (in_order)
        free(ranks), circle->ranks = NULL;
    if ((long)circle->groups * circle->widest == size)
        free(starts), circle->starts = NULL;
    return true;
}

void fs_circle_close(fs_circle *circle)
{
    free(circle->ranks);
    free(circle->starts);
    *circle = (fs_circle){0};
}

static int start_of(const fs_circle *circle, int group)
{
    return circle->starts ? circle->starts[group] : group * circle->widest;
}

int fs_circle_count(const fs_circle *circle, int group)
{
    return start_of(circle, group + 1) - start_of(circle, group);
}

int fs_circle_rank(const fs_circle *circle, int group, int place)
{
    const int index = start_of(circle, group) + place % fs_circle_count(circle, group);
    return circle->ranks ? circle->ranks[index] : index;
}

void fs_circle_locate(const fs_circle *circle, int rank, int *group, int *place)
{
    for (*group = 0; *group < circle->groups; ++*group)
        for (*place = 0; *place < fs_circle_count(circle, *group); ++*place)
            if (fs_circle_rank(circle, *group, *place) == rank)
                return;
}

fs_circle fs_circle_flatten(const fs_circle *circle, int size, int place)
{
    return (fs_circle){size, start_of(circle, circle->mine) + place, 1, circle->ranks, NULL};
}
