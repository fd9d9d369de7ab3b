/* What a unique id holds, and what its ranks and its listener say to each other over TCP.
 *
 *     rank                                   listener (a thread of the process that made the id)
 *      | <-- util/handshake.h's messages ---> |   the rank's identity has an fs_uid_hello as its detail
 *      | <------------------------ WELCOME -- |   at once, so that a rank can bound this wait
 *      | <----------------- (MAKER: a name) - |   once a rank has joined from the listener's process
 *      |                                      |
 *      | -- PART: this rank's bytes --------> |   \
 *      | -- (ASK, or GIVE_UP) --------------> |    | each exchange. No answer to these means that the
 *      | <----------------- (WARNING: text) - |    | maker has stopped. Only the first to ask gets a text
 *      | <------------ ALL: every rank's bytes|   /
 *      | -- closes -------------------------> |
 *
 * The maker is the process that made the id. FAILED, with an error message, may replace WELCOME or ALL, and
 * is final. Every message after the handshake is a frame. The protocol must stay as it is, or two versions
 * of Farside could not get as far as the version check. */
#pragma once

#include "bootstrap/bootstrap.h"
#include "util/frame.h"

enum {
    FS_UID_MAX_RANKS = 1 << 20,
    FS_UID_MAX_TOTAL = 1 << 30, /* bytes in one exchange, over all ranks */
};

typedef struct fs_uid {
    fs_address address;
    fs_secret secret;
    uint64_t maker; /* identifies the process that made the id */
} fs_uid;

typedef struct fs_uid_hello {
    uint32_t size;
    uint32_t in_maker; /* this rank shares the listener's process */
    char host[FS_HOST_BYTES - 1];
} fs_uid_hello;

_Static_assert(sizeof(fs_uid_hello) == sizeof((fs_connection_id *)0)->detail, "the hello is the detail");

typedef enum fs_uid_kind {
    FS_UID_WELCOME = 1,
    FS_UID_PART,
    FS_UID_ALL,
    FS_UID_WARNING,
    FS_UID_FAILED,
    FS_UID_MAKER,
    FS_UID_ASK,
    FS_UID_GIVE_UP
} fs_uid_kind;

static inline fs_frame_header fs_uid_make_header(fs_uid_kind kind, size_t bytes)
{
    return (fs_frame_header){.kind = kind, .bytes = (uint32_t)bytes};
}

static inline fs_connection_id fs_uid_make_identity(uint32_t rank, fs_uid_hello hello)
{
    fs_connection_id identity = {.service = FS_SERVICE_UID, .from = rank};
    memcpy(identity.detail, &hello, sizeof hello);
    return identity;
}

void fs_uid_encode(const fs_uid *uid, unsigned char id[FS_UID_BYTES]);
int fs_uid_decode(const unsigned char id[FS_UID_BYTES], fs_uid *uid, fs_error *error);
