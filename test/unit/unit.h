/* cmocka, after the headers that it needs, and what the unit tests share. */
#ifndef FS_TEST_UNIT_UNIT_H
#define FS_TEST_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif
#include <cmocka.h>
#ifdef __cplusplus
}
#endif

#define TEST(name) static void name(void **state __attribute__((unused)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The same sequence for a seed on every machine. */
static inline uint64_t next_random(uint64_t *seed)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 32;
}

/* The text is valid until the next call. */
static inline const char *read_text(const char *path)
{
    static char text[1 << 16];
    size_t length = 0;
    FILE *file = fopen(path, "re");
    if (file) {
        length = fread(text, 1, sizeof text - 1, file);
        fclose(file);
    }
    if (length == 0 || length == sizeof text - 1)
        fail_msg("%s is missing, empty or too long", path);
    text[length] = '\0';
    return text;
}

#endif
