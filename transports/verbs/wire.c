/* Writes and checks the messages of wire.h. */
#include "transports/verbs/wire.h"

enum { MAGIC = 0x46535601, HEAD_BYTES = offsetof(fs_verbs_message, ports), LARGEST_MTU = 5 };

_Static_assert(HEAD_BYTES == 20 && sizeof(fs_verbs_address) == 24, "a message has no padding");
_Static_assert(sizeof(fs_verbs_message) <= FS_BLOB_BYTES, "a message fits a blob");

void fs_verbs_append_gid(char *text, size_t size, const uint8_t gid[16])
{
    fs_text_append(text, size, "%s", fs_address_print(gid).text);
}

static size_t bytes_of(const fs_verbs_message *message)
{
    return HEAD_BYTES + message->count * sizeof *message->ports;
}

void fs_verbs_write_message(fs_verbs_message *message, fs_blob *blob)
{
    message->magic = MAGIC;
    blob->bytes = bytes_of(message);
    memcpy(blob->data, message, blob->bytes);
}

static bool is_sound(const fs_verbs_message *message)
{
    const bool counted = message->kind == FS_VERBS_OFFER
                             ? message->count > 0
                             : message->count == (message->kind == FS_VERBS_CHOICE);
    if (!counted || message->on_gpu > 1 || message->qp > FS_VERBS_24_BITS || message->psn > FS_VERBS_24_BITS)
        return false;
    for (int i = 0; i < message->count; i++) {
        const fs_verbs_address *port = &message->ports[i];
        if (port->place.is_infiniband > 1 || port->place.subnet.prefix > 128 || port->mtu < 1 ||
            port->mtu > LARGEST_MTU || port->reads < 1 || port->reads > FS_VERBS_MOST_READS)
            return false;
    }
    return true;
}

static int refuse(fs_error *error)
{
    return fs_error_set(error, "A peer sent what the verbs transport does not understand. All PEs must run "
                               "the same version of Farside, with the same FARSIDE_REMOTE_TRANSPORT.");
}

int fs_verbs_read_message(const fs_blob *blob, fs_verbs_kind kind, fs_verbs_message *message, fs_error *error)
{
    memset(message, 0, sizeof *message);
    if (!blob || blob->bytes > sizeof *message)
        return refuse(error);
    memcpy(message, blob->data, blob->bytes);
    if (message->magic != MAGIC || message->kind != kind || blob->bytes != bytes_of(message) ||
        !is_sound(message))
        return refuse(error);
    return 0;
}

static void list_ports(const fs_verbs_message *offer, char *text, size_t size)
{
    for (int i = 0; i < offer->count; i++) {
        const fs_port_location *place = &offer->ports[i].place;
        fs_text_append(text, size, "%s%s ", i ? ", " : "", place->is_infiniband ? "InfiniBand" : "RoCE");
        fs_verbs_append_gid(text, size, place->subnet.address);
    }
}

int fs_verbs_choose(const fs_verbs_message *mine, const fs_verbs_message *offer, int *my_position,
                    int *their_position, fs_error *error)
{
    fs_port_location here[FS_MOST_PORTS] = {0}, there[FS_MOST_PORTS] = {0};
    char my_list[256] = "", their_list[256] = "";
    for (int i = 0; i < mine->count; i++)
        here[i] = mine->ports[i].place;
    for (int i = 0; i < offer->count; i++)
        there[i] = offer->ports[i].place;
    if (fs_topology_pair(here, mine->count, there, offer->count, my_position, their_position))
        return 0;
    list_ports(mine, my_list, sizeof my_list);
    list_ports(offer, their_list, sizeof their_list);
    return fs_error_set(error,
                        "No RDMA port here (%s) can be joined to one of the peer's (%s). Check "
                        "FARSIDE_HCA_LIST and FARSIDE_IB_GID_INDEX on both hosts.",
                        my_list, their_list);
}

int fs_verbs_check_choice(const fs_verbs_message *mine, const fs_verbs_message *choice, fs_error *error)
{
    for (int i = 0; i < mine->count; i++)
        if (mine->ports[i].index == choice->chosen &&
            mine->ports[i].place.is_infiniband == choice->ports[0].place.is_infiniband)
            return 0;
    return refuse(error);
}
