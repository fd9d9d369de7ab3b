/* A team's members, in groups of those that are near each other. Within a group they are in rank order. */
#ifndef FS_HOST_COLL_HIERARCHY_H
#define FS_HOST_COLL_HIERARCHY_H

#include <stdbool.h>

/* The tables are NULL where they would say the obvious, so a regular team of any size takes no memory. */
typedef struct fs_hierarchy {
    int groups, mine, widest;
    int *ranks;  /* group after group; NULL if that is 0, 1, 2 and so on */
    int *starts; /* of each group there, and the end; NULL if all are the widest */
} fs_hierarchy;

/* `groups` has a number for each rank, equal within a group. Returns false if memory is short. */
bool fs_hierarchy_open(fs_hierarchy *hierarchy, const int *groups, int size, int rank);
void fs_hierarchy_close(fs_hierarchy *hierarchy);

int fs_hierarchy_count(const fs_hierarchy *hierarchy, int group);
/* The member at that place of the group, counting round a group that has fewer. */
int fs_hierarchy_rank(const fs_hierarchy *hierarchy, int group, int place);
void fs_hierarchy_locate(const fs_hierarchy *hierarchy, int rank, int *group, int *place);
/* The same order, with each member a group. `place` is this member's. It borrows the tables. */
fs_hierarchy fs_hierarchy_flatten(const fs_hierarchy *hierarchy, int size, int place);

#endif
