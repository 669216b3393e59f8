// The phases that work on particles. A step is velocity Verlet cut at the drift: the forces at the new
// positions finish one step and begin the next, so it needs a single barrier.

#define PARTICLES_AT_ONCE (GROUP_SIZE / LANES)
// With many lanes a step is a chain of memory latencies, so ask for everything at once.
#define LOAD_EARLY (LANES >= 8)

INLINE void list_phase(const World *w)
{
    if (USE_CELLS) empty_cells(w);
    for (uint slot = first_slot(w) + member() / LANES; slot < end_slot(w); slot += PARTICLES_AT_ONCE) {
        const fixed4 at = positions(w)[slot];
        const uint id = tags(w)[slot].w;
        if (HAS_PAIRS) build_list(w, slot, id, at);
        if (member() % LANES == 0) {
            w->listed_at[slot] = at;
            if (FINDS_PARTICLES) w->slot_of[id] = slot;
            all_on_sorted(w, slot, id);
        }
    }
}

INLINE Particle load_particle(const World *w, uint slot)
{
    const fixed4 at = positions(w)[slot];
    const Particle p = {slot, tags(w)[slot].w, at.w, at};
    return p;
}

// Gives where the particle was when the lists were built.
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

INLINE void move(const World *w, Particle *p, fixed4 listed_at, sum_t *sums)
{
    local const Control *c = w->control;
    real3 shift = 0;
    all_begin_step(w, p, &shift, sums);
    store_motion(w, p);
    if (!(dot3(shift, shift) < c->longest_move2)) {  // true for NaN too
        report_blow_up(w, p->slot);
        return;
    }
    const real4 box = load_box(c->next_box), per_length = load_box(c->fixed_per_length);
    if (SHEARED) shift.x -= per_length.w * shift.y;
    const offset4 hop = GLUE(convert_, GLUE(OFFSET, 4))(rint((real4)(shift * per_length.xyz, 0)));
    const offset4 from = as_offset4(p->at), to = as_offset4(p->at + as_fixed4(hop));
    positions_on(w, c->position_side ^ 1)[p->slot] = as_fixed4(to);

    const offset4 overflow = (from ^ to) & (hop ^ to);  // negative on an axis where it left the box
    if ((overflow.x | overflow.y | overflow.z) < 0)
        tags(w)[p->slot] += convert_int4(overflow < 0 ? (hop < 0 ? (offset4)-1 : (offset4)1) : (offset4)0);
    const real3 drift = along_edges(box, to_fractions(as_fixed4(to) - listed_at));
    if (HAS_PAIRS && dot3(drift, drift) > c->safe_drift2) raise_alarm(w, ALARM_MOVED);
}

INLINE void store_vector(global real *to, real3 vector)
{
    to[0] = vector.x;
    to[1] = vector.y;
    if (DIMENSIONS == 3) to[2] = vector.z;
}

// A frame holds, each in the user's order: images, positions, velocities, forces, energies, stresses.
INLINE void export_particle(const World *w, const Particle *p)
{
    const ulong vectors = (ulong)DIMENSIONS * w->count, at = (ulong)DIMENSIONS * p->id;
    const ulong frame_size = 4 * vectors + (WITH_STRESS ? 7 : 1) * (ulong)w->count;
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
}

INLINE void density_phase(const World *w)
{
    for (uint first = first_slot(w), end = end_slot(w); first < end; first += PARTICLES_AT_ONCE) {
        const uint slot = first + member() / LANES;
        const Particle p = load_particle(w, min(slot, end - 1));
        Tally tally = start_tally(w, &p);
        visit_neighbours(w, &p, slot < end, &tally, PASS_DENSITY);
        const real density = across_lanes(w, tally.density);
        if (slot < end && member() % LANES == 0) all_embed(w, &p, density);
    }
}

INLINE void add_pair_forces(const World *w, Particle *p, bool active, const bool detailed)
{
    Tally tally = start_tally(w, p);
    visit_neighbours(w, p, active, &tally, detailed ? PASS_DETAILED : PASS_FORCE);
    p->force.x = across_lanes(w, tally.x);
    p->force.y = across_lanes(w, tally.y);
    if (DIMENSIONS == 3) p->force.z = across_lanes(w, tally.z);
    if (!detailed) return;
    p->energy = R(0.5) * across_lanes(w, tally.energy);
    p->virial = R(0.5) * across_lanes(w, tally.virial);
    if (WITH_LAPLACIAN) p->laplacian = across_lanes(w, tally.laplacian);
#pragma unroll
    for (int k = 0; k < (WITH_STRESS ? 6 : 0); k++) p->stress[k] = R(0.5) * across_lanes(w, tally.stress[k]);
#pragma unroll
    for (int k = 0; k < PAIR_RECORD_COUNT; k++) p->pair_records[k] = R(0.5) * across_lanes(w, tally.records[k]);
}

// Built twice, so that ordinary steps pay nothing for energies, frames and runtime actions.
INLINE void force_phase(const World *w, const bool detailed)
{
    local const Control *c = w->control;
    const uint duties = detailed ? c->duties : 0;
    sum_t sums[SUM_COUNT] = {0};
    // Every work-item takes every turn, since lanes may meet at a barrier.
    for (uint first = first_slot(w), end = end_slot(w); first < end; first += PARTICLES_AT_ONCE) {
        const uint slot = first + member() / LANES;
        Particle p = load_particle(w, min(slot, end - 1));
        const bool speaks = slot < end && member() % LANES == 0;
        fixed4 listed_at = 0;
        if (LOAD_EARLY && speaks) listed_at = load_motion(w, &p);
        if (HAS_PAIRS) add_pair_forces(w, &p, slot < end, detailed || ALWAYS_DETAILED);
        if (speaks) {
            if (!LOAD_EARLY) listed_at = load_motion(w, &p);
            all_particle_force(w, &p);
            if (!c->on_step) all_finish_step(w, &p);
            all_measure(w, &p, sums);
            if (detailed) {
                all_record(w, &p, sums);
                if (duties & DUTY_FRAME) export_particle(w, &p);
                if (!isfinite(p.energy + dot3(p.force, p.force) + dot3(p.velocity, p.velocity)))
                    report_blow_up(w, slot);
            }
            if (moves_with_forces(duties)) {
                move(w, &p, listed_at, sums);
            } else if (!(duties & DUTY_PEEK)) {
                store_motion(w, &p);
                w->forces[slot] = (real4)(p.force, 0);
            }
        }
    }
    publish_sums(w, sums, detailed ? SUM_COUNT : STEP_SUM_COUNT);
}

// For steps whose move needs sums over the present forces.
INLINE void move_phase(const World *w)
{
    sum_t sums[SUM_COUNT] = {0};
    for (uint slot = first_slot(w) + member(); slot < end_slot(w); slot += GROUP_SIZE) {
        Particle p = load_particle(w, slot);
        const fixed4 listed_at = load_motion(w, &p);
        p.force = w->forces[slot].xyz;
        move(w, &p, listed_at, sums);
    }
    publish_sums(w, sums, MOVE_SUM_COUNT);
}
