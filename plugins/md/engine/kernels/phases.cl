// The phases that work on particles. A step is velocity Verlet cut at the drift: the forces at the new
// positions finish one step and begin the next, so it needs a single barrier.

// With many lanes a step is a chain of memory latencies, so ask for everything at once.
#define LOAD_EARLY (LANES >= 4 && !BRICKS)

INLINE void list_phase(const World *w)
{
    if (USE_CELLS) empty_cells(w);
    for (uint slot = first_slot(w) + member(); slot < end_slot(w); slot += GROUP_SIZE) {
        const uint id = tags(w)[slot].w;
#if MIRROR_SIZE
        w->listed_at[slot] = place_for_listing(w, positions(w)[slot]);
#else
        if (!USE_CELLS) w->listed_at[slot] = positions(w)[slot];
#endif
        all_on_sorted(w, slot, id);
    }
#if LOOKS_AHEAD
    for (uint first = first_slot(w); HAS_PAIRS && first < end_slot(w); first += PARTICLES_AT_ONCE) list_turn(w, first);
#else
    for (uint slot = first_slot(w) + member() / LANES; HAS_PAIRS && slot < end_slot(w); slot += PARTICLES_AT_ONCE)
        build_list(w, slot);
#endif
}

INLINE Particle load_particle(const World *w, uint slot)
{
    const fixed4 at = positions(w)[slot];
    const Particle p = {slot, tags(w)[slot].w, at.w, at};
    return p;
}

// Gives the place at which the particle was listed.
INLINE fixed4 load_motion(const World *w, Particle *p)
{
    const real4 velocity_and_mass = velocities(w)[p->slot];
    p->velocity = velocity_and_mass.xyz;
    p->mass = velocity_and_mass.w;
    if (HAS_MEMORY) p->memory = w->memory[p->id];
    return w->listed_at[p->slot];
}

INLINE void store_motion(const World *w, const Particle *p)
{
    velocities(w)[p->slot] = (real4)(p->velocity, p->mass);
    if (HAS_MEMORY) w->memory[p->id] = p->memory;
}

INLINE void report_blow_up(const World *w, uint slot)
{
    atomic_min(w->signals + SIGNAL_BLOWN_UP_ID, (uint)tags(w)[slot].w);
    raise_alarm(w, ALARM_FAULT);
}

INLINE void displace(const World *w, const Particle *p, fixed4 listed_at, real3 shift)
{
    local const Control *c = w->control;
    if (!(dot3(shift, shift) < c->longest_move2)) {  // true for NaN too
        report_blow_up(w, p->slot);
        return;
    }
    const Box box = load_box(c->next_box);
    const real4 exact_hop = (real4)(in_fixed_point(load_box(c->fixed_per_length), shift), 0);
    const offset4 hop = GLUE(convert_, GLUE(OFFSET, 4))(exact_hop + copysign((real4)R(0.5), exact_hop));
    const offset4 from = as_offset4(p->at), to = as_offset4(p->at + as_fixed4(hop));
    positions_on(w, c->position_side ^ 1)[p->slot] = as_fixed4(to);

    const offset4 overflow = (from ^ to) & (hop ^ to);  // negative on an axis where it left the box
    if ((overflow.x | overflow.y | overflow.z) < 0)
        tags(w)[p->slot] += convert_int4(overflow < 0 ? (hop < 0 ? (offset4)-1 : (offset4)1) : (offset4)0);
    const real3 drift = along_edges(box, to_fractions(as_fixed4(to) - listed_at));
    if (HAS_PAIRS && dot3(drift, drift) > c->safe_drift2) raise_alarm(w, ALARM_MOVED);
}

INLINE void move(const World *w, Particle *p, fixed4 listed_at, sum_t *sums)
{
    real3 shift = 0;
    all_begin_step(w, p, &shift, sums);
    store_motion(w, p);
    if (TOGETHER == 1) displace(w, p, listed_at, shift);
    else w->forces[p->slot] = (real4)(shift, 0);  // for `displace_all`
}

INLINE void store_vector(global real *to, real3 vector)
{
    to[0] = vector.x;
    to[1] = vector.y;
    if (DIMENSIONS == 3) to[2] = vector.z;
}

// A frame holds, each in the user's order: images, positions, velocities, forces, energies, stresses,
// the properties that change, and the types if they do.
INLINE void export_particle(const World *w, const Particle *p)
{
    const ulong vectors = (ulong)DIMENSIONS * w->count, at = (ulong)DIMENSIONS * p->id;
    const ulong fixed_size = 4 * vectors + (WITH_STRESS ? 7 : 1) * (ulong)w->count;
    const ulong frame_size = fixed_size + (CHANGING_PROPERTY_COUNT + CHANGES_TYPES) * (ulong)w->count;
    global real *frame = w->frames + w->control->frames_done * frame_size;
    const int4 image = tags(w)[p->slot];
    global int *images = (global int *)frame + at;
    images[0] = image.x;
    images[1] = image.y;
    if (DIMENSIONS == 3) images[2] = image.z;
    store_vector(frame + vectors + at, position_of(w, p->at));
    store_vector(frame + 2 * vectors + at, p->velocity);
    store_vector(frame + 3 * vectors + at, p->force);
    frame[4 * vectors + p->id] = p->energy;
#pragma unroll
    for (int k = 0; k < (WITH_STRESS ? 6 : 0); k++) frame[4 * vectors + w->count + 6 * (ulong)p->id + k] = p->stress[k];
    for (int k = 0; k < CHANGING_PROPERTY_COUNT; k++) frame[fixed_size + (ulong)k * w->count + p->id] = property(w, k)[p->slot];
    if (CHANGES_TYPES) ((global int *)(frame + frame_size - w->count))[p->id] = p->type;
}

INLINE real part(real4 totals, int k) { return k == 0 ? totals.x : k == 1 ? totals.y : k == 2 ? totals.z : totals.w; }

// Bricks find their slots by looking ahead, in a phase without pairs too.
INLINE void skip_neighbours(const World *w, uint first)
{
#if BRICKS
    look_ahead(w, first + PARTICLES_AT_ONCE);
#endif
}

// A phase that a piece declares: a sum over each particle's pairs, and then something for the particle.
INLINE void declared_phase(const World *w, const int number, const bool has_pairs)
{
    for (uint first = first_slot(w), end = end_slot(w); first < end; first += PARTICLES_AT_ONCE) {
        const uint wanted = first + member() / LANES, rank = min(wanted, end - 1), slot = own_slot(w, rank);
        real4 sums = 0;
        if (!has_pairs) skip_neighbours(w, first);
        if (has_pairs) {
            Tally tally;
            start_tally(w, &tally, slot, load_own(w, slot));
            visit_neighbours(w, rank, wanted < end, &tally, number);
            sums = across_lanes(w, tally.phase_sum);
        }
        for (int k = 0; k < TOGETHER && wanted + k < end && member() % LANES == 0; k++) {
            const Particle p = load_particle(w, slot + k);
            declared_each_particle(w, number, &p, part(sums, k));
        }
    }
}

// What pairs do to each of TOGETHER particles.
typedef struct {
    real4 x, y, z, energy, virial, laplacian, stress[6], records[PAIR_RECORD_COUNT + 1];
} PairTotals;

INLINE PairTotals sum_pairs(const World *w, uint rank, bool active, const bool detailed)
{
    PairTotals totals = {0};
    if (!HAS_PAIR_TERMS) return totals;
    const uint slot = own_slot(w, rank);
    Tally tally;
    start_tally(w, &tally, slot, load_own(w, slot));
    visit_neighbours(w, rank, active, &tally, detailed ? PASS_DETAILED : PASS_FORCE);
    const real unit = CUBIC ? tally.scale.x : 1;
    totals.x = unit * across_lanes(w, tally.x);
    totals.y = unit * across_lanes(w, tally.y);
    if (DIMENSIONS == 3) totals.z = unit * across_lanes(w, tally.z);
    if (!detailed) return totals;
    totals.energy = R(0.5) * across_lanes(w, tally.energy);
    totals.virial = R(0.5) * across_lanes(w, tally.virial);
    if (WITH_LAPLACIAN) totals.laplacian = across_lanes(w, tally.laplacian);
#pragma unroll
    for (int k = 0; k < (WITH_STRESS ? 6 : 0); k++)
        totals.stress[k] = R(0.5) * unit * unit * across_lanes(w, tally.stress[k]);
#pragma unroll
    for (int k = 0; k < PAIR_RECORD_COUNT; k++) totals.records[k] = R(0.5) * across_lanes(w, tally.records[k]);
    return totals;
}

INLINE void take_pair_totals(Particle *p, const PairTotals *totals, int own)
{
    p->force = (real3)(part(totals->x, own), part(totals->y, own), part(totals->z, own));
    p->energy = part(totals->energy, own);
    p->virial = part(totals->virial, own);
    p->laplacian = part(totals->laplacian, own);
#pragma unroll
    for (int k = 0; k < 6; k++) p->stress[k] = part(totals->stress[k], own);
#pragma unroll
    for (int k = 0; k < PAIR_RECORD_COUNT; k++) p->pair_records[k] = part(totals->records[k], own);
#if WITH_HEAT_FLUX
    p->heat[0] = (real3)(p->stress[0], p->stress[3], p->stress[4]);
    p->heat[1] = (real3)(p->stress[3], p->stress[1], p->stress[5]);
    p->heat[2] = (real3)(p->stress[4], p->stress[5], p->stress[2]);
#endif
}

INLINE void observe(const World *w, const Particle *p, sum_t *sums, uint duties, const bool detailed)
{
    all_measure(w, p, sums);
    if (detailed) {
        all_record(w, p, sums);
        if (duties & DUTY_FRAME) export_particle(w, p);
        if (!isfinite(p->energy + dot3(p->force, p->force) + dot3(p->velocity, p->velocity)))
            report_blow_up(w, p->slot);
    }
}

INLINE void store_for_move(const World *w, const Particle *p)
{
    store_motion(w, p);
    w->forces[p->slot] = (real4)(p->force, 0);
}

// Only the first of a particle's lanes would work on its bonds and its share of a mesh. So where forces are left in
// memory anyway, those come first, a particle to each work-item.
#define OWN_FORCES_FIRST (MOST_MEMBERS && LANES > 1 && FORCES_ONLY_ADD)

#if MOST_MEMBERS
// With constraints, what the force phase finds waits for the clusters' phase.
#define FOR_EACH_DETAIL(X) \
    X(0, p->energy) X(1, p->virial) \
    for (int k = 0; k < 6 * WITH_STRESS; k++) X(2 + k, p->stress[k]) \
    for (int k = 0; k < PAIR_RECORD_COUNT; k++) X(8 + k, p->pair_records[k])
#define DETAIL(k) w->details[(ulong)(k) * w->count + p->slot]
#define LEAVE(k, value) DETAIL(k) = adds ? DETAIL(k) + value : value;
#define FETCH(k, value) value = DETAIL(k);

INLINE void leave_forces(const World *w, const Particle *p, const bool detailed, const bool adds)
{
    w->forces[p->slot] = (real4)(adds ? w->forces[p->slot].xyz + p->force : p->force, 0);
    if (!(detailed || ALWAYS_DETAILED)) return;
    FOR_EACH_DETAIL(LEAVE)
#if WITH_HEAT_FLUX
    global real *heat = w->details + (8ul + PAIR_RECORD_COUNT) * w->count + 9ul * p->slot;
    for (int k = 0; k < 3; k++) vstore3(adds ? vload3(k, heat) + p->heat[k] : p->heat[k], k, heat);
#endif
}

INLINE void step_particle(const World *w, Particle *p, fixed4 listed_at, sum_t *sums, const bool detailed)
{
    if (!OWN_FORCES_FIRST) all_particle_force(w, p);
    leave_forces(w, p, detailed, OWN_FORCES_FIRST);
}

INLINE void fetch_details(const World *w, Particle *p)
{
    FOR_EACH_DETAIL(FETCH)
#if WITH_HEAT_FLUX
    for (int k = 0; k < 3; k++) p->heat[k] = vload3(3 * p->slot + k, w->details + (8ul + PAIR_RECORD_COUNT) * w->count);
#endif
}

// By the last work-items, which have no pairs to wait for in a small system.
INLINE void leave_own_forces(const World *w, const bool detailed)
{
    for (uint rank = first_slot(w) + GROUP_SIZE - 1 - member(); rank < end_slot(w); rank += GROUP_SIZE) {
        Particle p = load_particle(w, slot_at_rank(w, rank));
        load_motion(w, &p);
        all_particle_force(w, &p);
        leave_forces(w, &p, detailed, false);
    }
}
#else
INLINE void step_particle(const World *w, Particle *p, fixed4 listed_at, sum_t *sums, const bool detailed)
{
    const uint duties = detailed ? w->control->duties : 0;
    all_particle_force(w, p);
    if (!w->control->on_step) all_finish_step(w, p);
    observe(w, p, sums, duties, detailed);
    if (moves_with_forces(duties)) move(w, p, listed_at, sums);
    else if (!(duties & DUTY_PEEK)) store_for_move(w, p);
}
#endif

// Built twice, so that ordinary steps pay nothing for energies, frames and runtime actions.
INLINE void force_phase(const World *w, const bool detailed)
{
    sum_t sums[SUM_COUNT] = {0};
#if OWN_FORCES_FIRST
    leave_own_forces(w, detailed);
#endif
    // Every work-item takes every turn, since lanes may meet at a barrier.
    for (uint first = first_slot(w), end = end_slot(w); first < end; first += PARTICLES_AT_ONCE) {
        const uint wanted = first + member() / LANES, rank = min(wanted, end - 1), slot = own_slot(w, rank);
        const uint own_count = wanted < end && member() % LANES == 0 ? min(end - rank, (uint)TOGETHER) : 0;
        Particle p = load_particle(w, slot);
        fixed4 listed_at = 0;
        if (LOAD_EARLY && own_count > 0) listed_at = load_motion(w, &p);
        if (!HAS_PAIR_TERMS) skip_neighbours(w, first);
        const PairTotals totals = sum_pairs(w, rank, wanted < end, detailed || ALWAYS_DETAILED);
        if (OWN_FORCES_FIRST && first == first_slot(w)) group_barrier();
        for (uint own = 0; own < TOGETHER && own < own_count; own++) {
            if (TOGETHER > 1 || BRICKS) p = load_particle(w, slot + own);  // bricks have no registers to keep it in
            if (!LOAD_EARLY) listed_at = load_motion(w, &p);
            take_pair_totals(&p, &totals, own);
            step_particle(w, &p, listed_at, sums, detailed);
        }
#if PORTION
        publish_portions(w, sums, detailed ? SUM_COUNT : STEP_SUM_COUNT, wanted, TOGETHER, 32);
#endif
    }
    if (!MOST_MEMBERS && !PORTION) publish_sums(w, sums, detailed ? SUM_COUNT : STEP_SUM_COUNT);
}

INLINE void move_slot(const World *w, uint slot, sum_t *sums)
{
    Particle p = load_particle(w, slot);
    const fixed4 listed_at = load_motion(w, &p);
    p.force = w->forces[slot].xyz;
    move(w, &p, listed_at, sums);
}

// For steps whose move needs sums over the present forces.
INLINE void move_phase(const World *w)
{
    sum_t sums[SUM_COUNT] = {0};
#if PORTION
    for (uint first = first_slot(w); first < end_slot(w); first += GROUP_SIZE) {
        if (first + member() < end_slot(w)) move_slot(w, first + member(), sums);
        publish_portions(w, sums, MOVE_SUM_COUNT, first + member(), 1, PORTION);
    }
#else
    for (uint slot = first_slot(w) + member(); slot < end_slot(w); slot += GROUP_SIZE) move_slot(w, slot, sums);
    publish_sums(w, sums, MOVE_SUM_COUNT);
#endif
}
