/* Under FARSIDE_CHECK, begins a kernel's collective. Each member does this:
 *
 *   take the team;  write my stamp;  sync with the other members;  compare their stamps;  say what is due
 *
 * Two places for the stamp are enough, as with packets. Nothing gives the team back, which would cost every
 * collective a branch. It is free again once its epochs have come as far as the last taker said they would.
 * Across nodes the proxy compares the stamps, and the epochs stand still, so there it is given back.
 *
 * The host has checks of its own, and for a stream it launches a kernel that does only this. Both define
 * FS_AUDITS_APART, so that their collectives carry none of it. */
#ifndef FS_DEVICE_AUDIT_H
#define FS_DEVICE_AUDIT_H

/* Part of team.h. */

#define FS_TEAM_TAKEN (~(uint64_t)0)

/* `syncs` is as the caller has read it, so a collective that has ended since then counts as a clash too. */
FS_INLINE void fs_audit_take_team(const char *call, int handle, uint32_t syncs, uint64_t what, uint64_t count)
{
    fs_team *team = fs_here()->teams + handle;
    const uint64_t due = fs_modify(&team->due, FS_ATOMIC_SWAP, FS_TEAM_TAKEN, 0, 8);
    if (due == FS_TEAM_TAKEN || (int32_t)(syncs + team->head.packet_epoch - (uint32_t)due) < 0)
        fs_fail(call, FS_FAULT_BUSY, (uint64_t)handle, 0);
    fs_store_pair(&team->stamps[(syncs + 1) % 2], what, count);
}

/* `steps` counts the syncs and rounds of packets that the collective is sure to take. */
FS_INLINE void fs_audit_compare(const char *call, int handle, unsigned steps)
{
    fs_team *team = fs_here()->teams + handle;
    const fs_party party = {team, team->head, call};
    const uint64_t *stamp = (const uint64_t *)&team->stamps[party.head.sync_epoch % 2];
    FS_NO_UNROLL
    for (int i = 0; i < 2 * party.head.size; i++) {
        const uint64_t mine = fs_load(stamp + i % 2, 8);
        const uint64_t theirs = fs_load(fs_on_member(&party, stamp + i % 2, i / 2), 8);
        if (mine != theirs)
            fs_fail(call, i % 2 ? FS_FAULT_SIZES_DIFFER : FS_FAULT_CALLS_DIFFER,
                    mine | (uint64_t)handle << FS_STAMP_BITS, theirs | (uint64_t)(i / 2) << FS_STAMP_BITS);
    }
    fs_store(&team->due, (uint32_t)party.head.sync_epoch + party.head.packet_epoch + steps, 8);
}

FS_OUTLINE void fs_audit_meet(const char *call, fs_scope scope, int handle, uint32_t syncs, uint64_t what,
                              uint64_t count, unsigned steps)
{
    const fs_caller alone = {call, FS_THREAD};
    fs_group_sync(scope); /* no thread is still reading the head */
    if (fs_group_rank(scope) == 0) {
        fs_audit_take_team(call, handle, syncs, what, count);
        fs_party party = fs_party_of(alone, (int)fs_anew((unsigned)handle));
        if (!(party.head.spans & FS_SPANS)) {
            fs_party_sync(FS_THREAD, &party);
            fs_audit_compare(call, handle, steps);
        }
    }
    fs_group_sync(scope);
}

#ifdef FS_AUDITS_APART
#define fs_audit_open(by, party, ...) ((party)->head.spans & FS_SPANS)
#else
/* For a team whose `spans` is not 0. Returns whether it has far members. */
FS_INLINE bool fs_audit_open(fs_caller by, fs_party *party, int handle, fs_stamp stamp, unsigned steps)
{
    if (party->head.spans & FS_CHECKED) {
        fs_audit_meet(by.call, by.scope, handle, (uint32_t)party->head.sync_epoch, stamp.what, stamp.count,
                      steps);
        fs_party_reload(party);
    }
    return party->head.spans & FS_SPANS;
}
#endif

/* After a collective with far members. */
FS_INLINE void fs_audit_close_far(fs_scope scope, int handle)
{
    fs_team *team = fs_here()->teams + handle;
    if (!fs_here()->ledger)
        return;
    if (fs_group_rank(scope) == 0)
        fs_store(&team->due, 0, 8);
    fs_group_sync(scope);
}

#endif
