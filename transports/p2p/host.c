/* Host slots: the first PE makes one sparse file for the whole node, and every PE maps it. */
#include "transports/p2p/p2p.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int map_file(void *at, size_t bytes, int fd, fs_error *error)
{
    if (mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_NORESERVE, fd, 0) == MAP_FAILED)
        return fs_error_set(error, "Cannot map %zu bytes of shared memory: %s.", bytes, strerror(errno));
    madvise(at, bytes, MADV_DONTDUMP); /* a core dump would fill every hole */
    return 0;
}

static int make_file(const fs_descriptors *peers, size_t bytes, int *fd, fs_error *error)
{
    *fd = memfd_create("farside-heap", MFD_CLOEXEC);
    if (*fd < 0 || ftruncate(*fd, (off_t)bytes))
        return fs_error_set(error, "Cannot make %zu bytes of sparse shared memory: %s. Check ulimit -n.",
                            bytes, strerror(errno));
    int result = 0;
    for (int pe = 1; pe < peers->n_pes; pe++) /* to all that live, or they would blame this PE */
        result |= fs_descriptors_send(peers, pe, *fd, error);
    return result;
}

int fs_p2p_host_open(fs_slots *slots, const fs_descriptors *peers, size_t stride, size_t alignment,
                     fs_error *error)
{
    const size_t bytes = stride * (size_t)peers->n_pes;
    int fd = -1, from;
    char *reservation =
        mmap(NULL, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (reservation == MAP_FAILED)
        return fs_error_set(error,
                            "Cannot reserve %zu GiB of address space for the host heaps of %d PEs: %s. Lower "
                            "FARSIDE_MAX_HEAP_SIZE and any SYMMETRIC_SIZE.",
                            bytes >> 30, peers->n_pes, strerror(errno));
    *slots = (fs_slots){reservation, bytes + alignment,
                        (char *)fs_round_up((uintptr_t)reservation, alignment), stride, alignment};
    int result = peers->pe == 0 ? make_file(peers, bytes, &fd, error)
                                : fs_descriptors_receive(peers, 0, &from, &fd, error);
    if (result == 0)
        result = map_file(slots->first, bytes, fd, error);
    if (fd >= 0)
        close(fd);
    return result;
}

typedef struct overlay {
    const fs_slots *slots;
    size_t offset, bytes;
} overlay;

static int lay_over(void *context, int pe, int fd, fs_error *error)
{
    const overlay *o = context;
    return map_file(fs_slot(o->slots, pe) + o->offset, o->bytes, fd, error);
}

int fs_p2p_host_overlay(const fs_slots *slots, const fs_descriptors *peers, int fd, size_t offset,
                        size_t bytes, fs_error *error)
{
    overlay o = {slots, offset, bytes};
    return lay_over(&o, peers->pe, fd, error) ? -1 : fs_descriptors_exchange(peers, fd, lay_over, &o, error);
}

void fs_p2p_host_clear(void *address, size_t bytes)
{
    if (bytes % (size_t)sysconf(_SC_PAGESIZE) || madvise(address, bytes, MADV_REMOVE))
        memset(address, 0, bytes);
}

void fs_p2p_host_close(fs_slots *slots)
{
    if (slots->reservation)
        munmap(slots->reservation, slots->reserved);
    *slots = (fs_slots){0};
}
