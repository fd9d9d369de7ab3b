/* Makes teams, and keeps beside each the list of members that it should have. */
#include "teams.h"

#include <numeric>
#include <shmem.h>

Team Team::world()
{
    Team all = {NVSHMEM_TEAM_WORLD, std::vector<int>(job.n_pes)};
    std::iota(all.members.begin(), all.members.end(), 0);
    return all;
}

Team Team::split(int start, int stride, int count) const
{
    Team part = {NVSHMEM_TEAM_INVALID, {}};
    for (int i = 0; i < count; i++)
        part.members.push_back(members[start + i * stride]);
    doing("making %s", part.describe().c_str());
    if (rank() >= 0)
        CHECK(nvshmem_team_split_strided(handle, start, stride, count, nullptr, 0, &part.handle) == 0);
    CHECK((part.handle != NVSHMEM_TEAM_INVALID) == (part.rank() >= 0));
    return part;
}

Team Team::of(const std::vector<int> &members)
{
    Team team = {NVSHMEM_TEAM_INVALID, members};
    nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
    doing("making %s", team.describe().c_str());
    auto *id = static_cast<uint64_t *>(shmem_malloc(sizeof(uint64_t)));
    CHECK(id);
    if (job.me == members[0])
        CHECK(nvshmemx_team_get_uniqueid(id) == 0);
    shmem_uint64_broadcast(SHMEM_TEAM_WORLD, id, id, 1, members[0]);
    config.uniqueid = *id;
    if (team.rank() >= 0)
        CHECK(nvshmemx_team_init(&team.handle, &config, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID, team.size(),
                                 team.rank()) == 0);
    shmem_free(id);
    return team;
}

Team Team::built_in(nvshmem_team_t handle)
{
    Team team = {handle, {}};
    for (int pe = 0; pe < job.n_pes; pe++)
        if (handle == NVSHMEM_TEAM_SHARED  ? job.is_near(pe)
            : handle == NVSHMEMX_TEAM_NODE ? job.shares_node(pe)
                                           : pe % job.node_size == job.me % job.node_size)
            team.members.push_back(pe);
    return team;
}

void Team::destroy() const
{
    if (handle > NVSHMEMX_TEAM_SAME_MYPE_NODE)
        nvshmem_team_destroy(handle);
}

int Team::rank_of(int pe) const
{
    const auto found = std::find(members.begin(), members.end(), pe);
    return found == members.end() ? -1 : int(found - members.begin());
}

std::string Team::describe() const
{
    std::string list;
    for (const int pe : members)
        list += text(list.empty() ? "%d" : ",%d", pe);
    return text("team %d {%s}", handle, list.c_str());
}

static Team random_part(const Team &parent, Random &random)
{
    const int start = random.below((parent.size() + 1) / 2), stride = 1 + random.below(2);
    const int most = (parent.size() - 1 - start) / stride + 1;
    return parent.split(start, stride, most - random.below((most + 1) / 2));
}

std::vector<Team> random_teams(Random &random)
{
    const Team world = Team::world();
    /* All PEs must lay the trials out alike, which unequal nodes would not. */
    std::vector<Team> teams = {world, job.n_pes % job.node_size ? world.split(0, 1, job.n_pes)
                                                                : Team::built_in(NVSHMEMX_TEAM_NODE)};
    teams.push_back(random_part(world, random));
    teams.push_back(random_part(teams.back(), random));
    teams.push_back(random_part(world, random));
    std::vector<int> shuffled = world.members;
    for (int i = world.size() - 1; i > 0; i--)
        std::swap(shuffled[i], shuffled[random.below(i)]);
    shuffled.resize(world.size() - (world.size() > 3));
    teams.push_back(Team::of(shuffled));
    return teams;
}

void destroy(const std::vector<Team> &teams)
{
    doing("destroying teams");
    for (auto team = teams.rbegin(); team != teams.rend(); ++team)
        team->destroy();
}
