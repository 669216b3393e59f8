// Test particles that feel the pair potentials and act on nothing. Each real particle tries a share of them.

INLINE void all_pair_term(const World *w, const Pair *pair, PairTerm *term);

// Neighbours wait here until they fill a vector.
typedef struct {
    union { vreal all; real each[VECTOR_WIDTH]; } r2;
    union { vindex all; uint each[VECTOR_WIDTH]; } type;
    uint count;
} OWN(Waiting);

INLINE real OWN(energy_of)(const World *w, const OWN(Waiting) *waiting)
{
    Pair pair = {.own_type = (vindex)GHOST_TYPE, .type = waiting->type.all, .exists = (vmask)-1, .r2 = waiting->r2.all};
#pragma unroll
    for (int k = 0; k < COEFFICIENT_COUNT; k++)
        pair.coefficients[k] = gather(w->coefficients + k, (GHOST_TYPE * w->type_count + pair.type) * COEFFICIENT_COUNT);
    PairTerm term = {0};
    all_pair_term(w, &pair, &term);
    const union { vreal all; real each[VECTOR_WIDTH]; } energies = {term.energy};
    real energy = 0;
    for (uint k = 0; k < waiting->count; k++) energy += energies.each[k];
    return energy;
}

INLINE real OWN(insertion_energy)(const World *w, fixed4 at)
{
    const real cutoff2 = w->control->cutoff * w->control->cutoff;
    // The cells are as they were at the last rebuild, and no particle has left the lists' range since.
    const Search search = search_near(w, at, w->control->list_range);
    OWN(Waiting) waiting = {{(vreal)1}, {(vindex)0}, 0};
    real energy = 0;
    for (int dz = search.z.low; dz <= search.z.high; dz++)
        for (int dy = search.y.low; dy <= search.y.high; dy++) {
            const Run run = run_at(w, &search, dy, dz);
            for (uint next = run.first; next < run.first + run.length; next++) {
                const fixed4 other = positions(w)[next >= run.wrap_at ? next - run.wrap_by : next];
                const real3 d = separation(w, at, other);
                waiting.r2.each[waiting.count] = dot3(d, d);
                waiting.type.each[waiting.count] = (uint)other.w;
                waiting.count += dot3(d, d) < cutoff2;
                if (waiting.count == VECTOR_WIDTH) {
                    energy += OWN(energy_of)(w, &waiting);
                    waiting.count = 0;
                }
            }
        }
    return waiting.count > 0 ? energy + OWN(energy_of)(w, &waiting) : energy;
}

INLINE void record(const World *w, const Particle *p, sum_t *sums)
{
    if (!(w->control->duties & DUTY_ROW)) return;
    for (uint trial = p->id; trial < (uint)INSERTIONS; trial += w->count) {
        const uint4 bits = convert_uint4(random_uniform(w, trial, STREAM) * 0x1p24f);
        const fixed4 at = (fixed4)(bits.x, bits.y, DIMENSIONS == 3 ? bits.z : 0, 0) << (8 * sizeof(FIXED) - 24);
        const real energy = OWN(insertion_energy)(w, at);
        // Deep in a core, the energy may be undefined.
        if (!isnan(energy)) SUM(WEIGHT) += exp(-energy / (BOLTZMANN * TEMPERATURE));
    }
}
