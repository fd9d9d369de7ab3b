/* The bootstrap over an MPI communicator. It borrows the communicator rather than duplicate it: collectives
 * cannot match the program's own messages, and close then needs no MPI call.
 *
 * An arrival check by MPI messages could match the program's receives. So the check covers only this host,
 * where a PE announces its arrival by binding an abstract socket. */
#include "bootstrap/arrival_check.h"
#include "bootstrap/mpi_library.h"
#include "bootstrap/origin.h"
#include "util/clock.h"

#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { ERROR_BYTES = 1024 }; /* the largest MPI_MAX_ERROR_STRING of any ABI */

typedef struct mpi_bootstrap {
    fs_bootstrap base;
    fs_mpi_library mpi;
    fs_mpi_handle comm;
    fs_mpi_handle request; /* MPI fills in as much of it as a handle takes */
    unsigned exchanges;
    int name_socket; /* bound to announce this PE's arrival, or -1 */
} mpi_bootstrap;

/* MPI returns a failure only where the program has asked it not to abort. */
static int check(const fs_mpi_library *mpi, const char *call, int status, fs_error *error)
{
    if (!status)
        return 0;
    char reason[ERROR_BYTES + 1] = "";
    int length = 0;
    mpi->Error_string(status, reason, &length);
    reason[strcspn(reason, "\n")] = '\0';
    return fs_error_set(error,
                        "%s failed (%.300s). Pass the address of a valid communicator, on all of its ranks.",
                        call, reason);
}

static fs_mpi_handle read_handle(const fs_mpi_library *mpi, const void *address)
{
    if (mpi->handles_are_ints) {
        int narrow;
        memcpy(&narrow, address, sizeof narrow);
        return (fs_mpi_handle)(intptr_t)narrow; /* some processors' ABIs want the sign extended */
    }
    fs_mpi_handle wide;
    memcpy(&wide, address, sizeof wide);
    return wide;
}

static int wait_for_request(fs_bootstrap *base, int ms, fs_error *error)
{
    enum { EAGER_NS = 2000000, PAUSE_US = 200 };
    mpi_bootstrap *self = (mpi_bootstrap *)base;
    const uint64_t began = fs_clock_ns();
    for (uint64_t waited = 0; waited <= (uint64_t)ms * 1000000; waited = fs_clock_ns() - began) {
        uint64_t status[16]; /* larger than any MPI_Status */
        int is_done = 0;
        if (check(&self->mpi, "MPI_Test", self->mpi.Test(&self->request, &is_done, status), error))
            return -1;
        if (is_done)
            return 1;
        if (waited < EAGER_NS)
            sched_yield();
        else
            usleep(PAUSE_US);
    }
    return 0;
}

/* The PE's rank in MPI_COMM_WORLD. Negative if it belongs to another world. */
static int world_rank(const mpi_bootstrap *self, int pe)
{
    const fs_mpi_library *mpi = &self->mpi;
    fs_mpi_handle ours = 0, world = 0;
    int rank = -1;
    if (mpi->Comm_group(self->comm, &ours))
        return -1;
    if (mpi->Comm_group(mpi->comm_world, &world) == 0) {
        mpi->Group_translate_ranks(read_handle(mpi, &ours), 1, &pe, read_handle(mpi, &world), &rank);
        mpi->Group_free(&world);
    }
    mpi->Group_free(&ours);
    return rank;
}

/* Before the version check, the launchers' variables tell only whether all of MPI_COMM_WORLD is here. */
static bool is_local(const mpi_bootstrap *self, int pe)
{
    const char *local = fs_origin_find().is_hydra ? "MPI_LOCALNRANKS" : "OMPI_COMM_WORLD_LOCAL_SIZE";
    int size = 0;
    self->mpi.Comm_size(self->mpi.comm_world, &size);
    return fs_origin_number(local) == size || fs_arrival_local_pid(&self->base, pe);
}

/* Binds the socket name that announces a PE's arrival, or connects to it. Returns the socket, or -1. */
static int use_name(const mpi_bootstrap *self, int pe, bool to_announce)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "farside-arrival-%" PRIx64 "-%d-%u",
             fs_origin_job_id(), world_rank(self, pe), self->exchanges);
    const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || (to_announce ? bind(fd, (struct sockaddr *)&name, sizeof name)
                               : connect(fd, (struct sockaddr *)&name, sizeof name)) == 0)
        return fd;
    close(fd);
    return -1;
}

static void announce(fs_bootstrap *base)
{
    mpi_bootstrap *self = (mpi_bootstrap *)base;
    self->name_socket = use_name(self, base->rank, true);
}

static void query_arrivals(fs_bootstrap *base, fs_arrival_entry *entries, int count)
{
    const mpi_bootstrap *self = (mpi_bootstrap *)base;
    for (fs_arrival_entry *entry = entries; entry < entries + count; entry++) {
        if (!fs_origin_job_id() || !is_local(self, entry->pe) || world_rank(self, entry->pe) < 0)
            continue;
        const int fd = use_name(self, entry->pe, false);
        entry->answer = fd >= 0 ? FS_ARRIVAL_PRESENT : FS_ARRIVAL_ABSENT;
        gethostname(entry->host, sizeof entry->host - 1);
        if (fd >= 0)
            close(fd);
    }
}

static int mpi_exchange(fs_bootstrap *base, const void *mine, void *all, size_t bytes, fs_error *error)
{
    static const fs_arrival_calls calls = {wait_for_request, announce, query_arrivals};
    static char *volatile _Atomic abandoned; /* a collective cannot be cancelled, so MPI keeps its buffer */
    mpi_bootstrap *self = (mpi_bootstrap *)base;
    const fs_mpi_library *mpi = &self->mpi;
    if (fs_mpi_check_running(mpi, error))
        return -1;
    if (bytes > INT_MAX)
        return fs_error_set(error, "An exchange of %zu bytes a PE is too large for MPI. Exchange less.",
                            bytes);
    const size_t part = bytes ? bytes : 1; /* an empty gather would be no barrier */
    char *buffer = calloc((size_t)base->size + 1, part);
    if (!buffer)
        return fs_error_set(error, "Out of host memory.");
    if (bytes)
        memcpy(buffer, mine, bytes);
    const int status = mpi->Iallgather(buffer, (int)part, mpi->byte, buffer + part, (int)part, mpi->byte,
                                       self->comm, &self->request);
    if (check(mpi, "MPI_Iallgather", status, error) || fs_arrival_await(base, &calls, error)) {
        abandoned = buffer;
        (void)abandoned;
        return -1; /* stay announced, for the other PEs' reports */
    }
    if (bytes)
        memcpy(all, buffer + part, (size_t)base->size * bytes);
    free(buffer);
    if (self->name_socket >= 0)
        close(self->name_socket);
    self->name_socket = -1;
    self->exchanges++;
    return 0;
}

/* Under a launcher that it cannot talk to, an MPI silently makes each process a world of one. */
static int check_world(const fs_mpi_library *mpi, fs_error *error)
{
    const fs_origin origin = fs_origin_find();
    int size = 0;
    if (check(mpi, "MPI_Comm_size", mpi->Comm_size(mpi->comm_world, &size), error))
        return -1;
    if (size > 1 || origin.processes == 1)
        return 0;
    return fs_error_set(
        error,
        "%s started %lld processes (%s), but MPI_COMM_WORLD has one: the program's MPI does "
        "not work with this launcher. Use that MPI's own mpiexec, or srun with --mpi=pmix for "
        "Open MPI and --mpi=pmi2 for MPICH.",
        origin.launcher, origin.processes, origin.variable);
}

int fs_bootstrap_open_mpi(fs_bootstrap **out, const void *comm, fs_error *error)
{
    fs_mpi_library mpi;
    if (fs_mpi_find(&mpi, error) || check_world(&mpi, error))
        return -1;
    if ((uintptr_t)comm == (uintptr_t)mpi.comm_world)
        return fs_error_set(error,
                            "This is MPI_COMM_WORLD itself. Pass the address of a variable that holds it.");
    fs_mpi_handle handle = comm ? read_handle(&mpi, comm) : mpi.comm_world;
    if (!handle || handle == mpi.comm_null)
        return fs_error_set(error, "The communicator is MPI_COMM_NULL, or was never set. Initialise only on "
                                   "the ranks that belong to a communicator.");
    int inter = 0, rank = 0, size = 0;
    if (check(&mpi, "MPI_Comm_test_inter", mpi.Comm_test_inter(handle, &inter), error) ||
        check(&mpi, "MPI_Comm_rank", mpi.Comm_rank(handle, &rank), error) ||
        check(&mpi, "MPI_Comm_size", mpi.Comm_size(handle, &size), error))
        return -1;
    if (inter)
        return fs_error_set(error, "The communicator is an inter-communicator. Pass an intra-communicator, "
                                   "such as MPI_Intercomm_merge makes.");
    const mpi_bootstrap self = {.base = {.name = "mpi", .rank = rank, .size = size, .exchange = mpi_exchange},
                                .mpi = mpi,
                                .comm = handle,
                                .name_socket = -1};
    return fs_bootstrap_make(out, &self.base, sizeof self, error);
}
