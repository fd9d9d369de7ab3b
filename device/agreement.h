/* Catches members of a collective that disagree, and two callers in one team at once.
 *
 *   each member:  claim the team;  write my stamp;  put its signature in my flags;  ...  give the team back
 *   a long wait:  post (the call's number, its signature);  fence;  read what the others have posted
 *
 * In its first step every collective hears from every member, and takes only flags with its own signature. So
 * if two members disagree then all wait there, whatever their algorithms, and the second of the two to post
 * finds it out. The fast path waits for none of this: it looks at the claim's answer after that first step.
 */
#ifndef FS_DEVICE_AGREEMENT_H
#define FS_DEVICE_AGREEMENT_H

#include "party.h"
#include "stamp.h"

/* A claim counts the calls that have begun from this bit on, and in its low half the callers within. */
#define FS_CLAIM_CALL ((uint64_t)1 << 33)

/* For one thread. Returns how many callers have it already. */
FS_INLINE uint32_t fs_claim(uint64_t *claim)
{
    return (uint32_t)fs_modify(claim, FS_ATOMIC_ADD, FS_CLAIM_CALL + 1, 0, 8);
}

/* The group must have synchronised since its last step. */
FS_INLINE void fs_unclaim(fs_scope scope, uint64_t *claim)
{
    if (fs_group_rank(scope) == 0)
        fs_modify(claim, FS_ATOMIC_AND, ~(uint64_t)UINT32_MAX, 0, 8);
    fs_group_sync(scope); /* any of its threads may now tell the next caller to begin */
}

/* `root_source` is for the other members of a broadcast to read after their first sync. */
FS_INLINE void fs_party_enter(fs_scope scope, fs_party *party, fs_stamp stamp, uint64_t root_source)
{
    party->signature = fs_signature(stamp);
    if (fs_group_rank(scope) != 0)
        return;
    party->other_callers = fs_claim(&party->team->claim);
    fs_store_pair(&party->team->stamp.what, stamp.what, stamp.count);
    fs_store_pair(&party->team->stamp.dest, stamp.dest, stamp.source);
    fs_store_pair(&party->team->waiting, 0, root_source);
}

FS_INLINE void fs_party_check_alone(fs_party *party)
{
    if (FS_UNLIKELY(fs_anew(party->other_callers)))
        fs_fail(party->call, FS_FAULT_BUSY, (uintptr_t)party->team, 0);
    party->other_callers = 0;
}

/* By the handle, which takes fewer registers to keep than the slot's address. */
FS_INLINE void fs_party_leave(fs_scope scope, int handle)
{
    fs_unclaim(scope, &fs_here()->teams[fs_anew((unsigned)handle)].claim);
}

FS_INLINE void fs_party_compare(const char *call, fs_team *team, uint32_t signature)
{
    const uint64_t claim = fs_load(&team->claim, 8);
    const uint64_t mine = (claim >> 32 | 1) << 32 | signature; /* never 0, which is no post */
    fs_fault_kind fault = (uint32_t)claim == 1 ? FS_FAULT_NONE : FS_FAULT_BUSY;
    int alias = 0;
    if (!fault && fs_load(&team->waiting, 8) != mine) {
        fs_store_release(&team->waiting, mine, 8); /* and the stamp, to the acquire below */
        fs_complete();
        FS_NO_UNROLL
        for (int rank = 0; !fault && rank < team->head.size; rank++) {
            alias = team->members[rank];
            const uint64_t difference = fs_load_acquire(fs_on_pe(&team->waiting, alias), 8) ^ mine;
            if (difference - 1 < UINT32_MAX)
                fault = FS_FAULT_DISAGREE;
        }
    }
    if (fault)
        fs_fail(call, fault, (uintptr_t)team, (uint32_t)alias);
}

/* The retry path of a wait for members. A step whose signature is 0 comes after they have agreed. */
FS_INLINE void fs_party_pause(unsigned *polls, const fs_party *party)
{
    if (FS_UNLIKELY(fs_has_spun_long(*polls)) && party->signature)
        fs_party_compare(party->call, (fs_team *)fs_opaque(party->team), party->signature);
    fs_pause(polls, fs_for_team(party->call, party->team));
}

#endif
