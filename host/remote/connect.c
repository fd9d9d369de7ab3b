/* Starts and stops the network in a job with far PEs: selects a transport and exchanges addresses. Each
 * optional feature is used by all PEs or by none. */
#include "host/remote/connect.h"
#include "bootstrap/bootstrap.h"
#include "host/core/failure.h"
#include "host/core/locality.h"
#include "host/core/log.h"
#include "host/core/platform.h"
#include "host/remote/proxy.h"
#include "transports/engine/net.h"
#include "transports/topology.h"
#include "transports/transport.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* One PE's result of opening a transport. */
typedef struct transport_support {
    bool works, has_devices;
} transport_support;

/* All PEs' results for one transport. */
typedef struct selection {
    int first_failure; /* the lowest PE that failed, or -1 */
    int reporter;      /* the failed PE that reports why; one with RDMA devices is preferred */
    bool some_have_devices;
} selection;

typedef struct peer_info {
    fs_listener_info listener;
    fs_secret salt; /* the job uses PE 0's salt and token */
    uint64_t token;
} peer_info;

/* In order of preference. */
typedef enum candidate { VERBS, UCX, UCX_OVER_TCP, TCP, CANDIDATES } candidate;

static const struct {
    fs_transport_opener *open;
    fs_remote setting;
    const char *name;
} candidates[CANDIDATES] = {{fs_verbs_open, FS_REMOTE_VERBS, "verbs"},
                            {fs_ucx_open, FS_REMOTE_UCX, "ucx"},
                            {fs_ucx_over_tcp_open, FS_REMOTE_UCX, "ucx"},
                            {fs_tcp_open, FS_REMOTE_TCP, "tcp"}};

/* Transports see the port that FARSIDE_HCA_PE_MAPPING selects only as an HCA list, so the error says where
 * that list came from. */
static int open_transport(fs_job *job, candidate which, const fs_transport_options *options,
                          fs_transport **transport, fs_error *why)
{
    fs_error cause;
    if (which == TCP && job->settings.remote_transport == FS_REMOTE_AUTO &&
        fs_topology_names_ports(options->hcas))
        fs_error_format(&cause, "FARSIDE_HCA_LIST=%s asks for RDMA. Unset it to allow TCP.", options->hcas);
    else if (candidates[which].open(transport, options, &cause) == 0)
        return 0;
    if (options->hcas == job->settings.hcas)
        return fs_error_set(why, "%s", cause.text);
    return fs_error_set(why, "FARSIDE_HCA_PE_MAPPING sets this PE's FARSIDE_HCA_LIST to %s. %s",
                        options->hcas, cause.text);
}

/* Tries a transport on all PEs. If any lacks it, none keeps it. `why` gets this PE's own reason. */
static int try_on_all_pes(fs_job *job, fs_bootstrap *bootstrap, candidate which,
                          const fs_transport_options *options, fs_transport **transport, selection *result,
                          fs_error *why, fs_error *error)
{
    const transport_support mine = {open_transport(job, which, options, transport, why) == 0,
                                    fs_topology_has_rdma()};
    transport_support *all = fs_bootstrap_gather(bootstrap, &mine, sizeof mine, error);
    *result = (selection){-1, -1, false};
    for (int pe = bootstrap->size - 1; all && pe >= 0; pe--) {
        result->some_have_devices |= all[pe].has_devices || (which == VERBS && all[pe].works);
        if (!all[pe].works)
            result->first_failure = pe;
        if (!all[pe].works &&
            (all[pe].has_devices || result->reporter < 0 || !all[result->reporter].has_devices))
            result->reporter = pe;
    }
    if (mine.works && (!all || result->first_failure >= 0))
        (*transport)->close(*transport);
    if (!mine.works || !all || result->first_failure >= 0)
        *transport = NULL;
    free(all);
    return all ? 0 : -1;
}

static void warn_of_fallback(fs_job *job, const char *call, int pe, candidate chosen, const selection *verbs,
                             const fs_error *verbs_why)
{
    if (verbs->some_have_devices && verbs->reporter == pe)
        fs_log(job, FS_LOG_WARN, call, "Warning: all PEs use %s, since verbs cannot start here. %s",
               chosen == TCP ? "TCP" : "UCX", verbs_why->text);
    else if (chosen == UCX_OVER_TCP && pe == 0 && fs_topology_has_rdma())
        fs_log(
            job, FS_LOG_WARN, call,
            "Warning: UCX runs over TCP, though this host has RDMA devices: UCX_TLS or UCX_NET_DEVICES "
            "leaves "
            "them out, or UCX cannot open them on every PE. `ucx_info -d` lists what it finds. Whoever can "
            "reach UCX's port can write to this job's memory.");
}

static int choose_transport(fs_job *job, const char *call, fs_bootstrap *bootstrap,
                            const fs_transport_options *options, fs_transport **transport, fs_error *error)
{
    const uint64_t wanted = job->settings.remote_transport;
    selection results[CANDIDATES] = {{-1, -1, false}};
    fs_error why[CANDIDATES] = {{""}};
    candidate last = VERBS;
    for (candidate which = VERBS; which < CANDIDATES; which++) {
        const bool is_automatic = which != UCX_OVER_TCP && (which != UCX || results[VERBS].some_have_devices);
        if (wanted == FS_REMOTE_AUTO ? !is_automatic : wanted != candidates[which].setting)
            continue;
        last = which;
        if (try_on_all_pes(job, bootstrap, which, options, transport, &results[which], &why[which], error))
            return -1;
        if (*transport) {
            warn_of_fallback(job, call, bootstrap->rank, which, &results[VERBS], &why[VERBS]);
            return 0;
        }
    }
    if (results[last].reporter != bootstrap->rank)
        return fs_error_set(error, "PE %d could not start the network. Its message says why.",
                            results[last].reporter);
    if (wanted == FS_REMOTE_AUTO)
        return fs_error_set(error,
                            "The job needs a network, and no transport can start. Verbs: %.480s TCP: %.200s",
                            *why[VERBS].text ? why[VERBS].text : "It fails on another PE.", why[TCP].text);
    return fs_error_set(error, "%s asks for %s, which cannot start. %.600s Unset it to let Farside choose.",
                        job->settings.remote_variable, candidates[last].name, why[last].text);
}

static int start_listening(const fs_transport_options *options, fs_listener *listener, peer_info *mine,
                           fs_error *error)
{
    const fs_listener_options where = {options->interface,
                                       options->one_host,
                                       {options->ports[0], options->ports[1]},
                                       options->locality.index};
    memset(mine, 0, sizeof *mine);
    if (getentropy(&mine->salt, sizeof mine->salt) || getentropy(&mine->token, sizeof mine->token))
        return fs_error_set(error, "Cannot get random bytes: %s.", strerror(errno));
    if (fs_listener_open(listener, &where, error))
        return -1;
    memcpy(&mine->listener, &listener->info, sizeof mine->listener);
    return 0;
}

/* Every PE can tell which of its addresses each peer will choose, and so stops listening on the others. */
static int choose_addresses(const fs_host_id *hosts, const peer_info *all, fs_listener *listener,
                            fs_net_job *spec, fs_error *error)
{
    const fs_listener_info *mine = &all[spec->pe].listener;
    unsigned used = 0;
    if (!(spec->contacts = calloc((size_t)spec->n_pes, sizeof *spec->contacts)))
        return fs_error_set(error, "Out of host memory.");
    for (int pe = 0; pe < spec->n_pes; pe++) {
        const fs_listener_info *theirs = &all[pe].listener;
        const bool same_host = memcmp(&hosts[pe], &hosts[spec->pe], sizeof *hosts) == 0;
        spec->contacts[pe] = fs_listener_contact(theirs, fs_listener_choose(mine, theirs, same_host));
        if (pe != spec->pe)
            used |= 1U << fs_listener_choose(theirs, mine, same_host);
    }
    fs_listener_keep(listener, used);
    return 0;
}

/* Takes ownership of the listener. The salt has passed through the bootstrap, so the secret is derived from
 * it and the bootstrap's key: where Farside's own sockets carried the salt, seeing it does not reveal the
 * secret. */
static int open_connector(const fs_bootstrap *bootstrap, const peer_info *first, fs_listener *listener,
                          fs_net_job *spec, fs_error *error)
{
    const fs_connector_options options = {fs_secret_derive(&bootstrap->key, &first->salt), spec->pe,
                                          spec->n_pes, 2 * spec->n_pes};
    const int cause = fs_connector_open(&spec->connector, listener, &options);
    *listener = (fs_listener){0};
    spec->token = first->token;
    return cause ? fs_socket_error(error, "listen for other PEs", cause) : 0;
}

/* Collective. Fills in the job's token, contacts and connector. */
static int exchange_addresses(fs_bootstrap *bootstrap, const fs_host_id *hosts,
                              const fs_transport_options *options, fs_net_job *spec, fs_error *error)
{
    fs_listener listener = {0};
    peer_info mine, *all = NULL;
    int result = start_listening(options, &listener, &mine, error);
    if (fs_bootstrap_agree(bootstrap, result, error) || result ||
        !(all = fs_bootstrap_gather(bootstrap, &mine, sizeof mine, error))) {
        fs_listener_close(&listener);
        return -1;
    }
    if (choose_addresses(hosts, all, &listener, spec, error) ||
        open_connector(bootstrap, all, &listener, spec, error))
        result = -1;
    fs_listener_close(&listener);
    free(all);
    return fs_bootstrap_agree(bootstrap, result, error) || result ? -1 : 0;
}

static int open_net(fs_job *job, const char *call, fs_net_job spec, fs_error *error)
{
    fs_net *net;
    if (fs_net_open(&net, spec, error))
        return -1;
    fs_log(job, FS_LOG_INFO, call, "Near PEs: %d. The other %d are reached by %s, on %s.",
           job->layout.near.count, spec.n_pes - job->layout.near.count, spec.transport->name,
           spec.transport->device);
    return fs_proxy_start(job, net, error);
}

static const char *host_of(int pe)
{
    return fs_name_of_host(fs_current_job, pe);
}

int fs_network_open(fs_job *job, const char *call, fs_bootstrap *bootstrap, const fs_host_id *hosts,
                    fs_error *error)
{
    const fs_settings *s = &job->settings;
    char port[FS_SETTING_TEXT];
    job->layout.locality.ignores_gpu = s->nics_by_rank;
    fs_transport_options options = {fs_settings_mapped_port(s, job->layout.locality.index, port) ? port
                                                                                                 : s->hcas,
                                    s->gid_index == FS_UNSET ? -1 : (int)s->gid_index,
                                    s->interface,
                                    job->layout.locality.count == bootstrap->size,
                                    {(unsigned)s->ports[0], (unsigned)s->ports[1]},
                                    job->layout.locality,
                                    (uint8_t)s->service_level,
                                    (uint8_t)s->traffic_class,
                                    NULL,
                                    NULL};
    fs_net_job spec = {.pe = bootstrap->rank, .n_pes = bootstrap->size, .host_of = host_of};
    if (s->remote_transport == FS_REMOTE_NONE)
        return fs_error_set(
            error,
            "%s is none, but only %d of the %d PEs can map this one's memory. "
            "Unset it, or run on one node without FARSIDE_DISABLE_P2P and FARSIDE_PES_PER_NODE.",
            s->remote_variable, job->layout.near.count, spec.n_pes);
    fs_cuda_current_address(options.locality.gpu, sizeof options.locality.gpu);
    const int failed = exchange_addresses(bootstrap, hosts, &options, &spec, error);
    options.connector = spec.connector, options.contacts = spec.contacts;
    if (failed || choose_transport(job, call, bootstrap, &options, &spec.transport, error)) {
        if (spec.connector)
            fs_connector_close(spec.connector);
        free(spec.contacts);
        return -1;
    }
    return fs_bootstrap_agree(bootstrap, open_net(job, call, spec, error), error);
}

bool fs_network_grow(fs_job *job, const char *call, fs_segment segment, char *address, size_t bytes)
{
    fs_error error;
    fs_net *net = fs_proxy_enter(job);
    if (!net)
        return false;
    const int result = fs_net_add_host_memory(net, segment, address, bytes, &error);
    fs_proxy_leave(job);
    return result == 0 || fs_fatal(job, call, "%s", error.text);
}

void fs_network_disconnect(fs_job *job, const char *call)
{
    unsigned polls = 0;
    for (fs_net *net; (net = fs_proxy_enter(job));) {
        const bool may_close = fs_net_disconnect(net);
        fs_proxy_leave(job);
        if (may_close || !fs_wait_step(job, call, &polls))
            break;
    }
}
