/* Checks the shapes of a Cartesian halo, and lists its regions. Programs include farside_cartesian.h, never
 * this. A direction is a number below 27, whose digits in base 3 are 1 more than its steps. */
#ifndef FS_CARTESIAN_SETUP_H
#define FS_CARTESIAN_SETUP_H

enum { FS_DIRECTIONS = 27, FS_MOST_HALO_UNITS = 1 << 30 };

#define FS_CARTESIAN_REFUSE(format, ...)                                                        \
    (fprintf(stderr, "farside: PE %d: farside_cartesian_create: " format "\n", nvshmem_my_pe(), \
             __VA_ARGS__),                                                                      \
     1)

static inline int fs_cartesian_step(int direction, int dimension)
{
    return (dimension == 0 ? direction : dimension == 1 ? direction / 3 : direction / 9) % 3 - 1;
}

/* The neighbour in a direction, or FARSIDE_HALO_NOBODY. Both are ranks in the team. */
static inline int fs_cartesian_neighbour(const farside_cartesian_shape_t *s, int rank, int direction)
{
    int neighbour = 0, steps = 0;
    for (int k = 0, scale = 1; k < 3; scale *= s->pes[k++]) {
        const int step = fs_cartesian_step(direction, k), place = rank / scale % s->pes[k] + step;
        if ((step && !s->ghost[k]) || (!s->is_periodic[k] && (place < 0 || place == s->pes[k])))
            return FARSIDE_HALO_NOBODY;
        neighbour += (place + s->pes[k]) % s->pes[k] * scale, steps += step != 0;
    }
    return steps > 0 && steps <= (int)s->reach ? neighbour : FARSIDE_HALO_NOBODY;
}

/* A member has a face for each of its distinct neighbours, in the order of their first directions. */
static inline unsigned fs_cartesian_face(const farside_cartesian_shape_t *s, int rank, int neighbour)
{
    int seen[FS_DIRECTIONS];
    unsigned faces = 0;
    for (int direction = 0; direction < FS_DIRECTIONS; direction++) {
        const int other = fs_cartesian_neighbour(s, rank, direction);
        unsigned face = 0;
        while (face < faces && seen[face] != other)
            face++;
        if (other == neighbour)
            break;
        if (other != FARSIDE_HALO_NOBODY && face == faces)
            seen[faces++] = other;
    }
    return faces;
}

static inline unsigned fs_cartesian_unit(const farside_cartesian_shape_t *s)
{
    return s->cell_bytes % 8 == 0 ? 8 : s->cell_bytes % 4 == 0 ? 4 : s->cell_bytes % 2 == 0 ? 2 : 1;
}

static inline int fs_cartesian_check_alone(const farside_cartesian_shape_t *s)
{
    double members = 1, all_cells = 1, own_cells = 1; /* which cannot overflow */
    if (nvshmem_team_n_pes(s->team) < 0)
        return FS_CARTESIAN_REFUSE(
            "Team %d is invalid. On a PE that is not a member, pass NVSHMEM_TEAM_INVALID.", s->team);
    if (s->reach < FARSIDE_FACES || s->reach > FARSIDE_CORNERS)
        return FS_CARTESIAN_REFUSE("reach is %d. Pass FARSIDE_FACES, FARSIDE_EDGES or FARSIDE_CORNERS.",
                                   (int)s->reach);
    for (int k = 0; k < 3; k++) {
        if (s->pes[k] < 1 || s->cells[k] == 0)
            return FS_CARTESIAN_REFUSE("Dimension %d has %d PEs and %zu cells. Pass at least 1 of each, even "
                                       "for one that is unused.",
                                       k, s->pes[k], s->cells[k]);
        if (s->ghost[k] > s->cells[k])
            return FS_CARTESIAN_REFUSE(
                "Dimension %d has %zu ghost cells on a side, but only %zu cells to send.", k, s->ghost[k],
                s->cells[k]);
        members *= s->pes[k], own_cells *= (double)s->cells[k];
        all_cells *= (double)s->cells[k] + 2 * (double)s->ghost[k];
    }
    if (members != nvshmem_team_n_pes(s->team))
        return FS_CARTESIAN_REFUSE("A grid of %d x %d x %d PEs does not fit the team, which has %d.",
                                   s->pes[0], s->pes[1], s->pes[2], nvshmem_team_n_pes(s->team));
    const double cell_bytes = (double)s->cell_bytes;
    if (s->cell_bytes == 0 || all_cells * cell_bytes > 1e14 ||
        (all_cells - own_cells) * cell_bytes / fs_cartesian_unit(s) > FS_MOST_HALO_UNITS)
        return FS_CARTESIAN_REFUSE(
            "%zu x %zu x %zu cells of %zu bytes make an array that is empty or too large.", s->cells[0],
            s->cells[1], s->cells[2], s->cell_bytes);
    return 0;
}

static inline int fs_cartesian_check_fit(const farside_cartesian_shape_t *mine,
                                         const farside_cartesian_shape_t *theirs, int direction, int pe)
{
    int differs =
        mine->team != theirs->team || mine->reach != theirs->reach || mine->cell_bytes != theirs->cell_bytes;
    for (int k = 0; k < 3; k++)
        differs |= mine->pes[k] != theirs->pes[k] || mine->ghost[k] != theirs->ghost[k] ||
                   !mine->is_periodic[k] != !theirs->is_periodic[k];
    if (differs)
        return FS_CARTESIAN_REFUSE(
            "PE %d has passed another shape. The members may differ only in their cells.", pe);
    for (int k = 0; k < 3; k++)
        if (fs_cartesian_step(direction, k) == 0 && mine->cells[k] != theirs->cells[k])
            return FS_CARTESIAN_REFUSE("Dimension %d has %zu cells here and %zu on PE %d, which lies beside "
                                       "this one. Give both the same.",
                                       k, mine->cells[k], theirs->cells[k], pe);
    return 0;
}

typedef struct {
    uint64_t value, greatest;
    farside_cartesian_shape_t mine;
} fs_cartesian_scratch;

/* Collective. */
static inline uint64_t fs_cartesian_greatest(fs_cartesian_scratch *scratch, uint64_t value)
{
    nvshmem_uint64_p(&scratch->value, value, nvshmem_my_pe());
    nvshmem_quiet();
    nvshmem_uint64_max_reduce(NVSHMEM_TEAM_WORLD, &scratch->greatest, &scratch->value, 1);
    return nvshmem_uint64_g(&scratch->greatest, nvshmem_my_pe());
}

/* Collective. Returns whether any PE has refused its shape. */
static inline int fs_cartesian_agree(fs_cartesian_scratch *scratch, const farside_cartesian_shape_t *s)
{
    const int takes_part = s && s->team != NVSHMEM_TEAM_INVALID;
    int is_refused =
        !s ? FS_CARTESIAN_REFUSE("The shape is %s.", "NULL") : takes_part && fs_cartesian_check_alone(s);
    if (s)
        fs_halo_store(&scratch->mine, s, sizeof *s);
    nvshmem_barrier_all();
    for (int direction = 0; takes_part && !is_refused && direction < FS_DIRECTIONS; direction++) {
        const int neighbour = fs_cartesian_neighbour(s, nvshmem_team_my_pe(s->team), direction);
        if (neighbour == FARSIDE_HALO_NOBODY)
            continue;
        const int pe = nvshmem_team_translate_pe(s->team, neighbour, NVSHMEM_TEAM_WORLD);
        farside_cartesian_shape_t theirs;
        nvshmem_getmem(&theirs, &scratch->mine, sizeof theirs, pe);
        is_refused = fs_cartesian_check_fit(s, &theirs, direction, pe);
    }
    return fs_cartesian_greatest(scratch, (uint64_t)is_refused) != 0 || is_refused;
}

/* The boundary cells in a direction, or the ghost cells beyond them. Returns their units. */
static inline unsigned fs_cartesian_region(const farside_cartesian_shape_t *s,
                                           const farside_cartesian_t *plan, int direction, int is_ghost,
                                           fs_ghost_region *region)
{
    const size_t cell = s->cell_bytes / plan->fs_unit, pitches[3] = {cell, plan->fs_row, plan->fs_plane};
    size_t lengths[3];
    region->in_array = 0;
    for (int k = 0; k < 3; k++) {
        const int step = fs_cartesian_step(direction, k);
        const size_t inner = step > 0 ? s->cells[k] : s->ghost[k],
                     outer = step > 0 ? s->ghost[k] + s->cells[k] : 0;
        region->in_array += (is_ghost && step ? outer : inner) * pitches[k];
        lengths[k] = step ? s->ghost[k] : s->cells[k];
    }
    region->width = (unsigned)(lengths[0] * cell), region->rows = (unsigned)lengths[1];
    return region->width * region->rows * (unsigned)lengths[2];
}

/* What a neighbour sends in one direction arrives from the opposite one, so the received regions are listed
 * backwards. Returns the number of faces. */
static inline int fs_cartesian_list(const farside_cartesian_shape_t *s, farside_cartesian_t *plan,
                                    int is_received, farside_halo_face_t *faces)
{
    fs_ghost_region_list *list = is_received ? &plan->fs_received : &plan->fs_sent;
    const int rank = nvshmem_team_my_pe(s->team);
    unsigned filled[FS_CARTESIAN_REGIONS] = {0}, regions = 0, count = 0;
    plan->fs_units = 0;
    for (int n = 0; n < FS_DIRECTIONS; n++) {
        const int direction = is_received ? FS_DIRECTIONS - 1 - n : n;
        const int neighbour = fs_cartesian_neighbour(s, rank, direction);
        if (neighbour == FARSIDE_HALO_NOBODY)
            continue;
        fs_ghost_region *region = &list->regions[regions];
        const unsigned units = fs_cartesian_region(s, plan, direction, is_received, region);
        const unsigned face = fs_cartesian_face(s, rank, neighbour);
        region->face = face, region->in_box = filled[face];
        filled[face] += units, list->ends[regions++] = plan->fs_units += units;
        faces[face].pe = nvshmem_team_translate_pe(s->team, neighbour, NVSHMEM_TEAM_WORLD);
        /* NOLINTNEXTLINE(readability-suspicious-call-argument): this is the neighbour's face */
        faces[face].face = (int)fs_cartesian_face(s, neighbour, rank);
        faces[face].bytes = (size_t)filled[face] * plan->fs_unit;
        count = face < count ? count : face + 1;
    }
    while (regions < FS_CARTESIAN_REGIONS)
        list->ends[regions++] = plan->fs_units;
    return (int)count;
}

static inline int fs_cartesian_plan(const farside_cartesian_shape_t *s, farside_cartesian_t *plan,
                                    farside_halo_face_t *faces)
{
    memset(plan, 0, sizeof *plan);
    plan->fs_unit = 1;
    if (s->team == NVSHMEM_TEAM_INVALID)
        return 0;
    plan->fs_unit = fs_cartesian_unit(s);
    plan->fs_row = (s->cells[0] + 2 * s->ghost[0]) * (s->cell_bytes / plan->fs_unit);
    plan->fs_plane = (s->cells[1] + 2 * s->ghost[1]) * plan->fs_row;
    fs_cartesian_list(s, plan, 1, faces);
    return fs_cartesian_list(s, plan, 0, faces);
}

/* The room of a unit in a box. */
static inline size_t fs_cartesian_room(const farside_cartesian_t *plan)
{
    return plan->fs_packets <= FS_MOST_GPU_PACKETS ? (size_t)FS_CARTESIAN_PACKET_BYTES : plan->fs_unit;
}

/* Collective. Gives the faces room for packets, if those may be used. */
static inline void fs_cartesian_choose(fs_cartesian_scratch *scratch, farside_cartesian_t *plan,
                                       farside_halo_face_t *faces, int count)
{
    unsigned packets = plan->fs_units;
    for (int i = 0; i < count; i++)
        packets = nvshmem_ptr(scratch, faces[i].pe) ? packets : ~0U;
    plan->fs_packets = (unsigned)fs_cartesian_greatest(scratch, packets);
    for (int i = 0; i < count; i++)
        faces[i].bytes = faces[i].bytes / plan->fs_unit * fs_cartesian_room(plan);
}

/* Spares a round the load of each box's address. */
static inline void fs_cartesian_place(farside_cartesian_t *plan)
{
    fs_halo_state state;
    fs_halo_load(&state, FS_HALO_STATE(plan->fs_halo), sizeof state);
    plan->fs_pitch = state.fs_pitch;
    for (int i = 0; i < FS_CARTESIAN_REGIONS; i++) {
        fs_ghost_region *sent = &plan->fs_sent.regions[i], *received = &plan->fs_received.regions[i];
        sent->box = state.fs_outboxes[sent->face] + sent->in_box * fs_cartesian_room(plan);
        received->box = state.fs_inboxes[received->face] + received->in_box * fs_cartesian_room(plan);
    }
}

static inline farside_cartesian_t *fs_cartesian_create(const farside_cartesian_shape_t *shape,
                                                       void *(*allocate)(size_t, size_t))
{
    farside_halo_face_t faces[FS_CARTESIAN_REGIONS];
    farside_cartesian_t plan;
    if (!allocate) {
        (void)FS_CARTESIAN_REFUSE("The allocator is NULL. Pass %s.", "nvshmem_calloc or shmem_calloc");
        return NULL;
    }
    /* The block serves as scratch memory first. */
    farside_cartesian_t *halo = (farside_cartesian_t *)fs_halo_allocate(allocate, sizeof plan);
    if (!halo)
        return NULL;
    if (!fs_cartesian_agree((fs_cartesian_scratch *)(void *)halo, shape)) {
        const int count = fs_cartesian_plan(shape, &plan, faces);
        fs_cartesian_choose((fs_cartesian_scratch *)(void *)halo, &plan, faces, count);
        if ((plan.fs_halo = farside_halo_create(faces, count, allocate))) {
            fs_cartesian_place(&plan);
            nvshmem_putmem(halo, &plan, sizeof plan, nvshmem_my_pe());
            nvshmem_quiet();
            return halo;
        }
    }
    nvshmem_free(halo);
    return NULL;
}

#endif
