// Plain lists for the GPU shape: four slots to a word, whose positions are gathered from global memory.

// Candidates tested between two looks at the end of a run. What is read beyond it is thrown away.
#define BATCH (USE_CELLS && LANES >= 16 ? 2 : 4)

// A bit for each of `count` <= 32 candidates, LANES apart, that is in range. The last has the lowest.
INLINE uint test_candidates(const World *w, const Particles *own, global const fixed4 *from, uint count)
{
    const real range = w->control->list_range, range2 = range * range;
    const Box scale = fixed_scale(w);
    uint hits = 0, tested = 0;
#if INLINE_PTX || defined(__NV_CL_C_VERSION)  // Mesa cannot translate this hint on a do loop
#pragma unroll 1
#endif
    do {
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const Particles other = as_particles(from[k * LANES], false);
            const float beyond = separations(scale, own, &other).r2 - range2;
            hits = 2 * hits + sign_bit(beyond);
        }
        from += BATCH * LANES;
    } while ((tested += BATCH) < count);
    return hits >> (tested - count);
}

// The slots of a particle's first two exclusions, which are all of them in water or a chain, or else its own.
INLINE uint2 first_excluded(const World *w, uint slot, uint id)
{
    const uint count = excluded_count(w, id);
    return (uint2)(count > 0 ? slot_with_id(w, excluded_id(w, id, 0)) : slot, count > 1 ? slot_with_id(w, excluded_id(w, id, 1)) : slot);
}

// A slot's bit, among candidates that end at the slot `last`.
INLINE uint bit_of(uint slot, uint last)
{
    const uint before = last - slot;
    return before < 32 * LANES && before % LANES == 0 ? 1u << before / LANES : 0;
}

// Neighbours are first noted as bits, a word for each run. Writing them out in a loop of its own keeps
// a warp's work-items in step, which halves the instructions and coalesces the stores.
#define MOST_NOTES 32

// A note is the slot of the lowest bit, and the bits. Gives the list's new length in words, which may not
// have fitted. A particle's own slot is what the force pass skips, so it pads words.
INLINE uint write_notes(const World *w, uint slot, uint2 *notes, uint note_count, uint length)
{
    global uint4 *list = list_of(w, slot * LANES + member() % LANES);
    notes[note_count] = (uint2)(slot, 0);
#pragma unroll 1
    for (uint2 note = notes[0]; note.y != 0; length++) {
        uint listed[4];
#pragma unroll
        for (int k = 0; k < 4; k++) {
            const uint bit = 31 - clz(note.y | 1);
            listed[k] = note.x - bit * LANES;
            if (note.y != 0 && (note.y ^= 1u << bit) == 0) note = *++notes;
        }
        if (length < w->capacity / 4) write_once(list + 32 * length, listed);
    }
    return length;
}

// Gives the number of entries up to the last that is no padding.
INLINE uint build_list(const World *w, uint slot)
{
    global const fixed4 *all = listed_places(w);
    const Particles own = as_particles(all[slot], true);
    const Search search = search_near(w, all[slot], w->control->list_range);
    const uint id = tags(w)[slot].w, exclusions = excluded_count(w, id);
    const uint2 excluded = first_excluded(w, slot, id);
    uint2 notes[MOST_NOTES + 1];
    uint note_count = 0, length = 0, entries = 0;
    uint done = member() % LANES;  // lanes take candidates in turn, across runs, so that they find equally many
    for (int dz = search.z.low; dz <= search.z.high; dz++)
        for (int dy = search.y.low; dy <= search.y.high; dy++) {
            const Run run = run_at(w, &search, dy, dz);
            while (done < run.length) {
                const uint2 stretch = stretch_of(&run, done);
                const uint count = min((stretch.y + LANES - 1) / LANES, 32u);
                const uint last = stretch.x + (count - 1) * LANES;
                uint hits = test_candidates(w, &own, all + stretch.x, count);
                if (EXCLUSIONS) hits &= ~(bit_of(excluded.x, last) | bit_of(excluded.y, last));
                for (uint k = 2; k < exclusions && hits != 0; k++) hits &= ~bit_of(slot_with_id(w, excluded_id(w, id, k)), last);
                if (hits != 0) notes[note_count++] = (uint2)(last, hits);
                entries += popcount(hits);
                if (note_count == MOST_NOTES) {
                    length = write_notes(w, slot, notes, note_count, length);
                    note_count = 0;
                    entries = 4 * length;
                }
                done += count * LANES;
            }
            done -= run.length;
        }
    length = write_notes(w, slot, notes, note_count, length);
    if (length > w->capacity / 4) report_overflow(w, 4 * length);
    return min(entries, w->capacity);
}

INLINE uint listed_by(const World *w, uint owner, uint k) { return ((global const uint *)(list_of(w, owner) + 32 * (k / 4)))[k % 4]; }

// Gives this work-item's running sum over its particle's lanes, and leaves those of all in `w->counting`.
INLINE int share_running_sums(const World *w, uint value)
{
    const uint sum = running_sum(w, value, LANES);
    group_barrier();
    w->counting[member()] = sum;
    group_barrier();
    return sum;
}

// A warp takes as long as its longest list, so lanes with short ones take over the ends of their particle's others.
// Gives the length in words that all then have. The whole group must call it.
INLINE uint even_out(const World *w, uint slot, int entries)
{
    if (LANES == 1) return (entries + 3) / 4;
    const int own = member() % LANES;
    local const int *sums = (local const int *)w->counting + member() - own;
    const int entries_before = share_running_sums(w, entries) - entries;
    const int fair = (sums[LANES - 1] + 4 * LANES - 1) / (4 * LANES) * 4, excess = max(entries - fair, 0);
    // The lanes' excesses are taken in order, and earlier lanes have had as many as they had gaps.
    const int taken_before = fair * own - entries_before + share_running_sums(w, excess) - excess;
    for (int word = entries / 4; word < fair / 4; word++) {
        uint listed[4];
#pragma unroll
        for (int k = 0; k < 4; k++) {
            const int at = 4 * word + k, taken = taken_before + at - entries;
            int giver = 0, given_before = 0;
#pragma unroll
            for (int step = LANES / 2; step > 0; step /= 2) {
                const int given = sums[giver + step - 1];
                given_before = given <= taken ? given : given_before;
                giver += given <= taken ? step : 0;
            }
            const bool is_own = at < entries, gives = !is_own & taken < sums[LANES - 1];
            const uint entry = listed_by(w, slot * LANES + (gives ? giver : own), gives ? fair + taken - given_before : at);
            listed[k] = is_own | gives ? entry : slot;
        }
        write_once(list_of(w, slot * LANES + own) + 32 * word, listed);
    }
    return fair / 4;
}

INLINE void list_turn(const World *w, uint first)
{
    const uint slot = first + member() / LANES;
    const uint length = even_out(w, slot, slot < end_slot(w) ? build_list(w, slot) : 0);
    if (slot < end_slot(w)) w->list_lengths[slot * LANES + member() % LANES] = length;
}

INLINE void look_ahead(const World *w, uint first)
{
    const uint wanted = first + member() / LANES, owner = wanted * LANES + member() % LANES;
    *w->ahead = (Ahead){0};
    if (HAS_PAIRS && wanted < end_slot(w)) *w->ahead = (Ahead){read_once(list_of(w, owner)), w->list_lengths[owner]};
}

INLINE void visit_neighbours(const World *w, uint slot, bool active, Tally *tally, const int pass)
{
    global const fixed4 *all = positions(w);
    // Or else the side's offset is added for every neighbour, in three more instructions. That gains 3 to 6%,
    // but a Lennard-Jones mixture loses up to 9%.
#if INLINE_PTX && (FEW_TYPES == 1 || HAS_GROUP_PHASES)
    asm("" : "+l"(all));
#endif
    global const uint4 *list = list_of(w, slot * LANES + member() % LANES);
    uint4 next = w->ahead->word;
    for (uint left = w->ahead->length; left > 0; left--) {
        const uint listed[4] = {next.x, next.y, next.z, next.w};
        Particles others[4];
#pragma unroll
        for (int k = 0; k < 4; k++) others[k] = as_particles(all[listed[k]], true);
        list += 32;
        if (left > 1) next = read_once(list);
#pragma unroll
        for (int k = 0; k < 4; k++) tally_pairs(w, tally, listed[k], others + k, listed[k] != slot, pass);
    }
    look_ahead(w, active ? slot - member() / LANES + PARTICLES_AT_ONCE : w->count);
}

#if WALKS_LISTS
// One work-item goes through the lists of all the particle's lanes. The cursor is a lane and a place in its list.
INLINE bool next_listed(const World *w, uint slot, uint2 *cursor, uint *listed)
{
    for (; (*cursor).x < LANES; *cursor = (uint2)((*cursor).x + 1, 0)) {
        const uint owner = slot * LANES + (*cursor).x, length = 4 * w->list_lengths[owner];
        while ((*cursor).y < length) {
            const uint k = (*cursor).y;
            (*cursor).y = k + 1;
            *listed = listed_by(w, owner, k);
            if (*listed != slot) return true;
        }
    }
    return false;
}
#endif
