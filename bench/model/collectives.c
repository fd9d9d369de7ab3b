/* Stands in for all that surrounds the library's schedules: the network, a node's shared memory, and the
 * kernel, which takes its local steps (chores) from the proxy through a mailbox (its desk). Each stand-in
 * only moves the PE's clock. The schedules are host/coll/conduct.c, which is included here, and the library's
 * own objects for multi_node.c, chores.c, hierarchy.c and tree.c. All PEs share one job and one staging
 * window, so the data means nothing. */
#include "collectives.h"
#include "host/core/platform.h"
#include "host/remote/remote_rma.h"
#include "simulator.h"

#include "device/coll/select.h"
#include "host/coll/conduct.h"

static void meet_near(void);
static void exchange_packets(fs_plan p);

/* These two spin on shared memory, inline, so the linker cannot replace them. */
#define fs_local_team_sync(scope, local_team) meet_near()
#define fs_ll(scope, local_team, plan) exchange_packets(plan)
#include "host/coll/conduct.c" /* NOLINT(bugprone-suspicious-include) */

fs_job fs_default_job;
_Thread_local fs_job *fs_current_job = &fs_default_job;
static fs_team_state world;

static void spend(double us)
{
    *model_clock() += us;
}

static void copy_on_host(size_t bytes)
{
    spend(model_transfer_us((double)bytes, model_here()->host_GBps));
}

/* Makes the shared job this PE's, after others may have run. */
static void set_locality(void)
{
    fs_default_job.state.teams[FS_TEAM_WORLD].rank_map.rank = model_pe();
    fs_default_job.state.teams[fs_default_job.state.max_teams + FS_TEAM_WORLD].head.rank =
        model_pe() % model_here()->node_gpus;
    world.hierarchy.mine = model_pe() / model_here()->node_gpus;
}

static void meet_near(void)
{
    if (model_here()->node_gpus == 1)
        return;
    model_meet();
    set_locality();
    spend(model_here()->meeting_us);
}

/* LL's flags double the bytes. A member writes packets for every member, and reads as many. */
static void exchange_packets(fs_plan p)
{
    const size_t members = (size_t)model_here()->node_gpus, most = FS_LL_PAIRS / members * 8;
    for (size_t done = 0; done < p.bytes; done += most) {
        meet_near();
        copy_on_host(2 * members * fs_min(p.bytes - done, most));
    }
}

void fs_far_send(fs_job *job, const char *call, int pe, uint64_t tag, const void *data, size_t bytes)
{
    (void)job, (void)call, (void)data;
    spend(model_here()->overhead_us);
    copy_on_host(bytes); /* into a send buffer */
    model_post(pe, tag, bytes, *model_clock());
}

fs_tagged_message *fs_far_await(fs_job *job, const char *call, int pe, uint32_t tag)
{
    (void)job, (void)call;
    const model_message message = model_await(pe, tag);
    fs_tagged_message *note = model_allocate(1, sizeof *note + message.bytes);
    *note = (fs_tagged_message){.tag = message.tag, .bytes = message.bytes, .from = pe};
    if (message.bytes >= sizeof(fs_signature)) /* all PEs are in one call, and share this */
        memcpy(note->data + message.bytes - sizeof(fs_signature), &fs_default_job.state.teams[1].signature,
               sizeof(fs_signature));
    set_locality();
    spend(model_here()->overhead_us);
    copy_on_host(2 * message.bytes); /* into the tagged message, and from there into the window */
    return note;
}

static fs_desk *desk(void)
{
    return &fs_default_job.gpu.fifo->desks[FS_TEAM_WORLD];
}

/* The kernel's part, from the proxy's hand-over on. */
static void do_chore(void)
{
    const model_machine *m = model_here();
    const fs_chore chore = desk()->chore;
    const uint64_t bytes =
        chore.count * (chore.kind == FS_CHORE_REDUCE ? (unsigned)m->node_gpus : chore.unit);
    spend(m->turn_us / 2);
    if (chore.kind != FS_CHORE_NONE)
        spend(m->chore_us + model_transfer_us((double)bytes, m->block_GBps));
}

static void yield_to_proxy(void)
{
    spend(model_here()->turn_us / 2);
    desk()->turn = FS_PROXYS_TURN;
}

/* The only wait that gets here is the proxy's for its kernel. No other PE runs meanwhile. */
bool fs_wait_step(fs_job *job, const char *call, unsigned *polls)
{
    (void)job, (void)call, (void)polls;
    do_chore();
    yield_to_proxy();
    return true;
}

static void conduct(unsigned kind)
{
    set_locality();
    yield_to_proxy();
    fs_conduct_for_kernel(&fs_default_job, FS_TEAM_WORLD, kind);
    do_chore();
}

void model_barrier(void)
{
    conduct(FS_FAR_BARRIER);
}

void model_reduce(size_t bytes)
{
    char *heap = fs_default_job.gpu.state.heap;
    desk()->request = fs_collective_of(FS_REDUCE, FS_TEAM_WORLD, heap + MODEL_MOST_BYTES, heap,
                                       bytes / sizeof(float), FS_TYPE(FS_FLOAT, sizeof(float)));
    conduct(FS_FAR_COLLECTIVE);
}

void model_collectives_open(const model_machine *machine)
{
    static fs_team teams[2]; /* the world's slot for the host, and for kernels */
    static fs_fifo fifo;
    static char window[FS_WINDOW_ROOM], heap[2 * MODEL_MOST_BYTES];
    int *nodes = model_allocate((size_t)machine->gpus, sizeof *nodes);
    for (int pe = 0; pe < machine->gpus; pe++)
        nodes[pe] = pe / machine->node_gpus;
    if (!fs_hierarchy_open(&world.hierarchy, nodes, machine->gpus, 0))
        model_fail("Out of memory.");
    free(nodes);
    teams[0].rank_map = (fs_rank_map){.size = machine->gpus, .step = 1};
    teams[1].head = (fs_team_head){.size = machine->node_gpus, .step = 1, .is_multi_node = true};
    fs_default_job.state.teams = teams, fs_default_job.state.max_teams = 1;
    world.windows = (fs_windows){window, window, window};
    fs_default_job.teams = &world, fs_default_job.gpu.fifo = &fifo;
    fs_default_job.gpu.state.heap = heap, fs_default_job.gpu.state.heap_size = sizeof heap;
}

void model_collectives_close(void)
{
    fs_hierarchy_close(&world.hierarchy);
}
