/* Sizes the host slots, within the limits that `ulimit -v` and `ulimit -f` put on the one file that holds
 * them. A slot is one PE's part of its node's shared memory. */
#pragma once

#include "util/error.h"

#include <stdint.h>

/* In bytes, and UINT64_MAX for none. */
typedef struct fs_process_limits {
    uint64_t address_space; /* that is still free */
    uint64_t file_size;
} fs_process_limits;

typedef struct fs_slot_demand {
    fs_process_limits limits; /* the tightest of any PE */
    int slots;                /* the most that any PE maps */
    uint64_t header;          /* what a slot holds before its heap */
    uint64_t wanted, needed;  /* heap sizes: the one to use if the limits allow, and the minimum */
} fs_slot_demand;

typedef struct fs_slot_plan {
    uint64_t alignment; /* of each slot and each heap */
    uint64_t heap_offset, heap_limit, stride;
} fs_slot_plan;

fs_process_limits fs_process_limits_read(void);
int fs_slot_plan_make(fs_slot_plan *plan, fs_slot_demand request, fs_error *error);
