/* Catches members of a collective that disagree, and two callers in one team at once.
 *
 *   each member:  take a ticket;  write my stamp;  send flags with its signature;  ...  count the call
 *   a long wait:  post (the call's number, its signature);  fence;  read what the others have posted
 *
 * In its first step every collective hears from every member, and takes only flags with its own signature. So
 * if two members disagree then all wait there, whatever their algorithms, and the second of the two to post
 * finds it out. A caller whose ticket is not the number of calls that had ended has met another.
 *
 * The group's last thread does all this, since it is the least likely to send or poll. */
#ifndef FS_DEVICE_AGREEMENT_H
#define FS_DEVICE_AGREEMENT_H

#include "local_team.h"
#include "signature.h"

FS_INLINE bool fs_is_last_thread(fs_scope scope)
{
    return fs_group_rank(scope) + 1 == fs_group_size(scope);
}

/* Finds the team for a new call, and takes the ticket. The group must have just synchronised. */
FS_INLINE fs_local_team fs_local_team_claim(fs_caller by, int handle)
{
    const bool takes = fs_is_last_thread(by.scope) && fs_is_in_table(handle);
    const uint32_t ticket = takes ? fs_take_ticket(&fs_here()->teams[handle].calls_begun) : 0;
    fs_local_team local_team = fs_local_team_find(by, handle);
    local_team.ticket = ticket;
    return local_team;
}

FS_INLINE fs_local_team fs_local_team_begin(fs_caller by, int handle)
{
    fs_group_sync(by.scope);
    return fs_local_team_claim(by, handle);
}

/* Follows fs_local_team_claim. The caller checks its arguments in between, while the ticket travels.
 * `root_source` is for the other members of a broadcast to read after their first sync. */
FS_INLINE void fs_local_team_enter(fs_scope scope, fs_local_team *local_team, fs_signature signature,
                                   uint64_t root_source)
{
    local_team->hash = fs_signature_hash(signature);
    if (!fs_is_last_thread(scope))
        return;
    fs_store_pair(&local_team->team->signature.what, signature.what, signature.count);
    fs_store_pair(&local_team->team->signature.dest, signature.dest, signature.source);
    fs_store_pair(&local_team->team->waiting, 0, root_source);
    if (FS_UNLIKELY(local_team->ticket != local_team->head.calls_ended))
        fs_fail(local_team->call, FS_FAULT_BUSY, (uintptr_t)local_team->team, 0);
}

/* The group must have synchronised since its last step. */
FS_INLINE void fs_local_team_leave(fs_scope scope, const fs_local_team *local_team)
{
    if (fs_is_last_thread(scope))
        fs_set_calls_ended(local_team->team, local_team->head.calls_ended + 1);
    fs_group_sync(scope); /* any of its threads may now tell the next caller to begin */
}

/* Finds what keeps a first step from ending, if it is a mistake. */
FS_INLINE void fs_local_team_compare(const fs_local_team *local_team)
{
    fs_team *team = (fs_team *)fs_opaque(local_team->team);
    const uint32_t number = fs_anew(local_team->head.calls_ended);
    const uint64_t mine =
        (uint64_t)(number << 1 | 1) << 32 | local_team->hash; /* never 0, which is no post */
    fs_fault_kind fault =
        (uint32_t)fs_load(&team->calls_begun, 4) - number > 1 ? FS_FAULT_BUSY : FS_FAULT_NONE;
    int alias = 0;
    if (!fault && fs_load(&team->waiting, 8) != mine) {
        fs_store_release(&team->waiting, mine, 8); /* and the stamp, to the acquire below */
        fs_complete();
        FS_NO_UNROLL
        for (int rank = 0; !fault && rank < team->head.size; rank++) {
            alias = team->members[rank];
            const uint64_t difference = fs_load_acquire(fs_on_pe(&team->waiting, alias), 8) ^ mine;
            if (difference - 1 < UINT32_MAX) /* in the signature alone */
                fault = FS_FAULT_DISAGREE;
        }
    }
    if (fault)
        fs_fail(local_team->call, fault, (uintptr_t)team, (uint32_t)alias);
}

/* The retry path of a wait for members. A step whose signature is 0 comes after they have agreed. */
FS_INLINE void fs_local_team_pause(unsigned *polls, const fs_local_team *local_team)
{
    if (FS_UNLIKELY(fs_has_spun_long(*polls)) && local_team->hash)
        fs_local_team_compare(local_team);
    fs_pause(polls, fs_for_team(local_team->call, local_team->team));
}

#endif
