// The CPU shape: one work-item to a group, and a particle's neighbours across the lanes of a vector.
// Whole positions are loaded and transposed, which is several times cheaper than gather instructions.

#define QUARTER (VECTOR_WIDTH / 4)

INLINE Others transpose(vfixed a, vfixed b, vfixed c, vfixed d)
{
    const vfixed xz_low = (vfixed)(a.even, b.even), xz_high = (vfixed)(c.even, d.even);
    const vfixed yt_low = (vfixed)(a.odd, b.odd), yt_high = (vfixed)(c.odd, d.odd);
    const Others others = {
        (vfixed)(xz_low.even, xz_high.even), (vfixed)(yt_low.even, yt_high.even),
        (vfixed)(xz_low.odd, xz_high.odd), (vfixed)(yt_low.odd, yt_high.odd)};
    return others;
}

INLINE vfixed load_listed(global const fixed4 *all, global const uint *slots)
{
#if VECTOR_WIDTH == 8
    return (vfixed)(all[slots[0]], all[slots[1]]);
#else
    return (vfixed)(all[slots[0]], all[slots[1]], all[slots[2]], all[slots[3]]);
#endif
}

// One bit for each lane that is true.
INLINE uint lane_bits(vmask mask)
{
#if VECTOR_WIDTH == 8
    const int8 eight = convert_int8(mask) & (int8)(1, 2, 4, 8, 16, 32, 64, 128);
#else
    const int8 weights = (int8)(1, 2, 4, 8, 16, 32, 64, 128);
    const int16 sixteen = convert_int16(mask) & (int16)(weights, weights << 8);
    const int8 eight = sixteen.lo | sixteen.hi;
#endif
    const int4 four = eight.lo | eight.hi;
    const int2 two = four.lo | four.hi;
    return two.x | two.y;
}

// For each byte, the places of its set bits, lowest first, a byte each.
constant ulong SET_BITS[256] = {SET_BITS_TABLE};

INLINE global uint *list_of(const World *w, uint slot) { return w->neighbours + (ulong)slot * w->capacity; }

INLINE void build_list(const World *w, uint slot, uint id, fixed4 at)
{
    const real range = w->control->list_range, range2 = range * range;
    const real4 scale = fixed_scale(w);
    global const FIXED *all = (global const FIXED *)positions(w);
    global uint *list = list_of(w, slot);
    const uint room = w->capacity - VECTOR_WIDTH;  // whole vectors are stored, so the last is kept free
    const Search search = search_near(w, at, range);
    uint found = 0;
    for (int dz = search.z.low; dz <= search.z.high; dz++)
        for (int dy = search.y.low; dy <= search.y.high; dy++) {
            const Run run = run_at(w, &search, dy, dz);
            for (uint next = run.first, end = run.first + run.length; next < end;) {
                const bool wrapped = next >= run.wrap_at;
                const uint first = wrapped ? next - run.wrap_by : next;
                const uint taken = min((wrapped ? end : min(end, run.wrap_at)) - next, (uint)VECTOR_WIDTH);
                global const FIXED *from = all + 4 * (ulong)first;
                const Others others =
                    transpose(WIDE(vload)(0, from), WIDE(vload)(1, from), WIDE(vload)(2, from), WIDE(vload)(3, from));
                uint near = lane_bits(separations(scale, at, &others).r2 < range2) & ((1u << taken) - 1);
                if (slot - first < VECTOR_WIDTH) near &= ~(1u << (slot - first));
#pragma unroll
                for (uint lane = 0; lane < VECTOR_WIDTH; lane += 8) {
                    const uint byte = near >> lane & 255;
                    vstore8(first + lane + convert_uint8(as_uchar8(SET_BITS[byte])), 0, list + min(found, room));
                    found += popcount(byte);
                }
                next += taken;
            }
        }
    if (found > room) {
        report_overflow(w, found + VECTOR_WIDTH);
        return;
    }
    if (EXCLUSIONS) {
        const uint candidates = found;
        found = 0;
        for (uint k = 0; k < candidates; k++) {
            list[found] = list[k];
            found += !is_excluded(w, id, list[k]);
        }
    }
    WIDE(vstore)((vindex)slot, 0, list + found);
    w->list_lengths[slot] = found;
}

INLINE void visit_neighbours(const World *w, const Particle *p, bool active, Tally *tally, const int pass)
{
    global const fixed4 *all = positions(w);
    global const uint *slots = list_of(w, p->slot), *end = slots + w->list_lengths[p->slot];
    for (; slots < end; slots += VECTOR_WIDTH) {
        const Others others = transpose(
            load_listed(all, slots), load_listed(all, slots + QUARTER), load_listed(all, slots + 2 * QUARTER),
            load_listed(all, slots + 3 * QUARTER));
        tally_pairs(w, p, WIDE(vload)(0, slots), &others, tally, pass);
    }
}

INLINE real across_lanes(const World *w, vreal value)
{
#if VECTOR_WIDTH == 8
    const real4 four = value.lo + value.hi;
#else
    const real4 four = (value.lo + value.hi).lo + (value.lo + value.hi).hi;
#endif
    return (four.lo + four.hi).x + (four.lo + four.hi).y;
}
