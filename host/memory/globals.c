/* Makes the executable's global variables shareable, by moving them onto a memfd in place.
 *
 * A write by another thread between the copy and the remapping would be lost, so this happens when the
 * OpenSHMEM library is loaded, before the program's own code runs. And since a forked child would share the
 * file with its parent, each fork hands the child a copy. */
#include "host/memory/globals.h"
#include "host/core/log.h"

#include <errno.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_RANGES = 8 };

static struct {
    fs_range data;
    fs_range constant[FS_CONSTANT_RANGES];
    fs_range gaps[MOST_RANGES];
    size_t gap_count;
    const char *why_not;
    int fd, fd_for_child;
    ino_t inode;
} program = {.why_not = "the program does not link the shmem_ names", .fd = -1};

typedef struct executable_query {
    const char *library;
    bool links_library;
} executable_query;

static bool needs(const struct dl_phdr_info *info, const ElfW(Dyn) * dynamic, const char *library)
{
    uintptr_t strings = 0;
    for (const ElfW(Dyn) *entry = dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB) /* some loaders relocate this entry, and some do not */
            strings = entry->d_un.d_ptr + (entry->d_un.d_ptr < info->dlpi_addr ? info->dlpi_addr : 0);
    for (const ElfW(Dyn) *entry = dynamic; strings && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && strstr((const char *)(strings + entry->d_un.d_val), library))
            return true;
    return false;
}

/* The first object is the executable. */
static int query_executable(struct dl_phdr_info *info, size_t size, void *context)
{
    executable_query *s = context;
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t begin = UINTPTR_MAX, end = 0, relro_end = 0;
    size_t constants = 0;
    (void)size;
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        const fs_range range = {info->dlpi_addr + header->p_vaddr, header->p_memsz};
        const bool loaded = header->p_type == PT_LOAD, writable = header->p_flags & PF_W;
        if (loaded && writable) {
            const uintptr_t gap = fs_round_up(end, page), next = range.base / page * page;
            if (end && next > gap && program.gap_count < MOST_RANGES)
                program.gaps[program.gap_count++] = (fs_range){gap, next - gap};
            begin = fs_min(begin, range.base);
            end = range.base + range.size;
        } else if ((loaded || header->p_type == PT_GNU_RELRO) && constants < FS_CONSTANT_RANGES) {
            program.constant[constants++] = range;
        }
        if (header->p_type == PT_GNU_RELRO)
            relro_end = range.base + range.size;
        if (header->p_type == PT_DYNAMIC)
            s->links_library = needs(info, (const ElfW(Dyn) *)range.base, s->library);
    }
    begin = (relro_end > begin ? relro_end : begin) / page * page;
    if (end > begin)
        program.data = (fs_range){begin, fs_round_up(end, page) - begin};
    return 1;
}

/* is_zero and save read the red zones that a sanitizer keeps between variables, so they avoid its checks. */
__attribute__((no_sanitize("address", "thread"))) static bool is_zero(const volatile uint64_t *words,
                                                                      size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        if (words[i])
            return false;
    return true;
}

static bool save(int fd, size_t offset, size_t bytes)
{
    while (bytes > 0) {
        const long written = syscall(SYS_pwrite64, fd, program.data.base + offset, bytes, offset);
        if (written <= 0 && errno != EINTR)
            return false;
        if (written > 0)
            offset += (size_t)written, bytes -= (size_t)written;
    }
    return true;
}

/* A program that closes every descriptor closes ours too. */
static bool has_file(void)
{
    struct stat file;
    return program.fd >= 0 && fstat(program.fd, &file) == 0 && file.st_ino == program.inode;
}

/* A larger file would raise SIGXFSZ. */
static bool is_within_file_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || program.data.size <= limit.rlim_cur;
}

/* A new file with the globals' present contents, or -1. Untouched pages stay holes. */
static int snapshot(void)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const bool knows_holes = has_file();
    const int fd = memfd_create("farside-globals", MFD_CLOEXEC);
    bool ok = fd >= 0 && is_within_file_limit() && ftruncate(fd, (off_t)program.data.size) == 0;
    for (size_t at = 0; ok && at < program.data.size; at += page) {
        if (knows_holes) { /* reading a hole of a shared mapping would fill it */
            const off_t next = lseek(program.fd, (off_t)at, SEEK_DATA);
            if (next < 0 && errno == ENXIO)
                break;
            at = next < 0 ? at : (size_t)next / page * page;
        }
        ok = is_zero((const uint64_t *)(program.data.base + at), page) || save(fd, at, page);
    }
    if (!ok && fd >= 0)
        close(fd);
    return ok ? fd : -1;
}

static bool adopt(int fd)
{
    struct stat file;
    if (fd < 0 || fstat(fd, &file) ||
        syscall(SYS_mmap, program.data.base, program.data.size, PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_FIXED, fd, 0L) == -1)
        return false;
    if (has_file())
        close(program.fd);
    program.fd = fd, program.inode = file.st_ino;
    return true;
}

/* The copy is made before the fork, so that the child sees none of what the parent writes after it. */
static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void)
{
    pthread_mutex_lock(&forking);
    program.fd_for_child = snapshot();
}

static void in_parent(void)
{
    if (program.fd_for_child >= 0)
        close(program.fd_for_child);
    pthread_mutex_unlock(&forking);
}

static void in_child(void)
{
    if (!adopt(program.fd_for_child)) {
        fs_log(&fs_default_job, FS_LOG_WARN, "fork",
               "Cannot copy the program's globals for the child, which ends here. Raise "
               "ulimit -n or -f, or free some memory.");
        _exit(127);
    }
    pthread_mutex_unlock(&forking);
}

/* A highly aligned variable makes the linker leave unreadable gaps between the writable segments. */
static bool fill_gaps(void)
{
    for (size_t i = 0; i < program.gap_count; i++) {
        void *gap = (void *)program.gaps[i].base;
        const size_t bytes = program.gaps[i].size;
        if (mmap(gap, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != gap)
            return false;
    }
    return true;
}

void fs_host_share_globals(const char *library)
{
    executable_query s = {library, false};
    if (program.fd >= 0)
        return;
    dl_iterate_phdr(query_executable, &s);
    /* Threads that other libraries start before main do not write the executable's variables. */
    if (!s.links_library && fs_count_threads() != 1)
        program.why_not = "the library was loaded while other threads ran (link the executable with it)";
    else if (program.data.size == 0 || !fill_gaps())
        program.why_not = "something else is mapped among them";
    else if (!is_within_file_limit())
        program.why_not = "they are larger than ulimit -f allows";
    else if (!adopt(snapshot()) || pthread_atfork(before_fork, in_parent, in_child))
        program.why_not = "there was no memory or descriptor to move them to";
    else
        program.why_not = NULL;
}

int fs_globals_find(fs_globals *globals)
{
    *globals = (fs_globals){.why_not = program.why_not};
    if (!globals->why_not && !has_file())
        globals->why_not = "the program closed their descriptor before init";
    if (globals->why_not)
        return -1;
    globals->data = program.data;
    memcpy(globals->constants, program.constant, sizeof globals->constants);
    return program.fd;
}
