/* Groups a team's members by node: a group is a set of members that are near each other, in rank order. A
 * member's local rank is its index within its group. */
#pragma once

#include <stdbool.h>

/* A table is NULL if its contents can be computed, so a regular team of any size takes no memory. */
typedef struct fs_hierarchy {
    /* The number of groups, this member's group, and the size of the largest. */
    int groups, mine, widest;
    int *ranks;  /* all ranks, group by group; NULL if that is 0, 1, 2 and so on */
    int *starts; /* each group's start in `ranks`, then the end; NULL if all groups are the same size */
} fs_hierarchy;

/* `groups` has a number for each rank, equal within a group. Returns false if memory is short. */
bool fs_hierarchy_open(fs_hierarchy *hierarchy, const int *groups, int size, int rank);
void fs_hierarchy_close(fs_hierarchy *hierarchy);

int fs_hierarchy_count(const fs_hierarchy *hierarchy, int group);
/* The team rank of a group's member. `local_rank` wraps around in a group that has fewer members. */
int fs_hierarchy_rank(const fs_hierarchy *hierarchy, int group, int local_rank);
void fs_hierarchy_locate(const fs_hierarchy *hierarchy, int rank, int *group, int *local_rank);
/* A hierarchy in the same order, in which each member is its own group. `local_rank` is this member's. The
 * result borrows the tables. */
fs_hierarchy fs_hierarchy_flatten(const fs_hierarchy *hierarchy, int size, int local_rank);
