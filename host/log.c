/* Writes the runtime's messages: one line each, in one write, so that the PEs' lines do not mix. */
#include "host/runtime.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

static int known_pe = -1;

void fs_log_as(int pe)
{
    known_pe = pe;
}

/* Before init, the launcher may know. */
static long own_pe(void)
{
    if (known_pe >= 0)
        return known_pe;
    const char *rank = getenv("PMIX_RANK");
    if (!rank)
        rank = getenv("PMI_RANK");
    return rank ? strtol(rank, NULL, 10) : 0;
}

void fs_log(fs_log_level level, const char *call, const char *format, ...)
{
    char host[65] = "", text[1024], line[1280];
    va_list arguments;
    if (level > fs_rt.settings.log_level)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    gethostname(host, sizeof host - 1);
    const int length =
        snprintf(line, sizeof line, "farside: PE %ld (%s): %.96s: %s\n", own_pe(), host, call, text);
    /* Not through stdio, whose lock the failing thread may hold. */
    if (write(STDERR_FILENO, line, (size_t)length) < 0)
        return;
}
