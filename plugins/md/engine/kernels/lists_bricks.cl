// Lists for bricks, with eight entries to a word. A list goes through the pages in order, and the last word for
// each has the bit ENDS_PAGE.
//
// Local memory serves eight work-items at once if their places' indices differ modulo 8. That remainder is a
// place's bank. So entry k of a word is from the bank k ^ member() % 8, as long as that has neighbours left.

#define ENDS_PAGE 1u

// An octet's team tests the same octets of the page, its notes. That is more than any one particle needs, but they
// are searched for once, and two work-items that read the same place take the time of one.

INLINE local uint *near_bits(const World *w) { return page_of(w)->near[member() / TEAM]; }
INLINE local ushort *notes_of(const World *w) { return page_of(w)->notes[member() / TEAM]; }

// Sets a bit for each of the page's octets, up to the index `last`, that the team must test.
INLINE void mark_on_page(const World *w, uint slot, uint last)
{
    for (Rows rows = rows_near_octet(w, slot); next_row(w, &rows);)
        FOR_EACH_PART(part, rows.run) {
            uint2 octets;
            if (!octets_in(&rows.run, part, &octets)) continue;
            // To mark an octet too many does no harm, so the run's end need not be searched for.
            const uint first = index_from(w, octets.x);
            set_bits(near_bits(w), first, min(first + octets.y - octets.x, last));
        }
}

// Notes the marked octets but the first `skipped`, as their entries in bank 0. Gives how many are marked.
INLINE uint note_marked(const World *w, uint skipped)
{
    local const uint *near = near_bits(w);
    local ushort *notes = notes_of(w);
    const uint each = max(32 / TEAM, 1), first = each * (member() % TEAM);  // its own bits of each word
    uint count = 0;
#pragma unroll 1
    for (uint word = 0; word < NEAR_WORDS; word++) {
        const uint bits = near[word];
        if (bits == 0) continue;
        uint note = count + popcount(bits & ~(~0u << first)) - skipped;
#pragma unroll
        for (uint k = 0; k < each; k++) {
            const uint is_marked = first < 32 && bits >> first >> k & 1;
            if (is_marked & note < MOST_NOTED) notes[note] = 128 * (32 * word + first + k);
            note += is_marked;
        }
        count += popcount(bits);
    }
    return count;
}

// The notes that a work-item tests before it writes. Lanes take a team's in turn.
#define BATCH_SIZE 64

typedef struct {
    local const ushort *notes;
    int count;
} Batch;

INLINE uint entry_noted(const Batch *batch, int note) { return batch->notes[LANES * note]; }

// A bit for each note of a batch, in two halves, since a GPU has no quick way to find one among 64.
typedef uint2 Hits;

// Exchanges each k with k ^ `by`.
INLINE void reorder(uint *eight, uint by)
{
#pragma unroll
    for (int apart = 1; apart < 8; apart *= 2)
#pragma unroll
        for (int k = 0; k < 8; k++) {
            const uint lower = eight[k & ~apart], upper = eight[k | apart];
            if (k & apart) continue;
            eight[k] = by & apart ? upper : lower;
            eight[k | apart] = by & apart ? lower : upper;
        }
}

// For each entry of a word, the notes whose particle in that bank is in range.
INLINE void test_batch(const World *w, const Halo *halo, fixed4 at, const Batch *batch, Hits *hits, const bool floats)
{
    const real range = w->control->list_range;
    const Box scale = fixed_scale(w);
    const Particles own = as_particles(at, true);
    const real3 place = along_edges(scale, from_origin(halo, at)), twice = -2 * place;
    // The margin is for the dropped bits, and for the digits that are lost in expanding the square.
    const real limit = R(1.0002) * range * range - (floats ? dot3(place, place) : 0);
    // Work-items that are served together, and have other notes, go through the banks in another order.
    const uint orders = LANES < 2 ? 2 : LANES < 8 ? LANES : 8, order = (LANES == 1 ? member() / 8 : member()) % orders;
    int note = batch->count - 1;
#pragma unroll 1
    for (int first = 32; first >= 0; first -= 32) {
        uint found[8] = {0};
#pragma unroll 1
        for (; note >= first; note--) {
            const uint entry = entry_noted(batch, note);
#pragma unroll
            for (int k = 0; k < 8; k++) {
                const fixed4 listed = place_listed(w, entry + 16 * (k % orders ^ order))[k - k % orders];
                const Particles other = as_particles(listed, false);
                const real4 b = as_real4(listed);
                const real size = floats ? b.w + twice.x * b.x + twice.y * b.y + twice.z * b.z : separations(scale, &own, &other).r2;
                found[k] = 2 * found[k] + sign_bit(size - limit);
            }
        }
        reorder(found, order ^ member());
#pragma unroll
        for (int k = 0; k < 8; k++) hits[k] = (Hits)(found[k], hits[k].x);
    }
}

INLINE uint octet_noted(const World *w, const Batch *batch, int note) { return page_of(w)->octets[entry_noted(batch, note) / 128]; }

INLINE void forget_slot(const World *w, uint slot, const Batch *batch, Hits *hits)
{
    if (slot / 8 < octet_noted(w, batch, 0)) return;
    int note = 0;
#pragma unroll
    for (int step = BATCH_SIZE / 2; step > 0; step /= 2)
        if (note + step < batch->count && octet_noted(w, batch, note + step) <= slot / 8) note += step;
    const ulong bit = (ulong)(octet_noted(w, batch, note) == slot / 8) << note;
    const uint place = (slot ^ member()) % 8;
#pragma unroll
    for (int k = 0; k < 8; k++) hits[k] &= k == place ? ~(Hits)(bit, bit >> 32) : ~(Hits)0;
}

// The particle itself, those that it excludes, and the slots of the last octet that hold no particle.
INLINE void forget_unwanted(const World *w, uint slot, const Batch *batch, Hits *hits)
{
    const uint id = tags(w)[slot].w, excluded = excluded_count(w, id), last = octet_noted(w, batch, batch->count - 1);
    const uint empty = last == w->count / 8 ? 8 - w->count % 8 : 0;
#pragma unroll 1
    for (uint k = 0; k <= excluded + empty; k++) {
        const uint other = k < excluded ? slot_with_id(w, excluded_id(w, id, k)) : w->count + k - excluded;
        const uint unwanted = k < excluded + empty ? other : slot;
        if (unwanted / 8 <= last) forget_slot(w, unwanted, batch, hits);
    }
}

// Clears the highest bit and gives its note's entry in bank 0. If there is none, it gives what lies before the notes.
INLINE uint take_highest(const Batch *batch, Hits *hits)
{
    const bool is_upper = (*hits).y != 0;
    const uint part = is_upper ? (*hits).y : (*hits).x;
#if INLINE_PTX  // OpenCL's clz and shift each take an instruction more
    int note;
    uint bit;
    asm("bfind.u32 %0, %2; shl.b32 %1, 1, %0;" : "=&r"(note), "=r"(bit) : "r"(part));
#else
    const int note = 31 - clz(part);
    const uint bit = 1u << note;
#endif
    if (is_upper) (*hits).y ^= bit;
    else (*hits).x &= ~bit;
    return (is_upper ? batch->notes + 32 * LANES : batch->notes)[LANES * note];
}

INLINE int count_of(Hits hits) { return popcount(hits.x) + popcount(hits.y); }

// A list in the making. Spares are neighbours that found no room in their own banks, and fill the others' gaps.
typedef struct {
    global uint4 *words;
    uint length;  // in words, which may not have fitted
    int spare_count;
    ushort *spares;  // after the padding entry
} List;

// There are most if half of the banks are full, and the last batch has left 8.
#define MOST_SPARES (8 + 2 * BATCH_SIZE)

// Only a page's last word is padded.
INLINE void write_hits(const World *w, List *list, const Batch *batch, Hits *hits, bool ends_page)
{
    int total = list->spare_count;
#pragma unroll
    for (int k = 0; k < 8; k++) total += count_of(hits[k]);
    const int words = max(total - 1, 0) / 8 + ends_page;
    const uint bank = 16 * (member() % 8);
#pragma unroll
    for (int k = 0; k < 8; k++)
#pragma unroll 1
        for (int left = count_of(hits[k]); left > words; left--)
            list->spares[++list->spare_count] = take_highest(batch, hits + k) ^ bank ^ 16 * k;
#pragma unroll 1
    for (int left = words; left > 0; left--, list->length++) {
        uint word[4] = {ends_page && left == 1 ? ENDS_PAGE : 0};
#pragma unroll
        for (int k = 0; k < 8; k++) {
            const bool is_gap = (hits[k].x | hits[k].y) == 0;
            uint entry = take_highest(batch, hits + k) ^ bank ^ 16 * k;
            if (is_gap) entry = list->spares[list->spare_count];
            if (is_gap) list->spare_count = max(list->spare_count - 1, 0);
            word[k / 2] += entry << 16 * (k % 2);
        }
        if (list->length < w->capacity / 4) write_once(list->words + 32 * list->length, word);
    }
}

// For the team's notes, which are the first of the `left` that the page still has for it.
INLINE void list_noted(const World *w, global const Halo *stored, uint slot, int left, List *list)
{
    const int lane = member() % LANES, noted = min(left, MOST_NOTED);
    // The few beyond a whole batch come first, and mostly become its spares.
#pragma unroll 1
    for (int first = LANES * BATCH_SIZE; first >= 0; first -= LANES * BATCH_SIZE) {
        const Batch batch = {notes_of(w) + first + lane, min((noted - first - lane + LANES - 1) / LANES, BATCH_SIZE)};
        if (first > 0 && batch.count <= 0) continue;
        const Halo halo = *stored;
        const fixed4 at = kept_of(&halo, listed_places(w)[slot]);
        Hits hits[8] = {0};
        if (has_floats(&halo)) test_batch(w, &halo, at, &batch, hits, true);
        else test_batch(w, &halo, at, &batch, hits, false);
        if (batch.count > 0) forget_unwanted(w, slot, &batch, hits);
        write_hits(w, list, &batch, hits, first == 0 && noted == left);
    }
}

INLINE void list_turn(const World *w, uint first)
{
    const uint wanted = first + member() / LANES, rank = min(wanted, end_slot(w) - 1), slot = slot_at_rank(w, rank);
    const uint owner = rank * LANES + member() % LANES;
    global Halo *stored = halo_of(w, w->group, first);
    find_halo(w, slot, listed_places(w)[slot_at_rank(w, first)], stored);
    ushort spares[1 + MOST_SPARES];
    spares[0] = 0;
    List list = {list_of(w, owner), 0, 0, spares};
    for (uint page = 0;; page++) {
        uint octets[LOADS_AT_ONCE];
        ask_for_octets(octets_on_page(stored, page), octets, LOADS_AT_ONCE);
        const Halo halo = *stored;
        if (!has_page(&halo, page)) break;
        load_page(w, stored, &halo, page, octets, LOADS_AT_ONCE, PASS_LISTING);
        mark_on_page(w, slot, count_on_page(&halo, page));
        for (uint done = 0, most = 1; done < most; done += MOST_NOTED) {
            local_barrier();
            const uint marked = note_marked(w, done);
            if (done == 0 && marked > MOST_NOTED) atomic_max(&page_of(w)->most_marked, marked);
            local_barrier();
            most = page_of(w)->most_marked;
            if (wanted == rank && (done == 0 || done < marked)) list_noted(w, stored, slot, marked - done, &list);
        }
    }
    if (list.length > w->capacity / 4) report_overflow(w, 4 * list.length);
    if (wanted == rank) w->list_lengths[owner] = list.length;
}
