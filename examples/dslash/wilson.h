/* The Wilson Dslash, in the three parts between which any way of exchanging faces fits. There is no
 * communication here.
 *
 *   D psi(x) = sum over mu of    (1 - gamma_mu) U_mu(x)         psi(x + mu)
 *                              + (1 + gamma_mu) U_mu(x - mu)^+  psi(x - mu)
 *
 * A link is applied by the PE that holds it, so links need no halo. A thread has the same sites in
 * hop_within and hop_across, so the second needs no barrier after the first. */
#ifndef DSLASH_WILSON_H
#define DSLASH_WILSON_H

#include "algebra.h"
#include "lattice.h"

namespace dslash
{

template <class Real> struct Gauge {
    Lattice lattice;
    const Complex<Real> *links; /* a field for each parity and direction */
};

/* out = base + factor * D in. `base` may be `out`, or null for zero. */
template <class Real> struct Hop {
    int parity; /* of `out` */
    Complex<Real> *out;
    const Complex<Real> *in, *base;
    Real factor;
    bool adjoint;

    /* Of gamma, in the hop that comes from that side. */
    HERE Real sign(int side) const
    {
        return (side == HIGH) == adjoint ? 1 : -1;
    }
};

/* Where each face's half spinors go, or have come. */
struct Boxes {
    void *of_face[FACES];
};

EVERYWHERE int links_at(const Lattice &l, int parity, int mu)
{
    return (parity * DIMENSIONS + mu) * 9 * l.sites;
}

template <class Real> HERE Link<Real> link_at(const Gauge<Real> &g, int parity, int mu, int index)
{
    return load<3>(g.links + links_at(g.lattice, parity, mu), g.lattice.sites, index);
}

template <class Real> size_t face_bytes(const Lattice &l, int face)
{
    return l.face_sites[face / 2] * sizeof(Half<Real>);
}

/* The threads that can work at once: one for each site, and one to pack each site of a face. */
inline int tasks_of(const Lattice &l)
{
    int tasks = l.sites;
    for (const int sites : l.face_sites)
        tasks += 2 * sites;
    return tasks;
}

/* What site `from` of `in` gives to the site that has it on that side. */
template <class Real>
HERE Half<Real> depart(const Gauge<Real> &g, const Hop<Real> &hop, int from, int mu, int side)
{
    const Half<Real> h = project(load<4>(hop.in, g.lattice.sites, from), mu, hop.sign(side));
    return side == LOW ? transport(link_at(g, 1 - hop.parity, mu, from), true, h) : h;
}

/* Adds that to the sum of site `to`. */
template <class Real>
HERE void arrive(const Gauge<Real> &g, const Hop<Real> &hop, int to, int mu, int side, const Half<Real> &h,
                 Spinor<Real> &sum)
{
    add_whole(sum, side == HIGH ? transport(link_at(g, hop.parity, mu, to), false, h) : h, mu,
              hop.sign(side));
}

/* Each face starts at the thread where the last one ended, so that small faces are packed side by side. They
 * start from the grid's end, where a small lattice leaves threads without sites. */
template <class Real> HERE void pack(const Gauge<Real> &g, const Hop<Real> &hop, const Boxes &outboxes)
{
    const Lattice &l = g.lattice;
    int i = thread_count() - 1 - thread_index();
    UNROLL
    for (int face = 0; face < FACES; face++) {
        const int mu = face / 2, side = face % 2, sites = l.face_sites[mu];
        for (; i < sites; i += thread_count()) {
            const int from = index_of(l, site_at(l, 1 - hop.parity, i, mu, level_of(l, mu, side)));
            store((Complex<Real> *)outboxes.of_face[face], sites, i, depart(g, hop, from, mu, 1 - side));
        }
        i -= sites;
    }
}

/* Sets `out`, with all hops that start on this PE. */
template <class Real> HERE void hop_within(const Gauge<Real> &g, const Hop<Real> &hop)
{
    const Lattice &l = g.lattice;
    for (int to = thread_index(); to < l.sites; to += thread_count()) {
        const Site site = site_at(l, hop.parity, to);
        Spinor<Real> sum = {};
        UNROLL
        for (int face = 0; face < FACES; face++) {
            const int mu = face / 2, side = face % 2;
            if (!is_on_face(l, site, mu, side))
                arrive(g, hop, to, mu, side, depart(g, hop, index_beside(l, site, mu, side), mu, side), sum);
        }
        const Spinor<Real> base = hop.base ? load<4>(hop.base, l.sites, to) : Spinor<Real>{};
        store(hop.out, l.sites, to, add_scaled(base, hop.factor, sum));
    }
}

/* Adds the hops that the neighbours packed. */
template <class Real> HERE void hop_across(const Gauge<Real> &g, const Hop<Real> &hop, const Boxes &inboxes)
{
    const Lattice &l = g.lattice;
    for (int to = thread_index(); to < l.sites; to += thread_count()) {
        const Site site = site_at(l, hop.parity, to);
        Spinor<Real> sum = {};
        bool is_outer = false;
        UNROLL
        for (int face = 0; face < FACES; face++) {
            const int mu = face / 2, side = face % 2;
            if (!is_on_face(l, site, mu, side))
                continue;
            const Complex<Real> *ghosts = (const Complex<Real> *)inboxes.of_face[face];
            arrive(g, hop, to, mu, side, load<2>(ghosts, l.face_sites[mu], index_of(l, site, mu)), sum);
            is_outer = true;
        }
        if (is_outer)
            store(hop.out, l.sites, to, add_scaled(load<4>(hop.out, l.sites, to), hop.factor, sum));
    }
}

} // namespace dslash

#endif
