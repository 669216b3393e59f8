// What both kernel shapes do with a vector of neighbours once they have loaded it.

// A group's work-items take its share of the ranks, so many at once. Only bricks tell ranks from slots.
#define PARTICLES_AT_ONCE (GROUP_SIZE / LANES * TOGETHER)
#if !BRICKS
INLINE uint slot_at_rank(const World *w, uint rank) { return rank; }
#define own_slot slot_at_rank
#endif

typedef struct {
    vfixed x, y, z, type;
} Particles;

// In a CUBIC box, x, y and z stay in fixed-point units and their sums are scaled, which saves two multiplications.
typedef struct {
    vreal x, y, z, r2;
} Separations;

// From differences of coordinates. `scale` is the box over FIXED_RANGE, and `zero` is added to the square.
INLINE Separations separations_along(Box scale, vreal along_x, vreal along_y, vreal along_z, vreal zero)
{
    const real3 each = CUBIC ? (real3)1 : lengths_of(scale);
    Separations d;
    d.x = each.x * along_x;
    if (HAS_XY) d.x += scale.xy * along_y;
    d.y = each.y * along_y;
    d.z = DIMENSIONS == 3 ? each.z * along_z : 0;
    if (HAS_Z_TILTS) {
        d.x += scale.xz * along_z;
        d.y += scale.yz * along_z;
    }
    d.r2 = d.x * d.x + (d.y * d.y + zero);
    if (DIMENSIONS == 3) d.r2 += d.z * d.z;
    if (CUBIC) d.r2 *= scale.x * scale.x;
    return d;
}

INLINE Separations separations(Box scale, const Particles *own, const Particles *others)
{
#define ALONG(axis) convert_vreal(as_voffset(own->axis - others->axis))
    return separations_along(scale, ALONG(x), ALONG(y), DIMENSIONS == 3 ? ALONG(z) : (vreal)0, -R(0.0));
#undef ALONG
}

INLINE Box fixed_scale(const World *w) { return scaled_box(box_of(w), R(1.0) / FIXED_RANGE); }

INLINE bool is_excluded(const World *w, uint id, uint other_slot)
{
    bool excluded = false;
#if EXCLUSIONS
    const uint other = tags(w)[other_slot].w, end = w->exclusions[id + 1];
    for (uint k = w->exclusions[id]; k < end; k++) excluded |= w->exclusions[k] == other;
#endif
    return excluded;
}

// Running totals over the neighbours of TOGETHER particles.
typedef struct {
    uint slot;
    Particles own;
    Box scale;
    vreal by_type[FEW_TYPES + 1][COEFFICIENT_COUNT + 1];  // with one or two types, held in registers
    vreal x, y, z, phase_sum, energy, virial, laplacian, stress[6], records[PAIR_RECORD_COUNT + 1];
    real carried;  // by the present neighbour
} Tally;

// Oclgrind cannot run it if it returns the tally.
INLINE void start_tally(const World *w, Tally *tally, uint slot, Particles own)
{
    *tally = (Tally){slot, own, fixed_scale(w)};
#pragma unroll
    for (int type = 0; type < FEW_TYPES; type++)
#pragma unroll
        for (int k = 0; k < COEFFICIENT_COUNT; k++) {
            global const real *first = w->coefficients + type * COEFFICIENT_COUNT + k;
            const vreal of_first = first[0], of_second = first[FEW_TYPES == 2 ? 2 * COEFFICIENT_COUNT : 0];
            tally->by_type[type][k] = FEW_TYPES == 1 ? of_first : own.type != 0 ? of_second : of_first;
        }
}

// A pass over the pairs is one of these, or the number of a declared phase.
#define PASS_FORCE -1
#define PASS_DETAILED -2
// With bricks and one type, the last word of a place is free for a value that the forces take from neighbours.
#define CARRIES_VALUE(pass) (CARRIES && ((pass) == PASS_FORCE || (pass) == PASS_DETAILED))

INLINE void tally_term(Tally *tally, const PairTerm term, const Separations d, const int pass)
{
    tally->x += term.slope * d.x;
    tally->y += term.slope * d.y;
    if (DIMENSIONS == 3) tally->z += term.slope * d.z;
    if (pass == PASS_FORCE) return;

    tally->energy += term.energy;
    tally->virial += term.slope * d.r2;
    tally->laplacian += term.curvature - (DIMENSIONS - 1) * term.slope;
    const vreal products[6] = {d.x * d.x, d.y * d.y, d.z * d.z, d.x * d.y, d.x * d.z, d.y * d.z};
#pragma unroll
    for (int k = 0; k < 6; k++) tally->stress[k] += term.slope * products[k];
#pragma unroll
    for (int k = 0; k < PAIR_RECORD_COUNT; k++) tally->records[k] += term.records[k];
}

INLINE PairTerm tally_separated(
    const World *w, Tally *tally, uint4 slots, Separations d, vfixed types, vmask exists, const int pass)
{
    Pair pair = {tally->slot, slots, convert_vindex(tally->own.type), convert_vindex(types), exists, d.r2};
#pragma unroll
    for (int k = 0; k < COEFFICIENT_COUNT; k++) {
#if FEW_TYPES == 1
        pair.coefficients[k] = tally->by_type[0][k];
#elif FEW_TYPES == 2
        pair.coefficients[k] = types != 0 ? tally->by_type[1][k] : tally->by_type[0][k];
#else
        pair.coefficients[k] =
            gather(w->coefficients + k, (pair.own_type * w->type_count + pair.type) * COEFFICIENT_COUNT);
#endif
    }
#if CARRIES
    pair.carried_from = carried_values(w);
    pair.carried = tally->carried;
    pair.carries = CARRIES_VALUE(pass);
#endif
    if (pass >= 0) {
        declared_over_pairs(w, pass, &pair, &tally->phase_sum);
        return (PairTerm){0};
    }
    // Adding to -0 is exact for every number, so the compiler drops the first addition.
    PairTerm term = {-R(0.0), -R(0.0), -R(0.0)};
    all_pair_term(w, &pair, &term);
    tally_term(tally, term, d, pass);
    return term;
}

INLINE void tally_pairs(
    const World *w, Tally *tally, uint4 slots, const Particles *others, vmask exists, const int pass)
{
    tally_separated(w, tally, slots, separations(tally->scale, &tally->own, others), others->type, exists, pass);
}

// Where a list did not fit, the host makes room and has this phase done again.
INLINE void report_overflow(const World *w, uint needed)
{
    atomic_max(w->signals + SIGNAL_NEEDED_CAPACITY, needed);
    raise_alarm(w, ALARM_FAULT);
}
