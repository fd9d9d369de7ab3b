/* What the fuzzers share: a reader of their input, and a caller on loopback.
 * libFuzzer's alarm may interrupt any call that waits. */
#ifndef FS_TEST_FUZZ_FUZZ_H
#define FS_TEST_FUZZ_FUZZ_H

#include "test/common/assertions.h"
#include "util/interface.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libFuzzer saves the input on an abort, but not on _exit. A fuzzer is one file, so this is defined once. */
void test_on_exit(int status)
{
    (void)status;
    abort();
}

typedef struct input {
    const uint8_t *data;
    size_t left;
} input;

/* Past the end of the input come zeros. */
static inline void take(input *in, void *out, size_t bytes)
{
    const size_t taken = bytes < in->left ? bytes : in->left;
    memset(out, 0, bytes);
    if (taken > 0) {
        memcpy(out, in->data, taken);
        in->data += taken;
        in->left -= taken;
    }
}

static inline uint8_t take_byte(input *in)
{
    uint8_t byte;
    take(in, &byte, 1);
    return byte;
}

/* Up to the next zero, from malloc and with no room to spare, so that reading past its end is seen. */
static inline char *take_text(input *in)
{
    const size_t length = in->left ? strnlen((const char *)in->data, in->left) : 0;
    char *text = malloc(length + 1);
    CHECK(text);
    take(in, text, length + 1);
    return text;
}

/* Closing it resets the connection, or a run would use up the host's ports. */
static inline int connect_to(const fs_address *address)
{
    const int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0);
    while (connect(fd, &address->any, fs_address_bytes(address)) && errno != EISCONN)
        CHECK(errno == EINTR || errno == EALREADY);
    CHECK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) == 0);
    return fd;
}

#endif
