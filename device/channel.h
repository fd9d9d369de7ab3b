/* A channel: a one-way FIFO between two ranks. It has two slots, a count of the slots filled, which the
 * sender advances, and a count of the slots freed, which the receiver advances.
 *
 *   sender:    wait until filled - freed < 2;  write slot filled % 2;  fence;  filled++
 *   receiver:  wait until filled > freed;      read slot freed % 2;           freed++
 *
 * Each end polls its own memory, and none makes an atomic, so the slots and counts can be in any memory that
 * both ends have mapped. For a far rank the other end is the proxy (transports/engine/channels.c), and
 * advancing a count is a request to it. A port is such a pair of channels, one each way. Each of its requests
 * names the peer, so one port serves any number of them. */
#ifndef FS_DEVICE_CHANNEL_H
#define FS_DEVICE_CHANNEL_H

#include "request_fifo.h"

FS_INLINE bool fs_channel_has_room(fs_channel out)
{
    return out.position - out.seen < FS_CHANNEL_SLOTS;
}

FS_INLINE bool fs_channel_has_data(fs_channel in)
{
    return in.seen != in.position;
}

FS_INLINE char *fs_channel_slot(char *slots, size_t slot_bytes, uint32_t position)
{
    return slots + position % FS_CHANNEL_SLOTS * slot_bytes;
}

/* Reads the other end's count. The acquire pairs with the fence before its fs_channel_advance. */
FS_INLINE uint32_t fs_channel_poll(const uint32_t *count)
{
    return (uint32_t)fs_load_acquire(count, 4);
}

/* Hands a slot to a mapped peer. The group must have synchronised, and this thread fenced. */
FS_INLINE void fs_channel_advance(fs_channel *end, uint32_t *count)
{
    fs_store(count, ++end->position, 4);
}

FS_INLINE fs_channel_ends *fs_port_ends(const fs_port *port)
{
    return &fs_here()->workspace->port_ends[port->id];
}

/* Reads both of the proxy's counts in one trip across the bus. The acquire pairs with its release. */
FS_INLINE uint64_t fs_port_poll(const fs_port *port)
{
    return fs_load_acquire(port->counters, 8);
}

/* Where a message of this size lies. */
FS_INLINE char *fs_port_slot(const fs_port *port, bool sends, uint32_t position, uint32_t bytes)
{
    char *slots = port->gpu_slots && bytes > FS_EAGER_BYTES ? port->gpu_slots : port->slots;
    return fs_channel_slot(slots + (sends ? 0 : FS_PORT_BYTES / 2), FS_PORT_SLOT_BYTES, position);
}

/* The same, as the proxy addresses it. */
FS_INLINE uint64_t fs_port_address(const fs_port *port, bool sends, uint32_t position, uint32_t bytes)
{
    const uint64_t slot = (uintptr_t)fs_port_slot(port, sends, position, bytes);
    const uint64_t offset = slot - (uintptr_t)port->slots;
    return offset < FS_PORT_BYTES ? port->address + offset : slot;
}

#endif
