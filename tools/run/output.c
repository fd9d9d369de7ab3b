/* Merges the PEs' output a line at a time. It runs on a thread of its own, so that a reader that stalls
 * holds up the PEs but never the handling of signals and failures. */
#include "tools/run/output.h"

#include "tools/run/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

enum {
    HOLD_MS = 200,          /* how long an unfinished line waits for its end */
    LONGEST_LINE = 1 << 20, /* a longer one goes out in pieces */
    STDIO_BLOCK = 4096,
    CHUNK = 1 << 16, /* what a pipe holds, so that one read empties it */
    NOBODY = -1
};

typedef struct stream {
    char *held; /* an unfinished line */
    size_t size;
    int64_t due_ms; /* when to show it anyway; 0 for never */
} stream;

/* Stream 2p is the stdout of PE p and stream 2p + 1 its stderr. The launcher counts as the last PE. */
struct fs_output {
    int count;
    stream *streams;
    struct pollfd *sources; /* one for each stream */
    int messages;           /* the writing end of the launcher's stream; closing it ends the thread */
    int wake;
    bool one_file;   /* stdout and stderr are the same terminal, pipe or file */
    int mid_line[2]; /* the PE whose unfinished line ends stdout, and stderr */
    bool broken[2];
    atomic_int failure;
    atomic_bool done;
};

static void write_all(fs_output *output, int sink, const char *data, size_t size)
{
    int fd = STDOUT_FILENO + sink;
    while (size && !output->broken[sink]) {
        ssize_t written = write(fd, data, size);
        if (written >= 0) {
            data += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            output->broken[sink] = true;
            atomic_compare_exchange_strong(&output->failure, &(int){0}, errno);
            eventfd_write(output->wake, 1);
        }
    }
}

static void emit(fs_output *output, int index, const char *data, size_t size)
{
    if (!size)
        return;
    int pe = index / 2, sink = index % 2;
    int *mid_line = &output->mid_line[output->one_file ? 0 : sink];
    if (*mid_line != NOBODY && *mid_line != pe)
        write_all(output, sink, "\n", 1);
    write_all(output, sink, data, size);
    *mid_line = data[size - 1] == '\n' ? NOBODY : pe;
}

static void show_held(fs_output *output, int index)
{
    stream *line = &output->streams[index];
    emit(output, index, line->held, line->size);
    free(line->held);
    *line = (stream){0};
}

static void hold(fs_output *output, int index, const char *data, size_t size, bool cut_by_stdio)
{
    stream *line = &output->streams[index];
    char *grown = line->size + size <= LONGEST_LINE ? realloc(line->held, line->size + size) : NULL;
    if (!grown) {
        show_held(output, index);
        emit(output, index, data, size);
        return;
    }
    memcpy(grown + line->size, data, size);
    line->held = grown;
    line->size += size;
    if (cut_by_stdio && !memchr(data, '\r', size))
        line->due_ms = 0;
    else if (!line->due_ms)
        line->due_ms = fs_process_now_ms() + HOLD_MS;
}

/* Reads once. Returns whether there was anything. */
static bool pump(fs_output *output, int index)
{
    struct pollfd *source = &output->sources[index];
    if (source->fd < 0)
        return false;
    char chunk[CHUNK];
    ssize_t got = read(source->fd, chunk, sizeof chunk);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN) { /* a terminal ends with EIO */
            show_held(output, index);
            close(source->fd);
            source->fd = -1;
        }
        return false;
    }
    size_t size = (size_t)got;
    const char *last_break = memrchr(chunk, '\n', size);
    size_t whole = last_break ? (size_t)(last_break - chunk) + 1 : 0;
    if (whole) {
        show_held(output, index);
        emit(output, index, chunk, whole);
    }
    /* Whole blocks come from a full stdio buffer, not from a prompt, so the line ends in the next block. */
    if (whole < size)
        hold(output, index, chunk + whole, size - whole, size % STDIO_BLOCK == 0);
    return true;
}

/* Shows the lines that are overdue. Returns the time until the next one is, for poll. */
static int show_overdue(fs_output *output)
{
    int timeout = -1;
    for (int i = 0; i < output->count; i++) {
        stream *line = &output->streams[i];
        if (!line->due_ms)
            continue;
        int64_t left = line->due_ms - fs_process_now_ms();
        if (left <= 0 && !pump(output, i)) /* its end may have come while a write blocked */
            show_held(output, i);
        else if (timeout < 0 || left < timeout)
            timeout = left > 0 ? (int)left : 0;
    }
    return timeout;
}

static void *relay(void *argument)
{
    fs_output *output = argument;
    int own = output->count - 1;
    while (output->sources[own].fd >= 0) {
        if (poll(output->sources, (nfds_t)output->count, show_overdue(output)) < 0)
            continue;
        bool message = output->sources[own].revents;
        for (int i = 0; i < output->count; i++)
            if (message || output->sources[i].revents)
                pump(output, i);
    }
    for (int i = 0; i < own; i++) {
        while (pump(output, i))
            ;
        show_held(output, i);
    }
    atomic_store(&output->done, true);
    eventfd_write(output->wake, 1);
    return NULL;
}

/* Where our stdout is a terminal the PE's is one too, so that its stdio shows lines and prompts at once. */
static int open_terminal(int ends[2])
{
    struct termios modes;
    struct winsize window;
    char name[64];
    if (tcgetattr(STDOUT_FILENO, &modes))
        return -1;
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return -1;
    if (unlockpt(ends[0]) || ptsname_r(ends[0], name, sizeof name) ||
        (ends[1] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0) {
        close(ends[0]);
        return -1;
    }
    cfmakeraw(&modes); /* the real terminal adds the carriage returns */
    tcsetattr(ends[1], TCSANOW, &modes);
    if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &window))
        ioctl(ends[1], TIOCSWINSZ, &window);
    return 0;
}

/* Returns the writing end. */
static int open_stream(fs_output *output, int index, fs_error *error)
{
    int ends[2];
    if ((index % 2 || open_terminal(ends)) && pipe2(ends, O_CLOEXEC))
        return fs_error_set(error, "cannot make a pipe: %s", strerror(errno));
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    output->sources[index].fd = ends[0];
    return ends[1];
}

fs_output *fs_output_create(int pes, int wake, fs_error *error)
{
    int count = 2 * (pes + 1);
    fs_output *output = malloc(sizeof *output);
    stream *streams = calloc((size_t)count, sizeof *streams);
    struct pollfd *sources = calloc((size_t)count, sizeof *sources);
    fs_error_format(error, "out of memory");
    if (output && streams && sources) {
        *output = (fs_output){.count = count,
                              .streams = streams,
                              .sources = sources,
                              .wake = wake,
                              .mid_line = {NOBODY, NOBODY}};
        for (int i = 0; i < count; i++)
            sources[i] = (struct pollfd){.fd = -1, .events = POLLIN};
        struct stat out, err;
        output->one_file = !fstat(STDOUT_FILENO, &out) && !fstat(STDERR_FILENO, &err) &&
                           out.st_dev == err.st_dev && out.st_ino == err.st_ino;
        output->messages = open_stream(output, count - 1, error);
        if (output->messages >= 0)
            return output;
    }
    free(sources);
    free(streams);
    free(output);
    return NULL;
}

int fs_output_attach(fs_output *output, int pe, int ends[2], fs_error *error)
{
    ends[0] = open_stream(output, 2 * pe, error);
    if (ends[0] < 0)
        return -1;
    ends[1] = open_stream(output, 2 * pe + 1, error);
    if (ends[1] >= 0)
        return 0;
    close(ends[0]);
    return -1;
}

int fs_output_start(fs_output *output, fs_error *error)
{
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, relay, output);
    if (cause)
        return fs_error_set(error, "cannot start a thread: %s", strerror(cause));
    pthread_detach(thread);
    return 0;
}

void fs_output_say(fs_output *output, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(output->messages >= 0 ? output->messages : STDERR_FILENO, "farside-run: %s\n", text);
}

void fs_output_finish(fs_output *output)
{
    close(output->messages);
    output->messages = -1;
}

bool fs_output_done(fs_output *output)
{
    return atomic_load(&output->done);
}

int fs_output_failure(fs_output *output)
{
    return atomic_load(&output->failure);
}
