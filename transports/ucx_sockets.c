/* Writes and reads on links without RDMA. UCX would imitate them itself, but it checks no bounds, and it
 * aborts the target when the other side dies before being answered.
 *
 *   WRITE   address, data            ->   the target copies the data
 *   READ    address, bytes, link     ->   the target sends ANSWERs
 *   ANSWER  link, data               <-   the data goes to that link's oldest read
 *
 * All are eager, so they take effect in order, and before the target acknowledges an endpoint's flush. */
#include "transports/ucx.h"
#include "util/words.h"

#include <string.h>

enum { WRITE, READ, ANSWER };

/* UCX may read a head as late as the data, so each piece has a notice to keep it in. */
static ucs_status_t send_pieces(fs_ucx *ucx, fs_ucx_notice *whole, ucp_ep_h endpoint, unsigned kind,
                                fs_ucx_head head, const char *data, size_t bytes, const fs_region *region)
{
    size_t sent = 0;
    do {
        const size_t length = bytes - sent < FS_UCX_PIECE_BYTES ? bytes - sent : FS_UCX_PIECE_BYTES;
        fs_ucx_notice *piece = fs_ucx_notice_make(ucx, NULL, NULL);
        if (!piece)
            return UCS_ERR_NO_MEMORY;
        piece->whole = whole;
        if (whole)
            whole->parts++;
        piece->head = head;
        piece->head.address += sent;
        ucp_request_param_t how = fs_ucx_parameters(piece, region);
        how.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        how.flags = UCP_AM_SEND_FLAG_EAGER | (kind == READ ? UCP_AM_SEND_FLAG_REPLY : 0);
        ucs_status_ptr_t request =
            fs_ucp.am_send_nbx(endpoint, kind, &piece->head, sizeof head, data + sent, length, &how);
        fs_ucx_track(piece, request);
        fs_ucx_end_part(piece, UCS_OK);
        if (UCS_PTR_IS_ERR(request))
            return UCS_PTR_STATUS(request);
        sent += length;
    } while (sent < bytes);
    return UCS_OK;
}

void fs_ucx_sockets_write(fs_ucx_notice *notice, const fs_transfer *transfer)
{
    const ucs_status_t status = send_pieces(notice->ucx, notice, notice->link->endpoint, WRITE,
                                            (fs_ucx_head){.address = transfer->remote}, transfer->local,
                                            transfer->bytes, transfer->region);
    if (status != UCS_OK)
        fs_ucx_break(notice->link, status);
}

void fs_ucx_sockets_read(fs_ucx_notice *notice, const fs_transfer *transfer)
{
    fs_link *link = notice->link;
    notice->landing = transfer->local;
    notice->awaited = transfer->bytes;
    notice->parts++;
    *link->reads_end = notice;
    link->reads_end = &notice->next;
    const fs_ucx_head head = {transfer->remote, (uint32_t)transfer->bytes, link->index};
    const ucs_status_t status = send_pieces(link->ucx, notice, link->endpoint, READ, head, "", 0, NULL);
    if (status != UCS_OK)
        fs_ucx_break(link, status);
}

static bool take_head(fs_ucx *ucx, fs_ucx_head *head, const void *header, size_t header_bytes,
                      const ucp_am_recv_param_t *how)
{
    if (header_bytes != sizeof *head || how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        ucx->offence = "sent a malformed transfer";
        return false;
    }
    memcpy(head, header, sizeof *head);
    return true;
}

static const fs_region *find_region(fs_ucx *ucx, uint64_t address, size_t bytes)
{
    for (const fs_region *region = ucx->regions; region; region = region->next) {
        const uint64_t offset = address - (uintptr_t)region->memory.address;
        if (!region->memory.on_gpu && offset <= region->memory.bytes &&
            bytes <= region->memory.bytes - offset)
            return region;
    }
    ucx->offence = "reached over TCP for something other than registered host memory";
    return NULL;
}

static ucs_status_t on_write(void *ucx, const void *header, size_t header_bytes, void *data, size_t bytes,
                             const ucp_am_recv_param_t *how)
{
    fs_ucx_head head;
    if (take_head(ucx, &head, header, header_bytes, how) && find_region(ucx, head.address, bytes))
        fs_word_land((void *)(uintptr_t)head.address, data, bytes);
    return UCS_OK;
}

static ucs_status_t on_read(void *argument, const void *header, size_t header_bytes, void *data, size_t bytes,
                            const ucp_am_recv_param_t *how)
{
    (void)data, (void)bytes;
    fs_ucx *ucx = argument;
    fs_ucx_head head;
    if (!take_head(ucx, &head, header, header_bytes, how) ||
        !(how->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) || !how->reply_ep)
        return UCS_OK;
    const fs_region *region = find_region(ucx, head.address, head.bytes);
    /* Any other failure means that the reader has gone. */
    if (region && send_pieces(ucx, NULL, how->reply_ep, ANSWER, head, (const char *)head.address, head.bytes,
                              region) == UCS_ERR_NO_MEMORY)
        ucx->offence = "asked to read more than there is memory to queue";
    return UCS_OK;
}

static ucs_status_t on_answer(void *argument, const void *header, size_t header_bytes, void *data,
                              size_t bytes, const ucp_am_recv_param_t *how)
{
    fs_ucx *ucx = argument;
    fs_ucx_head head;
    if (!take_head(ucx, &head, header, header_bytes, how))
        return UCS_OK;
    fs_link *link = head.link < ucx->link_count ? ucx->links[head.link] : NULL;
    if (link && link->is_broken)
        return UCS_OK;
    fs_ucx_notice *oldest = link ? link->reads : NULL;
    if (!oldest || bytes > oldest->awaited) {
        ucx->offence = "answered a read that was not made";
        return UCS_OK;
    }
    memcpy(oldest->landing, data, bytes);
    oldest->landing += bytes;
    oldest->awaited -= bytes;
    if (oldest->awaited == 0) {
        link->reads = oldest->next;
        if (!link->reads)
            link->reads_end = &link->reads;
        fs_ucx_end_part(oldest, UCS_OK);
    }
    return UCS_OK;
}

int fs_ucx_sockets_open(fs_ucx *ucx, fs_error *error)
{
    static const ucp_am_recv_callback_t handlers[] = {
        [WRITE] = on_write, [READ] = on_read, [ANSWER] = on_answer};
    for (unsigned kind = 0; kind < sizeof handlers / sizeof *handlers; kind++) {
        const ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_ARG | UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
            .id = kind,
            .flags = UCP_AM_FLAG_WHOLE_MSG,
            .cb = handlers[kind],
            .arg = ucx};
        const ucs_status_t status = fs_ucp.worker_set_am_recv_handler(ucx->worker, &handler);
        if (status != UCS_OK)
            return fs_error_set(error, "UCX does not take a message handler (%s).",
                                fs_ucp.status_string(status));
    }
    return 0;
}
