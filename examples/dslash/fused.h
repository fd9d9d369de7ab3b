/* The Dslash with its communication inside the kernel. Every block packs, computes and waits, and all are
 * resident, so nothing depends on the order in which they start. */
#ifndef DSLASH_FUSED_H
#define DSLASH_FUSED_H

#include "wilson.h"

namespace dslash
{

/* Collective. */
template <class Real> farside_halo_t *create_halo(const Lattice &l)
{
    farside_halo_face_t faces[FACES];
    for (int face = 0; face < FACES; face++)
        faces[face] = {l.is_split[face / 2] ? l.neighbour[face] : FARSIDE_HALO_NOBODY, face ^ 1,
                       face_bytes<Real>(l, face)};
    farside_halo_t *halo = farside_halo_create(faces, FACES, allocate_symmetric);
    if (!halo)
        fail("Cannot make the halo.");
    return halo;
}

/* The whole grid must have finished writing `in`, and reading `out`. */
template <class Real> HERE void apply(const Gauge<Real> &g, farside_halo_t *halo, const Hop<Real> &hop)
{
    /* With the last face first, one branch checks them all. Between the loads, it would make them serial. */
    (void)farside_halo_outbox(halo, 0, FACES - 1);
    const uint64_t round = farside_halo_round(halo);
    Boxes boxes;
    for (int face = FACES - 1; face >= 0; face--)
        boxes.of_face[face] = farside_halo_outbox(halo, round, face);
    pack(g, hop, boxes);
    farside_halo_start(halo, round, block_count());
    hop_within(g, hop); /* while the faces travel */
    for (int face = 0; face < FACES; face++)
        boxes.of_face[face] = (void *)farside_halo_inbox(halo, round, face);
    farside_halo_wait(halo, round);
    hop_across(g, hop, boxes);
}

/* For a kernel that applies it many times. One copy of the code serves all the places. It takes values, since
 * each wait empties the cache that a reference would be read through. */
template <class Real> OUT_OF_LINE void sync_and_apply(Gauge<Real> g, farside_halo_t *halo, Hop<Real> hop)
{
    sync_grid();
    apply(g, halo, hop);
}

/* One application, as work for `run` or `start`. */
template <class Real> struct Dslash {
    Gauge<Real> gauge;
    farside_halo_t *halo;
    Hop<Real> hop;

    HERE void operator()() const
    {
        apply(gauge, halo, hop);
    }
};

} // namespace dslash

#endif
