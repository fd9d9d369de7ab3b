/* Makes and checks the proofs of handshake.h, with Nettle's HMAC. */
#include "util/handshake.h"

#include <errno.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <sys/random.h>

typedef enum purpose { DERIVATION, HELLO, CHALLENGE, RESPONSE } purpose;

static const char magic[4] = {'F', 'S', 'H', '1'};

static void keyed_hash(const fs_secret *key, purpose use, const void *data, size_t bytes,
                       unsigned char digest[FS_PROOF_BYTES])
{
    struct hmac_sha256_ctx context;
    hmac_sha256_set_key(&context, sizeof key->bytes, key->bytes);
    hmac_sha256_update(&context, 1, &(uint8_t){(uint8_t)use});
    hmac_sha256_update(&context, bytes, data);
    hmac_sha256_digest(&context, FS_PROOF_BYTES, digest);
}

fs_secret fs_secret_derive(const fs_secret *key, const fs_secret *salt)
{
    unsigned char digest[FS_PROOF_BYTES];
    fs_secret derived;
    keyed_hash(key, DERIVATION, salt, sizeof *salt, digest);
    memcpy(derived.bytes, digest, sizeof derived.bytes);
    return derived;
}

static void prove(const fs_handshake *self, const fs_secret *secret, purpose step, unsigned char *proof)
{
    struct {
        fs_connection_id identity;
        unsigned char nonces[2][FS_NONCE_BYTES], address[16];
        uint32_t port;
    } covered = {.identity = self->hello.identity, .port = self->server.port};
    memcpy(covered.address, self->server.address, sizeof covered.address);
    memcpy(covered.nonces[0], self->hello.nonce, FS_NONCE_BYTES);
    if (step != HELLO)
        memcpy(covered.nonces[1], self->challenge.nonce, FS_NONCE_BYTES);
    keyed_hash(secret, step, &covered, sizeof covered, proof);
}

static int refuse(void)
{
    errno = EPROTO;
    return -1;
}

/* Each of the three messages ends in its proof. */
static int read_and_check(fs_handshake *self, int fd, const fs_secret *secret, purpose step, void *message,
                          size_t bytes)
{
    unsigned char expected[FS_PROOF_BYTES];
    const int result = fs_socket_receive(fd, message, bytes, &self->received);
    /* Another protocol may never send as much as a whole message. */
    if (step != RESPONSE && self->received >= sizeof magic && memcmp(message, magic, sizeof magic) != 0)
        return refuse();
    if (result != 1)
        return result;
    self->received = 0;
    prove(self, secret, step, expected);
    return memeql_sec(expected, (char *)message + bytes - sizeof expected, sizeof expected) ? 1 : refuse();
}

/* The messages are so short that an empty socket takes one whole, or not at all while it is still
 * connecting. */
static int send_whole(int fd, const void *message, size_t bytes, bool is_connecting)
{
    size_t sent = 0;
    const int result = fs_socket_send(fd, message, bytes, &sent);
    if (result != 0 || (sent == 0 && is_connecting))
        return result;
    errno = ENOBUFS;
    return -1;
}

int fs_handshake_send_hello(fs_handshake *self, int fd, const fs_secret *secret)
{
    memcpy(self->hello.magic, magic, sizeof magic);
    self->received = 0;
    if (getentropy(self->hello.nonce, FS_NONCE_BYTES))
        return -1;
    prove(self, secret, HELLO, self->hello.proof);
    return send_whole(fd, &self->hello, sizeof self->hello, true);
}

int fs_handshake_read_hello(fs_handshake *self, int fd, const fs_secret *secret)
{
    return read_and_check(self, fd, secret, HELLO, &self->hello, sizeof self->hello);
}

int fs_handshake_send_challenge(fs_handshake *self, int fd, const fs_secret *secret)
{
    memcpy(self->challenge.magic, magic, sizeof magic);
    if (getentropy(self->challenge.nonce, FS_NONCE_BYTES))
        return -1;
    prove(self, secret, CHALLENGE, self->challenge.proof);
    return send_whole(fd, &self->challenge, sizeof self->challenge, false);
}

int fs_handshake_respond(fs_handshake *self, int fd, const fs_secret *secret)
{
    const int result = read_and_check(self, fd, secret, CHALLENGE, &self->challenge, sizeof self->challenge);
    if (result != 1)
        return result;
    prove(self, secret, RESPONSE, self->response);
    return send_whole(fd, self->response, sizeof self->response, false);
}

int fs_handshake_read_response(fs_handshake *self, int fd, const fs_secret *secret)
{
    return read_and_check(self, fd, secret, RESPONSE, self->response, sizeof self->response);
}
