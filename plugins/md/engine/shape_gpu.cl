// The GPU shape: LANES work-items share a particle, each with a list of its own. A list is stored four
// slots to a word, interleaved with the other lists of its warp, so that reading it is coalesced.

INLINE global uint4 *list_of(const World *w, uint owner)
{
    return (global uint4 *)w->neighbours + (ulong)(owner / 32) * 8 * w->capacity + owner % 32;
}

INLINE uint4 read_once(global const uint4 *from)
{
#if INLINE_PTX  // lists stream past, and must not push positions out of the caches
    uint x, y, z, last;
    asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(x), "=r"(y), "=r"(z), "=r"(last) : "l"(from));
    return (uint4)(x, y, z, last);
#else
    return *from;
#endif
}

INLINE Others as_others(fixed4 at)
{
    // NVIDIA's assembler splits a load whose last word is unused in two, which doubles the cost of a gather.
    // With one type that word is 0, and adding it is free.
    const Others others = {at.x, at.y, at.z + (FEW_TYPES == 1 ? at.w : 0), at.w};
    return others;
}

INLINE void build_list(const World *w, uint slot, uint id, fixed4 at)
{
    const uint lane = member() % LANES, owner = slot * LANES + lane, capacity = w->capacity;
    const real range = w->control->list_range, range2 = range * range;
    const real4 scale = fixed_scale(w);
    global const fixed4 *all = positions(w);
    global uint4 *list = list_of(w, owner);
    const Search search = search_near(w, at, range);
    uint4 word = slot;
    uint found = 0, turn = lane;  // lanes take candidates in turn, across runs, so that they find equally many
    for (int dz = search.z.low; dz <= search.z.high; dz++)
        for (int dy = search.y.low; dy <= search.y.high; dy++) {
            const Run run = run_at(w, &search, dy, dz);
            const uint end = run.first + run.length;
            uint next = run.first + turn;
#pragma unroll 2
            for (; next < end; next += LANES) {
                const uint other = next >= run.wrap_at ? next - run.wrap_by : next;
                const Others others = as_others(all[other]);
                const bool counts = other != slot && (FEW_TYPES == 1 || others.type != NO_SLOT);  // as above
                if ((separations(scale, at, &others).r2 < range2 & counts) && !is_excluded(w, id, other)) {
                    word = (uint4)(word.yzw, other);
                    if (++found % 4 == 0 && found <= capacity) list[(found - 4) * 8] = word;
                }
            }
            turn = next - end;
        }
    if (found > capacity) {
        report_overflow(w, found);
        return;
    }
    if (found % 4 != 0) {
        for (; found % 4 != 0; found++) word = (uint4)(word.yzw, slot);
        list[(found - 4) * 8] = word;
    }
    w->list_lengths[owner] = found / 4;
}

INLINE void visit_neighbours(const World *w, const Particle *p, bool active, Tally *tally, const int pass)
{
    const uint owner = p->slot * LANES + member() % LANES;
    global const fixed4 *all = positions(w);
    global const uint4 *list = list_of(w, owner);
    uint4 next = read_once(list);  // asked for before its length is known, to save a round trip
    for (uint left = active ? w->list_lengths[owner] : 0; left > 0; left--) {
        const uint4 word = next;
        const Others others[4] = {
            as_others(all[word.x]), as_others(all[word.y]), as_others(all[word.z]), as_others(all[word.w])};
        list += 32;
        if (left > 1) next = read_once(list);
        tally_pairs(w, p, word.x, others, tally, pass);
        tally_pairs(w, p, word.y, others + 1, tally, pass);
        tally_pairs(w, p, word.z, others + 2, tally, pass);
        tally_pairs(w, p, word.w, others + 3, tally, pass);
    }
}

INLINE real across_lanes(const World *w, vreal value) { return team_sum(w, value, LANES); }
