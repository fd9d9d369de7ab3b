/* Validates each record from the network before it is applied to memory. */
#include "transports/engine/records.h"

static const char *check_range(const fs_record *record, uint64_t bytes, const uint64_t *sizes)
{
    if (record->segment >= FS_SEGMENTS)
        return "an unknown segment";
    const uint64_t size = sizes[record->segment];
    return bytes > 0 && record->offset < size && bytes <= size - record->offset
               ? NULL
               : "a range outside this PE's symmetric memory";
}

static const char *check_atomic(const fs_record *record, const uint64_t *sizes)
{
    const fs_wire_atomic *atomic = fs_payload(record);
    if (atomic->op >= FS_ATOMIC_OPS || (atomic->bytes != 2 && atomic->bytes != 4 && atomic->bytes != 8))
        return "an unknown atomic";
    return record->offset % atomic->bytes ? "a misaligned atomic" : check_range(record, atomic->bytes, sizes);
}

/* Slots are named by their addresses, which only their owner can check. */
static const char *check_key_range(const fs_record *record, uint64_t bytes, const uint64_t *sizes)
{
    return record->segment == FS_SLOT_SEGMENT ? NULL : check_range(record, bytes, sizes);
}

static bool is_notice(const fs_record *record)
{
    const fs_wire_notice *notice = fs_payload(record);
    return record->bytes >= sizeof *notice && notice->kind < FS_NOTICE_KINDS &&
           record->bytes - sizeof *notice == (notice->kind == FS_NOTICE_DATA ? notice->bytes : 0);
}

const char *fs_record_check(const fs_record *record, size_t left, const uint64_t sizes[FS_SEGMENTS])
{
    static const char *const wrong_length = "a record of the wrong length";
    if (left < sizeof *record || fs_record_size(record->bytes) > left)
        return "a record that is cut short";
    switch (record->kind) {
    case FS_RECORD_PUT:
        return check_range(record, record->bytes, sizes);
    case FS_RECORD_GET:
        return record->bytes == 8 ? check_range(record, *(const uint64_t *)fs_payload(record), sizes)
                                  : wrong_length;
    case FS_RECORD_ATOMIC:
        return record->bytes == sizeof(fs_wire_atomic) ? check_atomic(record, sizes) : wrong_length;
    case FS_RECORD_ASK_KEY:
        return record->bytes == 0 ? check_key_range(record, 1, sizes) : wrong_length;
    case FS_RECORD_KEY: /* every PE's segments grow alike */
        return record->bytes >= sizeof(fs_wire_key) && record->bytes - sizeof(fs_wire_key) <= FS_BLOB_BYTES
                   ? check_key_range(record, ((const fs_wire_key *)fs_payload(record))->bytes, sizes)
                   : wrong_length;
    case FS_RECORD_SLOT:
        return is_notice(record) ? NULL : "a malformed notice of a slot";
    case FS_RECORD_DATA:
    case FS_RECORD_TAGGED:
        return NULL;
    default:
        return "an unknown kind of record";
    }
}
