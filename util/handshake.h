/* How the two ends of a new connection prove that they know the job's secret, without sending it.
 *
 *     client                                           server
 *      | -- hello: identity, client's nonce, proof 1 --> |   a wrong one: closed without an answer
 *      | <--------- challenge: server's nonce, proof 2 -- |
 *      | -- response: proof 3 -------------------------> |
 *
 * A proof is the HMAC-SHA-256, under the secret, of its number, the server's address and port, and the
 * identity and nonces so far. Proofs 2 and 3 cover the verifier's nonce, so they cannot be replayed. The
 * address keeps whoever holds another port from relaying them. Proof 1 can be replayed. It only lets the
 * server reject unauthenticated clients at once, so that a flood of them cannot crowd out a client in
 * mid-handshake. */
#pragma once

#include "util/socket.h"

enum { FS_SECRET_BYTES = 16, FS_NONCE_BYTES = 16, FS_PROOF_BYTES = 32 };

typedef struct fs_secret {
    unsigned char bytes[FS_SECRET_BYTES];
} fs_secret;

/* A new secret that only the holders of `key` can compute, though all may know `salt`. */
fs_secret fs_secret_derive(const fs_secret *key, const fs_secret *salt);

/* What a connection is for. */
typedef enum fs_service { FS_SERVICE_UID, FS_SERVICE_OOB, FS_SERVICE_TCP, FS_SERVICES } fs_service;

typedef struct fs_connection_id {
    uint32_t service;
    uint32_t from, to;        /* ranks */
    unsigned char detail[72]; /* defined by the service */
} fs_connection_id;

/* The client's hello, and the server's challenge. */
typedef struct fs_hello {
    char magic[4];
    fs_connection_id identity;
    unsigned char nonce[FS_NONCE_BYTES], proof[FS_PROOF_BYTES];
} fs_hello;

typedef struct fs_challenge {
    char magic[4];
    unsigned char nonce[FS_NONCE_BYTES], proof[FS_PROOF_BYTES];
} fs_challenge;

/* One end's state. Initialise it to zero, except for `server`, and at the client `hello.identity`. */
typedef struct fs_handshake {
    fs_contact server;
    fs_hello hello;
    fs_challenge challenge;
    unsigned char response[FS_PROOF_BYTES];
    size_t received;
} fs_handshake;

/* The steps, in order. Each is repeated while it returns 0, when the socket is next readable, and returns 1
 * once it is done. -1 sets errno: EPROTO if the other end is not of this job. */
int fs_handshake_send_hello(fs_handshake *self, int fd, const fs_secret *secret);     /* client */
int fs_handshake_read_hello(fs_handshake *self, int fd, const fs_secret *secret);     /* server */
int fs_handshake_send_challenge(fs_handshake *self, int fd, const fs_secret *secret); /* server */
int fs_handshake_respond(fs_handshake *self, int fd, const fs_secret *secret);        /* client */
int fs_handshake_read_response(fs_handshake *self, int fd, const fs_secret *secret);  /* server */
