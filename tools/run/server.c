/* Embeds the PMIx server: describes the job to it and records what its clients do. With every PE on one
 * node, the library serves Put, Fence and Get by itself.
 *
 * A binary built against PMIx 4.2 also runs with 5.0, so only functions that both export are used, and
 * none of the macros, which expand to different internals. */
#include "tools/run/server.h"
#include "tools/run/socket_owner.h"

#include <errno.h>
#include <inttypes.h>
#include <pmix.h>
#include <pmix_server.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* Overrides libc's accept, because PMIx has no hook here. PMIx admits any tool that names itself, and blocks
 * all other work while it waits for a client's first message. So other users must not get that far. */
int accept(int fd, struct sockaddr *addr, socklen_t *addr_len)
{
    const int connection = accept4(fd, addr, addr_len, 0);
    if (connection < 0 || !fs_socket_is_another_users(fd, connection))
        return connection;
    close(connection);
    errno = EAGAIN; /* after which both PMIx 4 and 5 go on listening */
    return -1;
}

static pmix_status_t record_connection(fs_server_client *client, bool connected)
{
    if (client) {
        atomic_store(&client->has_connected, true);
        atomic_store(&client->is_connected, connected);
        eventfd_write(client->server->wake, 1);
    }
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_connect(const pmix_proc_t *proc, void *client, pmix_op_cbfunc_t done, void *context)
{
    (void)proc, (void)done, (void)context;
    return record_connection(client, true);
}

static pmix_status_t on_finalize(const pmix_proc_t *proc, void *client, pmix_op_cbfunc_t done, void *context)
{
    (void)proc, (void)done, (void)context;
    return record_connection(client, false);
}

static pmix_status_t on_abort(const pmix_proc_t *proc, void *client, int status, const char message[],
                              pmix_proc_t targets[], size_t count, pmix_op_cbfunc_t done, void *context)
{
    (void)targets, (void)count; /* a job cannot go on without some of its PEs */
    if (!client)                /* a tool, and no PE */
        return PMIX_ERR_NO_PERMISSIONS;
    fs_server *server = ((fs_server_client *)client)->server;
    if (!atomic_load(&server->aborted)) {
        server->abort.pe = (int)proc->rank;
        server->abort.status = status;
        snprintf(server->abort.message, sizeof server->abort.message, "%s", message ? message : "");
        atomic_store(&server->aborted, true);
        eventfd_write(server->wake, 1);
    }
    if (done)
        done(PMIX_SUCCESS, context);
    return PMIX_SUCCESS;
}

static void release_data(void *data)
{
    free(data);
}

/* Reached only where PMIx does not finish a local fence itself. This node's data is all there is. */
static pmix_status_t on_fence(const pmix_proc_t procs[], size_t count, const pmix_info_t info[], size_t infos,
                              char *data, size_t size, pmix_modex_cbfunc_t done, void *context)
{
    (void)procs, (void)count, (void)info, (void)infos;
    done(PMIX_SUCCESS, data, size, context, release_data, data);
    return PMIX_SUCCESS;
}

/* A list of attributes that remembers its first error. */
typedef struct attributes {
    void *list;
    pmix_status_t status;
} attributes;

static attributes begin(void)
{
    void *list = PMIx_Info_list_start();
    return (attributes){list, list ? PMIX_SUCCESS : PMIX_ERR_NOMEM};
}

static void add(attributes *set, const char *key, const void *value, pmix_data_type_t type)
{
    if (set->status == PMIX_SUCCESS)
        set->status = PMIx_Info_list_add(set->list, key, value, type);
}

static pmix_status_t finish(attributes *set, pmix_data_array_t *array)
{
    if (set->status == PMIX_SUCCESS)
        set->status = PMIx_Info_list_convert(set->list, array);
    if (set->list)
        PMIx_Info_list_release(set->list);
    return set->status;
}

static bool failed(pmix_status_t status)
{
    return status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t start_library(const char *folder)
{
    /* The server has no use for a topology, and hwloc's plugins would probe PCI, OpenCL and X displays. */
    setenv("HWLOC_SYNTHETIC", "pu:1", 1);
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    /* The shared-memory stores cost more to set up than they save, and munge would call its daemon. */
    setenv("PMIX_MCA_gds", "hash", 1);
    setenv("PMIX_MCA_psec", "native", 1);
    unsetenv("PMIX_MCA_ptl_base_if_exclude"); /* PMIx refuses it beside PMIX_TCP_IF_INCLUDE */

    attributes set = begin();
    add(&set, PMIX_SERVER_TMPDIR, folder, PMIX_STRING);
    add(&set, PMIX_SYSTEM_TMPDIR, folder, PMIX_STRING);
    add(&set, PMIX_SERVER_REMOTE_CONNECTIONS, &(bool){false}, PMIX_BOOL);
    add(&set, PMIX_TCP_IF_INCLUDE, "lo", PMIX_STRING);
    pmix_data_array_t array = {0};
    if (failed(finish(&set, &array)))
        return set.status;

    /* Padded, because a newer library copies a longer table. */
    static struct {
        pmix_server_module_t known;
        void *later[32];
    } callbacks = {.known = {.client_connected = on_connect,
                             .client_finalized = on_finalize,
                             .abort = on_abort,
                             .fence_nb = on_fence}};
    pmix_status_t status = PMIx_server_init(&callbacks.known, array.array, array.size);
    PMIx_Data_array_destruct(&array);
    return status;
}

static void describe_pe(attributes *job, pmix_rank_t rank, const char *host)
{
    uint16_t local_rank = (uint16_t)rank;
    attributes set = begin();
    add(&set, PMIX_RANK, &rank, PMIX_PROC_RANK); /* must come first */
    add(&set, PMIX_GLOBAL_RANK, &rank, PMIX_PROC_RANK);
    add(&set, PMIX_APP_RANK, &rank, PMIX_PROC_RANK);
    add(&set, PMIX_LOCAL_RANK, &local_rank, PMIX_UINT16);
    add(&set, PMIX_NODE_RANK, &local_rank, PMIX_UINT16);
    add(&set, PMIX_APPNUM, &(uint32_t){0}, PMIX_UINT32);
    add(&set, PMIX_NODEID, &(uint32_t){0}, PMIX_UINT32);
    add(&set, PMIX_HOSTNAME, host, PMIX_STRING);
    pmix_data_array_t array = {0};
    if (failed(finish(&set, &array))) {
        job->status = set.status;
        return;
    }
    add(job, PMIX_PROC_DATA, &array, PMIX_DATA_ARRAY);
    PMIx_Data_array_destruct(&array);
}

static void describe_placement(attributes *job, int pes, const char *host)
{
    size_t room = (size_t)pes * sizeof "65535,", used = 0;
    char *ranks = malloc(room), *node_map = NULL, *rank_map = NULL;
    for (int pe = 0; ranks && pe < pes; pe++)
        used += (size_t)snprintf(ranks + used, room - used, pe ? ",%d" : "%d", pe);
    if (!ranks || failed(PMIx_generate_regex(host, &node_map)) || failed(PMIx_generate_ppn(ranks, &rank_map)))
        job->status = PMIX_ERR_NOMEM;
    add(job, PMIX_NODE_MAP, node_map, PMIX_REGEX);
    add(job, PMIX_PROC_MAP, rank_map, PMIX_REGEX);
    add(job, PMIX_LOCAL_PEERS, ranks, PMIX_STRING);
    add(job, PMIX_LOCALLDR, &(pmix_rank_t){0}, PMIX_PROC_RANK);
    free(rank_map);
    free(node_map);
    free(ranks);
}

static pmix_proc_t name_of(const fs_server *server, pmix_rank_t rank)
{
    pmix_proc_t proc = {.rank = rank};
    snprintf(proc.nspace, sizeof proc.nspace, "%s", server->job_name);
    return proc;
}

static pmix_status_t register_job(const fs_server *server, int pes, const char *host, const char *folder)
{
    static const char *const sizes[] = {PMIX_JOB_SIZE,   PMIX_UNIV_SIZE, PMIX_MAX_PROCS,
                                        PMIX_LOCAL_SIZE, PMIX_NODE_SIZE, PMIX_APP_SIZE};
    attributes job = begin();
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        add(&job, sizes[i], &(uint32_t){(uint32_t)pes}, PMIX_UINT32);
    add(&job, PMIX_JOBID, server->job_name, PMIX_STRING);
    add(&job, PMIX_NUM_NODES, &(uint32_t){1}, PMIX_UINT32);
    add(&job, PMIX_JOB_NUM_APPS, &(uint32_t){1}, PMIX_UINT32);
    add(&job, PMIX_TMPDIR, folder, PMIX_STRING);
    add(&job, PMIX_NSDIR, folder, PMIX_STRING);
    add(&job, PMIX_TDIR_RMCLEAN, &(bool){true}, PMIX_BOOL);
    describe_placement(&job, pes, host);
    for (int pe = 0; pe < pes; pe++)
        describe_pe(&job, (pmix_rank_t)pe, host);
    pmix_data_array_t array = {0};
    if (failed(finish(&job, &array)))
        return job.status;
    pmix_proc_t all = name_of(server, PMIX_RANK_WILDCARD);
    pmix_status_t status = PMIx_server_register_nspace(all.nspace, pes, array.array, array.size, NULL, NULL);
    PMIx_Data_array_destruct(&array);
    return status;
}

static void prepare_open_mpi(fs_env *env, int pes, const char *folder)
{
    /* Otherwise Open MPI 4 takes a process that its mpirun did not start for a job of one. */
    fs_env_default(env, "OMPI_MCA_schizo", "^orte");
    /* A rank that is killed would leave its segment in /dev/shm. */
    fs_env_default(env, "OMPI_MCA_btl_vader_backing_directory", folder);
    /* PMIx's client loads a topology, and on a GPU machine these two probes take it 0.3 s. */
    fs_env_default(env, "HWLOC_COMPONENTS", "-opencl,-gl");
    cpu_set_t cpus;
    if (!sched_getaffinity(0, sizeof cpus, &cpus) && pes > CPU_COUNT(&cpus))
        fs_env_default(env, "OMPI_MCA_mpi_oversubscribe", "1"); /* yield while waiting */
}

/* Wrapper scripts choose a GPU by the variables of Open MPI's launcher or of Hydra. Not PMI_SIZE: MPICH 5
 * refuses to start beside both that and PMIx. */
static const char *const size_variables[] = {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                             "MPI_LOCALNRANKS", NULL};
static const char *const rank_variables[] = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
                                             "MPI_LOCALRANKID", NULL};

static void set_all(fs_env *env, const char *const *names, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    for (; *names; names++)
        fs_env_set(env, *names, text);
}

void fs_server_forget_outer_job(void)
{
    static const char *const names[] = {
        "PMIX_NAMESPACE",     "PMIX_RANK",          "PMIX_SERVER_URI",    "PMIX_SERVER_URI2",
        "PMIX_SERVER_URI21",  "PMIX_SERVER_URI3",   "PMIX_SERVER_URI4",   "PMIX_SERVER_URI41",
        "PMIX_SERVER_TMPDIR", "PMIX_SYSTEM_TMPDIR", "PMIX_SECURITY_MODE", "PMIX_GDS_MODULE",
        "PMIX_HOSTNAME",      "PMIX_MCA_gds",       "PMIX_MCA_psec",      "PMI_FD",
        "PMI_RANK",           "PMI_SIZE",           "PMI_PORT",           "PMI_ID"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        unsetenv(names[i]);
}

int fs_server_start(fs_server *server, int pes, const char *host, const char *folder, int wake, fs_env *env,
                    fs_error *error)
{
    /* Over TCP, PMIx trusts the user id that a client claims. So the job's name acts as the secret: a client
     * needs it to join as a rank, and only the PEs' environment holds it. */
    uint64_t random[2];
    if (getentropy(random, sizeof random))
        return fs_error_set(error, "cannot get random bytes for the job's name: %s", strerror(errno));
    snprintf(server->job_name, sizeof server->job_name, "farside.%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    server->wake = wake;
    server->clients = calloc((size_t)pes, sizeof *server->clients);
    pmix_status_t status = server->clients ? start_library(folder) : PMIX_ERR_NOMEM;
    if (failed(status))
        return fs_error_set(error, "cannot start the PMIx server: %s. It needs the loopback interface up.",
                            PMIx_Error_string(status));
    status = register_job(server, pes, host, folder);
    if (failed(status))
        return fs_error_set(error, "cannot register the job with PMIx: %s", PMIx_Error_string(status));
    prepare_open_mpi(env, pes, folder);
    set_all(env, size_variables, pes);
    return 0;
}

int fs_server_admit(fs_server *server, int pe, fs_env *env, fs_error *error)
{
    pmix_proc_t proc = name_of(server, (pmix_rank_t)pe);
    fs_server_client *client = &server->clients[pe];
    client->server = server;
    pmix_status_t status = PMIx_server_register_client(&proc, geteuid(), getegid(), client, NULL, NULL);
    if (!failed(status))
        status = PMIx_server_setup_fork(&proc, &env->entries);
    if (failed(status))
        return fs_error_set(error, "cannot register PE %d with PMIx: %s", pe, PMIx_Error_string(status));
    set_all(env, rank_variables, pe);
    return 0;
}
