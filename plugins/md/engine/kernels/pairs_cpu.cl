// The CPU shape's loop over pairs. A vector pairs a cluster's four members with ACROSS entries of its list.

#if VECTOR_WIDTH == 8
#define SPREAD(row) {row.s00004444, row.s11115555, row.s22226666, row.s33337777}
#define ACROSS_FROM(entries) vload2(0, entries).xyxy
#define FOURFOLD(four) four.s00001111
#define ROWS_FROM(rows) (vreal)(*rows[0], *rows[1])
#else
#define SPREAD(row) {row.s000044448888cccc, row.s111155559999dddd, row.s22226666aaaaeeee, row.s33337777bbbbffff}
#define ACROSS_FROM(entries) vload4(0, entries)
#define FOURFOLD(four) four.s0000111122223333
#define ROWS_FROM(rows) (vreal)(*rows[0], *rows[1], *rows[2], *rows[3])
#endif

typedef GLUE(REAL, 16) real16;

INLINE Particles load_own(const World *w, uint slot)
{
    const GLUE(FIXED, 16) four = vload16(0, (global const FIXED *)(positions(w) + slot));
    const Particles own = {REPEATED(vfixed, four.s048c), REPEATED(vfixed, four.s159d), REPEATED(vfixed, four.s26ae),
                           REPEATED(vfixed, four.s37bf)};
    return own;
}

// Puts the pairs whose bits are not set beyond the cutoff.
INLINE Separations separations_from(const Tally *tally, global const uint *entries, vfixed row, real beyond)
{
    const Particles others = SPREAD(row);
    const vindex bits = FOURFOLD(ACROSS_FROM(entries)) & REPEATED(vindex, (uint4)(1, 2, 4, 8));
    Separations d = separations(tally->scale, &tally->own, &others);
    d.r2 = convert_vmask(bits) == 0 ? beyond : d.r2;
    return d;
}

// The totals that a pair's two ends share, by their places. The forces on the two ends are opposite.
#define FOR_EACH_SHARED(X) \
    X(0, x) X(1, y) X(2, z) \
    if (pass != PASS_FORCE) { \
        X(4, energy) X(5, virial) \
        if (WITH_LAPLACIAN) X(6, laplacian) \
        _Pragma("unroll") for (int k = 0; k < 6 * WITH_STRESS; k++) X(FIRST_STRESS_SHARE + k, stress[k]) \
        _Pragma("unroll") for (int k = 0; k < PAIR_RECORD_COUNT; k++) X(FIRST_RECORD_SHARE + k, records[k]) \
    }
#define FOR_EACH_QUAD(quad) _Pragma("unroll") for (int quad = 0; quad < SHARE_QUADS; quad++) if (quad == 0 || pass != PASS_FORCE)

// Adds the four members' sums to each entry's shares. A force's z is left in two halves, which is quicker.
// Both passes must do so, since the steps that record must give the bits of those that do not.
INLINE void leave_shares(global real4 *const *planes, global const uint *entries, PairTerm term, Separations apart, const int pass)
{
    Tally one = {.x = -R(0.0), .y = -R(0.0), .z = -R(0.0), .energy = -R(0.0), .virial = -R(0.0)};  // adding to -0 is free
    tally_term(&one, term, apart, pass);
    vreal totals[4 * SHARE_QUADS] = {0};
#define PUT(at, name) totals[at] = one.name;
    FOR_EACH_SHARED(PUT)
#undef PUT
    FOR_EACH_QUAD(quad) {
        const vreal a = totals[4 * quad], b = totals[4 * quad + 1], c = totals[4 * quad + 2], d = totals[4 * quad + 3];
        const vreal ab = WEAVE(a, b) + WEAVE_UPPER(a, b), cd = quad == 0 ? c : WEAVE(c, d) + WEAVE_UPPER(c, d);
        global real4 *to[ACROSS];  // only paddings are the same, and they add nothing
#pragma unroll
        for (int k = 0; k < ACROSS; k++) to[k] = AT_ENTRY(real4, planes[quad], entries[k]);
        const union { vreal all; real4 each[ACROSS]; } sums = {JOIN(ab, cd) + (JOIN_UPPER(ab, cd) + ROWS_FROM(to))};
#pragma unroll
        for (int k = 0; k < ACROSS; k++) *to[k] = sums.each[k];
    }
}

// They go to the tally's first four lanes.
INLINE void take_shares(global real4 *const *planes, uint slot, Tally *tally, const int pass)
{
    real4 totals[4 * SHARE_QUADS];
    FOR_EACH_QUAD(quad) {
        const real16 four = vload16(0, (global const real *)(planes[quad] + slot));
        vstore16(0, 0, (global real *)(planes[quad] + slot));
        totals[4 * quad] = four.s048c, totals[4 * quad + 1] = four.s159d;
        totals[4 * quad + 2] = four.s26ae, totals[4 * quad + 3] = four.s37bf;
    }
    totals[2] += totals[3];
#define TAKE(at, name) tally->name.s0123 += (at) < 3 ? -totals[at] : totals[at];
    FOR_EACH_SHARED(TAKE)
#undef TAKE
}

// Keeps a compiler from putting the work on a value off until it is needed.
#define FINISH(value) { volatile vreal finished = value; }

// A turn works on four vectors, each at another stage: positions, separations, the potential and the shares.
// A CPU overlaps short chains of dependent operations far better than one long one.
INLINE void visit_neighbours(const World *w, uint slot, bool active, Tally *tally, const int pass)
{
    global const fixed4 *all = positions(w);
    const bool halves = HALF_LISTS && pass < 0;
    global const List *list = list_of(w, slot);
    global const uint *entries = w->neighbours + list->start, *shared_end = entries + list->ends[0];
    global const uint *end = entries + list->ends[halves ? 1 : LIST_PARTS - 1];
    const real beyond = 2 * w->control->list_range * w->control->list_range;
    global real4 *planes[SHARE_QUADS];
#pragma unroll
    for (int quad = 0; quad < SHARE_QUADS; quad++) planes[quad] = shares(w, quad);
    vfixed row = PLACES(entries, 1), next_row = PLACES(entries + ACROSS, 1);
    Separations d = separations_from(tally, entries, row, beyond);
    PairTerm last_term = {0};
    Separations last_d = {0};
    global const uint *last = entries;
    for (; entries < end; entries += ACROSS) {
        const vfixed later_row = PLACES(entries + 2 * ACROSS, 1);
        const Separations next_d = separations_from(tally, entries + ACROSS, next_row, beyond);
        FINISH(next_d.r2);
        const Particles others = SPREAD(row);
        const PairTerm term = tally_separated(w, tally, ACROSS_FROM(entries) / 16, d, others.type, (vmask)-1, pass);
        FINISH(term.slope);
        if (halves && last < shared_end) leave_shares(planes, last, last_term, last_d, pass);
        last = entries, last_term = term, last_d = d;
        d = next_d, row = next_row, next_row = later_row;
    }
    if (halves && last < shared_end) leave_shares(planes, last, last_term, last_d, pass);
    if (halves) take_shares(planes, slot, tally, pass);
}

// The total of each of the cluster's particles.
INLINE real4 across_lanes(const World *w, vreal value)
{
#if VECTOR_WIDTH == 8
    return value.lo + value.hi;
#else
    return (value.lo + value.hi).lo + (value.lo + value.hi).hi;
#endif
}
