/* Writes and checks the words of wire.h. */
#include "transports/verbs/wire.h"

enum { MAGIC = 0x46535601, HEAD_BYTES = offsetof(fs_verbs_word, ports), LARGEST_MTU = 5 };

_Static_assert(HEAD_BYTES == 20 && sizeof(fs_verbs_address) == 24, "a word has no padding");
_Static_assert(sizeof(fs_verbs_word) <= FS_BLOB_BYTES, "a word fits a blob");

void fs_verbs_append_gid(char *text, size_t size, const uint8_t gid[16])
{
    fs_text_append(text, size, "%s", fs_address_print(gid).text);
}

static size_t bytes_of(const fs_verbs_word *word)
{
    return HEAD_BYTES + word->count * sizeof *word->ports;
}

void fs_verbs_say(fs_verbs_word *word, fs_blob *blob)
{
    word->magic = MAGIC;
    blob->bytes = bytes_of(word);
    memcpy(blob->data, word, blob->bytes);
}

static bool is_sound(const fs_verbs_word *word)
{
    const bool counted =
        word->kind == FS_VERBS_OFFER ? word->count > 0 : word->count == (word->kind == FS_VERBS_CHOICE);
    if (!counted || word->on_gpu > 1 || word->qp > FS_VERBS_24_BITS || word->psn > FS_VERBS_24_BITS)
        return false;
    for (int i = 0; i < word->count; i++) {
        const fs_verbs_address *port = &word->ports[i];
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

int fs_verbs_read_word(const fs_blob *blob, fs_verbs_kind kind, fs_verbs_word *word, fs_error *error)
{
    memset(word, 0, sizeof *word);
    if (!blob || blob->bytes > sizeof *word)
        return refuse(error);
    memcpy(word, blob->data, blob->bytes);
    if (word->magic != MAGIC || word->kind != kind || blob->bytes != bytes_of(word) || !is_sound(word))
        return refuse(error);
    return 0;
}

static void list_ports(const fs_verbs_word *offer, char *text, size_t size)
{
    for (int i = 0; i < offer->count; i++) {
        const fs_port_place *place = &offer->ports[i].place;
        fs_text_append(text, size, "%s%s ", i ? ", " : "", place->is_infiniband ? "InfiniBand" : "RoCE");
        fs_verbs_append_gid(text, size, place->subnet.address);
    }
}

int fs_verbs_choose(const fs_verbs_word *mine, const fs_verbs_word *offer, int *my_position,
                    int *their_position, fs_error *error)
{
    fs_port_place here[FS_MOST_PORTS] = {0}, there[FS_MOST_PORTS] = {0};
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

int fs_verbs_check_choice(const fs_verbs_word *mine, const fs_verbs_word *choice, fs_error *error)
{
    for (int i = 0; i < mine->count; i++)
        if (mine->ports[i].index == choice->chosen &&
            mine->ports[i].place.is_infiniband == choice->ports[0].place.is_infiniband)
            return 0;
    return refuse(error);
}
