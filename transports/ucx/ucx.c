/* The UCX transport: opening and closing, endpoints, and registered memory.
 *
 *   initiator                            other side
 *   HELLO                          ->    makes an endpoint, and numbers it
 *   makes a UCX endpoint           <-    ADDRESS: that number, and the worker's address
 *
 * UCX joins its endpoint to one of its own making on the other side, so two PEs that connect to each other
 * share one connection. */
#include "transports/ucx/ucx.h"
#include "util/hash.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

typedef enum blob_kind { HELLO = 0x75637801, ADDRESS, KEY } blob_kind;

/* Heads every blob. UCX parses addresses and keys without a length, so it must get only whole ones. */
typedef struct blob_header {
    uint32_t sum; /* of all that follows it */
    uint32_t kind, number, bytes;
} blob_header;

static uint32_t sum_of(const fs_blob *blob)
{
    return (uint32_t)fs_hash(blob->data + sizeof(uint32_t), blob->bytes - sizeof(uint32_t));
}

static int write_blob(fs_blob *blob, blob_kind kind, uint32_t number, const void *body, size_t bytes,
                      fs_error *error)
{
    blob_header head = {.kind = kind, .number = number, .bytes = (uint32_t)bytes};
    if (bytes > sizeof blob->data - sizeof head)
        return fs_error_set(
            error,
            "UCX's address or key takes %zu bytes, which is too many. Give it fewer devices, with "
            "FARSIDE_HCA_LIST and FARSIDE_INTERFACE.",
            bytes);
    blob->bytes = sizeof head + bytes;
    memcpy(blob->data, &head, sizeof head);
    memcpy(blob->data + sizeof head, body, bytes);
    head.sum = sum_of(blob);
    memcpy(blob->data, &head, sizeof head);
    return 0;
}

static int check_blob(const fs_blob *blob, blob_kind kind, blob_header *head, fs_error *error)
{
    if (blob && blob->bytes >= sizeof *head && blob->bytes <= sizeof blob->data) {
        memcpy(head, blob->data, sizeof *head);
        if (head->kind == kind && head->bytes == blob->bytes - sizeof *head && head->sum == sum_of(blob))
            return 0;
    }
    return fs_error_set(error,
                        "A peer sent something that is not a UCX %s. All PEs must run the same Farside, with "
                        "the same FARSIDE_REMOTE_TRANSPORT.",
                        kind == KEY ? "key" : "handshake");
}

static int add_endpoint(fs_ucx *ucx, bool connects, void *owner, fs_endpoint **out, fs_error *error)
{
    if (!(*out = fs_pool_add(&ucx->endpoints, sizeof **out)))
        return fs_error_set(error, "Out of memory for an endpoint.");
    **out = (fs_endpoint){ucx, .index = ucx->endpoints.count - 1, .connects = connects,
                          .failure_event = {.endpoint = *out, .token = owner}};
    return 0;
}

static int send_address(fs_endpoint *endpoint, fs_blob *outgoing, fs_error *error)
{
    ucp_address_t *address;
    size_t bytes;
    const ucs_status_t status = fs_ucp.worker_get_address(endpoint->ucx->worker, &address, &bytes);
    if (status != UCS_OK)
        return fs_error_set(error, "UCX does not give its address (%s).", fs_ucp.status_string(status));
    const int result = write_blob(outgoing, ADDRESS, endpoint->index, address, bytes, error);
    fs_ucp.worker_release_address(endpoint->ucx->worker, address);
    return result;
}

static void on_failed(void *endpoint, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    fs_ucx_break(endpoint, status);
}

static int connect_to_address(fs_endpoint *endpoint, const fs_blob *incoming, fs_error *error)
{
    blob_header head;
    if (check_blob(incoming, ADDRESS, &head, error))
        return -1;
    if (endpoint->ep)
        return fs_error_set(error, "A peer answered a UCX handshake twice.");
    const ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                  .address = (const ucp_address_t *)(incoming->data + sizeof head),
                                  .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                  .err_handler = {on_failed, endpoint}};
    fs_ucx_mute();
    const ucs_status_t status = fs_ucp.ep_create(endpoint->ucx->worker, &peer, &endpoint->ep);
    fs_ucx_unmute();
    if (status != UCS_OK)
        return fs_error_set(
            error,
            "UCX, with %s, cannot reach a peer (%s). Name a network that all hosts share, with "
            "FARSIDE_INTERFACE or FARSIDE_HCA_LIST.",
            endpoint->ucx->base.device, fs_ucx_explain(status));
    endpoint->number = head.number;
    return 0;
}

static int ucx_wire_up(fs_transport *self, fs_endpoint **endpoint, bool connects, void *owner,
                       const fs_blob *incoming, fs_blob *outgoing, fs_error *error)
{
    fs_ucx *ucx = (fs_ucx *)self;
    blob_header head;
    if (connects && !*endpoint)
        return add_endpoint(ucx, true, owner, endpoint, error) ? -1
                                                               : write_blob(outgoing, HELLO, 0, "", 0, error);
    if (connects) {
        const int result = connect_to_address(*endpoint, incoming, error);
        outgoing->bytes = 0;
        return result;
    }
    if (check_blob(incoming, HELLO, &head, error) ||
        (!*endpoint && add_endpoint(ucx, false, owner, endpoint, error)))
        return -1;
    return send_address(*endpoint, outgoing, error);
}

/* UCX maps GPU memory even if no NIC takes it, and would then copy it in the program's CUDA context, which
 * can deadlock. A packed key begins with the set of memory domains that did take it. */
static bool nics_hold(const fs_ucx *ucx, ucp_mem_h handle)
{
    uint64_t domains = 0;
    void *key;
    size_t bytes;
    if (fs_ucp.rkey_pack(ucx->context, handle, &key, &bytes) != UCS_OK)
        return false;
    if (bytes >= sizeof domains)
        memcpy(&domains, key, sizeof domains);
    fs_ucp.rkey_buffer_release(key);
    return ucx->rdma_domains && (domains & ucx->rdma_domains) == ucx->rdma_domains;
}

static int refuse_memory(fs_memory memory, ucs_status_t status, fs_error *error)
{
    if (memory.on_gpu)
        return fs_error_set(
            error,
            "UCX cannot register %zu bytes of GPU memory with the NIC (%s). GPUDirect RDMA needs a "
            "UCX with CUDA support, and dma-buf or the nvidia-peermem module.",
            memory.bytes, fs_ucx_explain(status));
    struct rlimit limit;
    char memlock[32] = "unlimited";
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        snprintf(memlock, sizeof memlock, "%llu bytes", (unsigned long long)limit.rlim_cur);
    return fs_error_set(
        error, "UCX cannot register %zu bytes (%s). The memlock limit is %s; `ulimit -l unlimited` lifts it.",
        memory.bytes, fs_ucx_explain(status), memlock);
}

static ucs_status_t map(fs_ucx *ucx, fs_memory memory, ucp_mem_h *handle)
{
    const ucp_mem_map_params_t range = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = memory.address,
        .length = memory.bytes,
        .memory_type = memory.on_gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST};
    if (memory.on_gpu && !ucx->base.takes_gpu)
        return UCS_ERR_UNSUPPORTED;
    const ucs_status_t status = fs_ucp.mem_map(ucx->context, &range, handle);
    if (status != UCS_OK || !memory.on_gpu || nics_hold(ucx, *handle))
        return status;
    fs_ucp.mem_unmap(ucx->context, *handle);
    return UCS_ERR_UNSUPPORTED;
}

static int ucx_register(fs_transport *self, fs_memory memory, fs_region **out, fs_error *error)
{
    fs_ucx *ucx = (fs_ucx *)self;
    fs_region *region = fs_pool_add(&ucx->regions, sizeof *region);
    if (!region)
        return fs_error_set(error, "Out of memory for a region.");
    region->memory = memory;
    fs_ucx_mute();
    const ucs_status_t status = map(ucx, memory, &region->handle);
    fs_ucx_unmute();
    if (status != UCS_OK) {
        fs_pool_remove(&ucx->regions, region);
        return refuse_memory(memory, status, error);
    }
    *out = region;
    return 0;
}

static void ucx_deregister(fs_transport *self, fs_region *region)
{
    fs_ucx *ucx = (fs_ucx *)self;
    fs_ucp.mem_unmap(ucx->context, region->handle);
    fs_pool_remove(&ucx->regions, region);
}

static int ucx_pack_key(fs_transport *self, fs_region *region, fs_endpoint *accepted, fs_blob *packed,
                        fs_error *error)
{
    (void)accepted;
    void *key;
    size_t bytes;
    const ucs_status_t status = fs_ucp.rkey_pack(((fs_ucx *)self)->context, region->handle, &key, &bytes);
    if (status != UCS_OK)
        return fs_error_set(error, "UCX does not give a key to its memory (%s).",
                            fs_ucp.status_string(status));
    const int result = write_blob(packed, KEY, 0, key, bytes, error);
    fs_ucp.rkey_buffer_release(key);
    return result;
}

static int ucx_unpack_key(fs_transport *self, fs_endpoint *endpoint, const fs_blob *packed, fs_key **out,
                          fs_error *error)
{
    fs_ucx *ucx = (fs_ucx *)self;
    blob_header head;
    if (check_blob(packed, KEY, &head, error))
        return -1;
    if (!endpoint->ep)
        return fs_error_set(
            error, "A key is of use only on an endpoint that this side connected, once it is ready.");
    fs_key *key = fs_pool_add(&ucx->keys, sizeof *key);
    if (!key)
        return fs_error_set(error, "Out of memory for a key.");
    fs_ucx_mute();
    /* A broken endpoint drops its operations, so its keys are never looked at. */
    const ucs_status_t status =
        endpoint->is_broken ? UCS_OK
                            : fs_ucp.ep_rkey_unpack(endpoint->ep, packed->data + sizeof head, &key->handle);
    fs_ucx_unmute();
    if (status != UCS_OK)
        return fs_error_set(error,
                            "UCX does not take a peer's key (%s). All hosts should run one version of UCX.",
                            fs_ucx_explain(status));
    *out = key;
    return 0;
}

static void ucx_close(fs_transport *self)
{
    fs_ucx *ucx = (fs_ucx *)self;
    fs_ucx_mute();
    fs_ucx_traffic_stop(ucx);
    for (uint32_t i = 0; i < ucx->keys.count; i++) {
        const fs_key *key = ucx->keys.items[i];
        if (key->handle)
            fs_ucp.rkey_destroy(key->handle);
    }
    fs_ucp.worker_destroy(ucx->worker);
    while (ucx->regions.count > 0)
        ucx_deregister(self, ucx->regions.items[0]);
    fs_ucp.cleanup(ucx->context);
    fs_ucx_unmute();
    fs_ucx_library_release();

    fs_pool_free(&ucx->completions);
    fs_pool_free(&ucx->keys);
    fs_pool_free(&ucx->regions);
    fs_pool_free(&ucx->endpoints);
    free(ucx);
}

static int open_ucx(fs_transport **out, const fs_transport_options *options, bool over_tcp, fs_error *error)
{
    fs_ucx *ucx = calloc(1, sizeof *ucx);
    if (!ucx)
        return fs_error_set(error, "Out of memory for the UCX transport.");
    ucx->base = (fs_transport){.name = "ucx",
                               .any_memory = true,
                               .wire_up = ucx_wire_up,
                               .register_memory = ucx_register,
                               .deregister = ucx_deregister,
                               .pack_key = ucx_pack_key,
                               .unpack_key = ucx_unpack_key,
                               .close = ucx_close};
    fs_ucx_traffic_open(ucx);
    /* UCX imitates transfers over TCP, but checks no bounds, and aborts the target if the other side dies. */
    ucx->base.has_transfers = !over_tcp;
    if (fs_ucx_library_acquire(error)) {
        free(ucx);
        return -1;
    }
    fs_ucx_mute();
    const int result = fs_ucx_start(ucx, options, over_tcp, error);
    fs_ucx_unmute();
    if (result) {
        fs_ucx_library_release();
        free(ucx);
        return -1;
    }
    *out = &ucx->base;
    return 0;
}

int fs_ucx_open(fs_transport **out, const fs_transport_options *options, fs_error *error)
{
    return open_ucx(out, options, false, error);
}

int fs_ucx_over_tcp_open(fs_transport **out, const fs_transport_options *options, fs_error *error)
{
    return open_ucx(out, options, true, error);
}
