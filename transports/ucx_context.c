/* Configures UCX, starts its context and worker, and finds out which devices it took. */
#include "transports/ucx.h"
#include "transports/ucx_devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool user_has_set(const char *prefix, const char *name)
{
    char prefixed[64], plain[64];
    snprintf(prefixed, sizeof prefixed, "UCX_%s%s", prefix, name);
    snprintf(plain, sizeof plain, "UCX_%s", name);
    return getenv(prefixed) || getenv(plain);
}

/* Sets UCX_<prefix><name>, unless the user has. Whether UCX wants the prefix depends on its version and the
 * setting. It passes over names that it does not know. */
static void suggest(ucp_config_t *config, const char *prefix, const char *name, const char *value)
{
    char prefixed[64];
    if (user_has_set(prefix, name))
        return;
    snprintf(prefixed, sizeof prefixed, "%s%s", prefix, name);
    fs_ucp.config_modify(config, prefixed, value);
    if (prefix[0])
        fs_ucp.config_modify(config, name, value);
}

static void configure(ucp_config_t *config, const fs_transport_options *options,
                      const fs_ucx_devices *devices)
{
    const bool rdma = devices->rdma.text[0] != 0;
    char text[2 * sizeof(fs_ucx_names)];
    /* TCP stays beside RDMA, for peers that have none. Shared memory is not this transport's job. */
    snprintf(text, sizeof text, "%s%s%s", devices->rdma.text, rdma ? "," : "", devices->tcp.text);
    suggest(config, "", "NET_DEVICES", text);
    suggest(config, "", "TLS", rdma ? "^sm,self,cuda_ipc" : "tcp");
    if (devices->by_subnet)
        suggest(config, "IB_", "ROCE_LOCAL_SUBNET", "y");
    if (options->gid_index >= 0) {
        snprintf(text, sizeof text, "%d", options->gid_index);
        suggest(config, "IB_", "GID_INDEX", text);
    }
    if (options->ports[0]) {
        snprintf(text, sizeof text, "%u-%u", options->ports[0], options->ports[1]);
        suggest(config, "TCP_", "PORT_RANGE", text);
    }
    suggest(config, "TCP_", "CONN_NB", "y");
    /* With more, UCX 1.13 can meet an event of a socket that it has closed, and fail an assertion. */
    suggest(config, "TCP_", "MAX_POLL", "1");

    /* A message goes in one segment or by rendezvous. One that is sent in several would keep its receive
     * buffer for ever if the sender died between them. */
    if (!user_has_set("TCP_", "TX_SEG_SIZE") && !user_has_set("TCP_", "RX_SEG_SIZE")) {
        snprintf(text, sizeof text, "%d", FS_UCX_PIECE_BYTES + 1024);
        suggest(config, "TCP_", "TX_SEG_SIZE", text);
        suggest(config, "TCP_", "RX_SEG_SIZE", text);
    }
    suggest(config, "", "RNDV_THRESH", rdma ? "8000" : "65k");
    /* A second rail would be any other interface, such as a container bridge that leads nowhere. */
    suggest(config, "", "MAX_RNDV_RAILS", "1");
}

static bool is_rdma(const char *transport)
{
    return !strncmp(transport, "rc_", 3) || !strncmp(transport, "dc_", 3);
}

/* UCX 1.13 tells its resources only in print: "#  resource 0  :  md 0  dev 0  flags -- tcp/lo". */
static void describe(fs_ucx *ucx)
{
    fs_ucx_names rdma = {""}, tcp = {""};
    char *text = NULL, *rest = NULL;
    size_t bytes = 0;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream)
        return;
    fs_ucp.context_print_info(ucx->context, stream);
    fclose(stream);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char domain[4], flags[4], transport[32], device[64];
        if (sscanf(line, "# resource %*s : md %3s dev %*s flags %3s %31[^/]/%63s", domain, flags, transport,
                   device) != 4 ||
            flags[0] == 'a') /* auxiliary: it only sets links up */
            continue;
        if (is_rdma(transport)) {
            fs_ucx_names_add(&rdma, device);
            ucx->rdma_domains |= UINT64_C(1) << strtoul(domain, NULL, 10) % 64;
        } else if (!strcmp(transport, "tcp")) {
            fs_ucx_names_add(&tcp, device);
        }
    }
    free(text);

    ucp_context_attr_t context = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    ucx->base.has_rdma = ucx->rdma_domains != 0;
    ucx->base.takes_gpu = ucx->base.has_rdma && fs_ucp.context_query(ucx->context, &context) == UCS_OK &&
                          context.memory_types >> UCS_MEMORY_TYPE_CUDA & 1;
    snprintf(ucx->base.device, sizeof ucx->base.device, "%s on %.110s", ucx->base.has_rdma ? "rdma" : "tcp",
             ucx->base.has_rdma ? rdma.text
             : tcp.text[0]      ? tcp.text
                                : "no interface");
}

/* A lane prints as "#  lane[0]:  2:rc_verbs/mlx5_0:1.0 md[1] -> md[1]/ib/sysdev[255] rma#0 am". */
bool fs_ucx_endpoint_has_rdma(ucp_ep_h endpoint)
{
    char *text = NULL, *rest = NULL, transport[32];
    size_t bytes = 0;
    bool found = false;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream)
        return false;
    fs_ucp.ep_print_info(endpoint, stream);
    fclose(stream);
    for (char *line = strtok_r(text, "\n", &rest); line && !found; line = strtok_r(NULL, "\n", &rest))
        found = sscanf(line, "# lane[%*[0-9]]: %*[0-9]:%31[^/]", transport) == 1 && is_rdma(transport);
    free(text);
    return found;
}

static void stop(fs_ucx *ucx)
{
    if (ucx->worker)
        fs_ucp.worker_destroy(ucx->worker);
    if (ucx->context)
        fs_ucp.cleanup(ucx->context);
    ucx->worker = NULL;
    ucx->context = NULL;
}

static ucs_status_t start_on(fs_ucx *ucx, const fs_transport_options *options, const fs_ucx_devices *devices)
{
    const ucp_params_t context = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                  .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_RMA |
                                              UCP_FEATURE_WAKEUP};
    const ucp_worker_params_t worker = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_config_t *config;
    ucs_status_t status = fs_ucp.config_read(NULL, NULL, &config);
    if (status != UCS_OK)
        return status;
    configure(config, options, devices);
    status = fs_ucp.init_version(UCP_API_MAJOR, UCP_API_MINOR, &context, config, &ucx->context);
    fs_ucp.config_release(config);
    if (status == UCS_OK)
        status = fs_ucp.worker_create(ucx->context, &worker, &ucx->worker);
    if (status == UCS_OK)
        status = fs_ucp.worker_get_efd(ucx->worker, &ucx->base.fd);
    if (status == UCS_OK)
        describe(ucx);
    else
        stop(ucx);
    return status;
}

static const char *setting_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value ? value : otherwise;
}

int fs_ucx_start(fs_ucx *ucx, const fs_transport_options *options, fs_error *error)
{
    fs_ucx_devices devices;
    if (fs_ucx_choose_devices(options, &devices, error))
        return -1;
    const fs_ucx_names rdma = devices.rdma;
    ucs_status_t status = start_on(ucx, options, &devices);
    if (rdma.text[0] && !ucx->base.has_rdma) {
        stop(ucx);
        if (options->hcas[0] && options->hcas[0] != '^' && !getenv("UCX_TLS") && !getenv("UCX_NET_DEVICES"))
            return fs_error_set(
                error,
                "UCX cannot use %s, which FARSIDE_HCA_LIST names (%s). `ucx_info -d` lists the "
                "devices that it can use.",
                rdma.text, fs_ucx_explain(status == UCS_OK ? UCS_ERR_NO_DEVICE : status));
        devices.rdma.text[0] = 0;
        status = start_on(ucx, options, &devices);
    }
    if (status != UCS_OK)
        return fs_error_set(
            error,
            "UCX does not start on %s (%s). Check %sthe UCX_ variables; `ucx_info -d` lists the "
            "devices that it can use.",
            setting_or("UCX_NET_DEVICES", devices.tcp.text), fs_ucx_explain(status),
            options->ports[0] ? "that FARSIDE_PORTS has enough free ports, and " : "");
    return 0;
}
