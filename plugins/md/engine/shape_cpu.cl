// The CPU shape: one work-item to a group. A vector pairs a cluster of four consecutive slots with
// ACROSS consecutive neighbours, so nothing is gathered. A list entry is the first of those neighbours,
// and a bit for each lane that holds a listed pair.

#if VECTOR_WIDTH == 8
#define LANE_BITS (vmask)(1, 2, 4, 8, 16, 32, 64, 128)
#define EACH_OWN 0x11u
#define EVERY_FOURTH(v, k) (vfixed)((v).lo.k##k##k##k, (v).hi.k##k##k##k)
#else
#define LANE_BITS (vmask)(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768)
#define EACH_OWN 0x1111u
#define EVERY_FOURTH(v, k) \
    (vfixed)((v).lo.lo.k##k##k##k, (v).lo.hi.k##k##k##k, (v).hi.lo.k##k##k##k, (v).hi.hi.k##k##k##k)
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
    const Particles others = {EVERY_FOURTH(row, x), EVERY_FOURTH(row, y), EVERY_FOURTH(row, z), EVERY_FOURTH(row, w)};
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

INLINE global uint2 *list_of(const World *w, uint slot)
{
    return (global uint2 *)w->neighbours + (ulong)(slot / TOGETHER) * (w->capacity / 2);
}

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

INLINE void build_list(const World *w, uint slot)
{
    const real range = w->control->list_range, range2 = range * range;
    const real4 scale = fixed_scale(w);
    global const fixed4 *all = positions(w);
    global uint2 *list = list_of(w, slot);
    const uint members = min(w->count - slot, 4u), own_bits = EACH_OWN * ((1u << members) - 1);
    const uint last_entry = w->capacity / 2 - 1;  // every candidate is stored, so this one is kept free
    const Particles own = load_own(w, slot);
    const Search search = search_near_cluster(w, slot, members);
    uint found = 0;
    for (int dz = search.z.low; dz <= search.z.high; dz++)
        for (int dy = search.y.low; dy <= search.y.high; dy++) {
            const Run run = run_at(w, &search, dy, dz);
            for (uint done = 0; done < run.length;) {
                const uint2 stretch = stretch_of(&run, done);
                const uint end = stretch.x + stretch.y;
                uint open = own_bits & ~0u << 4 * (stretch.x % ACROSS);
                for (uint first = stretch.x - stretch.x % ACROSS; first < end; first += ACROSS, open = own_bits) {
                    const Particles others = load_neighbours(all, first);
                    uint bits = bits_of(separations(scale, &own, &others).r2 < range2) & open;
                    bits &= (1u << 4 * min(end - first, (uint)ACROSS)) - 1;
                    if (first - slot < 4) bits &= ~(0x8421u >> 4 * (first - slot));  // no particle pairs with itself
                    if (EXCLUSIONS) bits = without_excluded(w, slot, first, bits);
                    list[min(found, last_entry)] = (uint2)(first, bits);
                    found += bits != 0;
                }
                done += stretch.y;
            }
        }
    if (found > last_entry) report_overflow(w, 2 * found + 2);
    w->list_lengths[slot / TOGETHER] = found;
}

INLINE void visit_neighbours(const World *w, uint slot, bool active, Tally *tally, const int pass)
{
    global const fixed4 *all = positions(w);
    global const uint *entry = (global const uint *)list_of(w, slot);
    global const uint *end = entry + 2 * w->list_lengths[slot / TOGETHER];
#pragma unroll 2
    for (; entry < end; entry += 2) {
        const Particles others = load_neighbours(all, entry[0]);
        tally_pairs(w, tally, entry[0], &others, ((vmask)entry[1] & LANE_BITS) != 0, pass);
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
