// The CPU shape: one work-item to a group. A vector pairs a cluster of four consecutive slots with
// ACROSS consecutive neighbours, so nothing is gathered. A list entry is the first of those neighbours
// and, half a list further on, a bit for each lane that counts.

#if VECTOR_WIDTH == 8
#define LANE_BITS (vmask)(1, 2, 4, 8, 16, 32, 64, 128)
#define EACH_OWN 0x11u
#define SPREAD(row) {row.s00004444, row.s11115555, row.s22226666, row.s33337777}
#else
#define LANE_BITS (vmask)(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768)
#define EACH_OWN 0x1111u
#define SPREAD(row) {row.s000044448888cccc, row.s111155559999dddd, row.s22226666aaaaeeee, row.s33337777bbbbffff}
#endif

INLINE Particles load_own(const World *w, uint slot)
{
    const GLUE(FIXED, 16) four = vload16(0, (global const FIXED *)(positions(w) + slot));
    const Particles own = {REPEATED(vfixed, four.s048c), REPEATED(vfixed, four.s159d), REPEATED(vfixed, four.s26ae),
                           REPEATED(vfixed, four.s37bf)};
    return own;
}

INLINE Particles load_neighbours(global const fixed4 *all, uint first)
{
    const vfixed row = *(global const vfixed *)(all + first);
    const Particles others = SPREAD(row);
    return others;
}

INLINE uint bits_of(vmask mask)
{
#if VECTOR_WIDTH == 8
    const int8 eight = convert_int8(mask & LANE_BITS);
#else
    const int16 sixteen = convert_int16(mask & LANE_BITS);
    const int8 eight = sixteen.lo | sixteen.hi;
#endif
    const int4 four = eight.lo | eight.hi;
    const int2 two = four.lo | four.hi;
    return two.x | two.y;
}

// PoCL's any() is a chain of branches.
INLINE bool any_lane(vmask mask)
{
#ifdef POCL_DEVICE_ADDRESS_BITS
    return bits_of(mask) != 0;
#else
    return any(mask);
#endif
}

INLINE global uint *list_of(const World *w, uint slot) { return w->neighbours + (ulong)(slot / 4) * w->capacity; }

INLINE Search search_near_cluster(const World *w, uint slot, uint members)
{
    global const fixed4 *own = positions(w) + slot;
    offset4 low = 0, high = 0;
    for (uint k = 1; k < members; k++) {
        low = min(low, as_offset4(own[k] - own[0]));
        high = max(high, as_offset4(own[k] - own[0]));
    }
    const real3 extent = convert_real4((high >> 1) - (low >> 1) + 2).xyz * fixed_scale(w).xyz;
    const fixed4 centre = own[0] + as_fixed4((low >> 1) + (high >> 1));
    return search_around(w, centre, convert_float3(extent), w->control->list_range);
}

INLINE uint without_excluded(const World *w, uint slot, uint first, uint bits)
{
    for (uint left = bits; left != 0; left &= left - 1) {
        const uint lane = 31 - clz(left & -left);
        if (is_excluded(w, tags(w)[slot + lane % 4].w, first + lane / 4)) bits ^= 1u << lane;
    }
    return bits;
}

// Lists everything in the nearby cells, eight entries at a time. Gives their number, which may not have fitted.
INLINE uint list_candidates(const World *w, uint slot, global uint *firsts, global uint *lanes)
{
    const uint members = min(w->count - slot, 4u), room = w->capacity / 2 - 8;
    const uint own_lanes = EACH_OWN * ((1u << members) - 1);
    const Search search = search_near_cluster(w, slot, members);
    uint count = 0;
    for (int dz = search.z.low; dz <= search.z.high; dz++)
        for (int dy = search.y.low; dy <= search.y.high; dy++) {
            const Run run = run_at(w, &search, dy, dz);
            for (uint done = 0; done < run.length;) {
                const uint2 stretch = stretch_of(&run, done);
                const uint before = stretch.x % ACROSS, length = min(stretch.y, 8 * ACROSS - before);
                const uint entries = (before + length + ACROSS - 1) / ACROSS, at = min(count, room);
                vstore8(stretch.x - before + (uint8)(0, 1, 2, 3, 4, 5, 6, 7) * ACROSS, 0, firsts + at);
                vstore8((uint8)own_lanes, 0, lanes + at);
                lanes[at] = own_lanes & ~0u << 4 * before;
                lanes[at + entries - 1] &= (1u << 4 * (before + length - (entries - 1) * ACROSS)) - 1;
                count += entries;
                done += length;
            }
        }
    return count;
}

INLINE vmask as_lanes(uint bits) { return ((vmask)bits & LANE_BITS) != 0; }

INLINE void build_list(const World *w, uint slot)
{
    global uint *firsts = list_of(w, slot), *lanes = firsts + w->capacity / 2;
    const uint candidates = list_candidates(w, slot, firsts, lanes);
    if (candidates > w->capacity / 2 - 8) {
        report_overflow(w, 2 * (candidates + 8));
        return;
    }
    const real range = w->control->list_range, range2 = range * range;
    const real4 scale = fixed_scale(w);
    global const fixed4 *all = positions(w);
    const Particles own = load_own(w, slot);
    uint found = 0;
    for (uint k = 0; k < candidates; k++) {
        const uint first = firsts[k];
        const Particles others = load_neighbours(all, first);
        const vmask near = separations(scale, &own, &others).r2 < range2;
        uint bits = lanes[k];
        if (first - slot < 4) bits &= ~(0x8421u >> 4 * (first - slot));  // no particle pairs with itself
        if (EXCLUSIONS) bits = without_excluded(w, slot, first, bits & bits_of(near));
        firsts[found] = first;
        lanes[found] = bits;
        found += any_lane(near & as_lanes(bits));
    }
    w->list_lengths[slot / 4] = found;
}

INLINE void visit_neighbours(const World *w, uint slot, bool active, Tally *tally, const int pass)
{
    global const fixed4 *all = positions(w);
    global const uint *firsts = list_of(w, slot), *lanes = firsts + w->capacity / 2;
    const ulong length = w->list_lengths[slot / 4];
    for (ulong k = 0; k < length; k++) {
        const Particles others = load_neighbours(all, firsts[k]);
        tally_pairs(w, tally, firsts[k], &others, as_lanes(lanes[k]), pass);
    }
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
