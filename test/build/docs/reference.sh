# shellcheck shell=bash
# docs/reference describes the public names, and no others.
# shellcheck source=test/build/helpers.sh
source "${BASH_SOURCE[0]%/*}/../helpers.sh"

check() {
    python3 "$SOURCE/scripts/check-reference" "$BUILD" "$@"
}

test_reference_matches_the_code() {
    need python3
    check || fail "docs/reference differs from the code; docs/contributing.md says how to document a call"
}

test_mistakes_in_the_reference_are_found() {
    local words
    need python3
    cp -r "$SOURCE/docs/reference" pages
    # Entries that are removed: of exported calls, of a call that only kernels have, and of an inline function.
    sed -i '/^## Put$/,/^## Get$/{/^## Get$/!d}' pages/transfers.md
    sed -i '/^## Maximum with its location$/,$d' pages/collectives.md
    sed -i '/^## Wait$/,$d' pages/halo.md
    sed -i 's/shmem_pcontrol(/shmem_invented(/' pages/startup.md
    sed -i 's/shmem_realloc(void \*ptr, size_t/shmem_realloc(void *ptr, int/' pages/memory.md
    sed -i 's/^Callers: host\.$/Callers: host, thread./' pages/atomics.md
    cp pages/ordering.md pages/twice.md
    ! check --pages pages >said || fail "the check accepts the mistakes"
    for words in {nvshmem_float_put,shmem_put,nvshmemx_double2_maxloc_reduce_block,farside_halo_wait}" is not documented" \
        "shmem_invented does not exist" "shmem_realloc has another signature" "shmem_set_lock is for ['host']," \
        "nvshmem_quiet is also in ordering.md#quiet" "names.txt is out of date"; do
        grep -qwF "$words" said || fail "the check does not say: $words"
    done
}
