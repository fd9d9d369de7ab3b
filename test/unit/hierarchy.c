/* Checks a team's hierarchy against the plain definition, for random ways to group a team. */
#include "host/coll/hierarchy.h"
#include "test/common/runner.h"

enum { MOST = 40, ROUNDS = 3000 };

/* Members of the group that has the index-th lowest number, in rank order. Returns their count. */
static int members_of(const int *numbers, int size, int index, int *members)
{
    int count = 0;
    for (int number = 0; number < MOST && index >= 0; number++) {
        count = 0;
        for (int rank = 0; rank < size; rank++)
            if (numbers[rank] == number)
                members[count++] = rank;
        index -= count > 0;
    }
    return index < 0 ? count : 0;
}

static void check(const int *numbers, int size, int me)
{
    fs_hierarchy hierarchy;
    int members[MOST], order[MOST], groups = 0, widest = 0, seen = 0, my_group = -1, my_place = -1;
    bool in_order = true;
    CHECK(fs_hierarchy_open(&hierarchy, numbers, size, me));
    for (int count; (count = members_of(numbers, size, groups, members)) > 0; groups++) {
        CHECK_EQ(fs_hierarchy_count(&hierarchy, groups), count);
        widest = count > widest ? count : widest;
        for (int place = 0, found_group, found_place; place < count; place++) {
            CHECK_EQ(fs_hierarchy_rank(&hierarchy, groups, place), members[place]);
            CHECK_EQ(fs_hierarchy_rank(&hierarchy, groups, place + 2 * count), members[place]);
            fs_hierarchy_locate(&hierarchy, members[place], &found_group, &found_place);
            CHECK(found_group == groups && found_place == place);
            if (members[place] == me)
                my_group = groups, my_place = place;
            in_order &= members[place] == seen;
            order[seen++] = members[place];
        }
    }
    CHECK(hierarchy.groups == groups && hierarchy.widest == widest && hierarchy.mine == my_group);
    CHECK_EQ(hierarchy.ranks == NULL, in_order);
    CHECK_EQ(hierarchy.starts == NULL, groups * widest == size);

    const fs_hierarchy flat = fs_hierarchy_flatten(&hierarchy, size, my_place);
    CHECK(flat.groups == seen && fs_hierarchy_rank(&flat, flat.mine, 0) == me);
    for (int i = 0; i < seen; i++)
        CHECK(fs_hierarchy_count(&flat, i) == 1 && fs_hierarchy_rank(&flat, i, 1) == order[i]);
    fs_hierarchy_close(&hierarchy);
}

/* In blocks, in reversed blocks, dealt round, and at random. */
TEST(hierarchies_follow_their_definition)
{
    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        const uint64_t size = 1 + next_random(&seed) % MOST, width = 1 + next_random(&seed) % size;
        int numbers[MOST];
        for (uint64_t rank = 0; rank < size; rank++) {
            const uint64_t ways[] = {rank / width, (size - 1 - rank) / width, rank % width,
                                     next_random(&seed) % width};
            numbers[rank] = (int)ways[round % 4];
        }
        check(numbers, (int)size, (int)(next_random(&seed) % size));
    }
}
