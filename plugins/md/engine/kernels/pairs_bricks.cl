// Lists for bricks, with eight entries to a word. A list goes through the pages in order, and the last word for
// each has the bit ENDS_PAGE.
//
// Local memory serves eight work-items at once if their places' indices differ modulo 8. That remainder is a
// place's bank. So entry k of a word is from the bank k ^ member() % 8, as long as that has neighbours left.

#define ENDS_PAGE 1u

// A work-item notes up to so many octets to test, each by its entry in the bank member() % 8. After them come
// the padding octet, and the neighbours that found no room in their banks, of which there are at most twice as many.
#define MOST_NOTED 64
#define NOTES_SIZE (3 * MOST_NOTED + 1)

INLINE uint note_of(uint index) { return 128 * index + 16 * (member() % 8); }

// Gives their number. It begins at the index `*next`, and leaves there where to go on, or 0 if it is through.
INLINE uint note_octets(const World *w, uint last, fixed4 at, uint *next, ushort *notes)
{
    const Search search = search_near(w, at, w->control->list_range);
    uint count = 0, index = *next;
    // In rising order, so that an octet which two runs share is noted once.
    for (int z = 0; z <= search.z.high - search.z.low; z++)
        for (int y = 0; y <= search.y.high - search.y.low && count <= MOST_NOTED; y++) {
            const Run run = run_at(w, &search, rising_offset(&search.y, y), rising_offset(&search.z, z));
            FOR_EACH_PART(part, run) {
                uint2 octets;
                if (!octets_in(&run, part, &octets)) continue;
                // To note an octet too many does no harm, so the run's end need not be searched for.
                const uint first = index_from(w, octets.x), end = min(first + octets.y - octets.x, last);
                index = max(index, first);
                index += (member() - index) % LANES;  // lanes take the page's octets in turn
#pragma unroll 1
                for (; count <= MOST_NOTED && index <= end; index += LANES) notes[count++] = note_of(index);
            }
        }
    *next = count > MOST_NOTED ? notes[MOST_NOTED] / 128 : 0;
    return min(count, (uint)MOST_NOTED);
}

// For each entry of a word, a bit for each note whose particle in that bank is in range.
INLINE void test_octets(
    const World *w, const Halo *halo, fixed4 at, const ushort *notes, int count, ulong *hits, const bool floats)
{
    const real range = w->control->list_range;
    const Box scale = fixed_scale(w);
    const Particles own = as_particles(at, true);
    const real3 place = along_edges(scale, from_origin(halo, at)), twice = -2 * place;
    // The margin is for the dropped bits, and for the digits that are lost in expanding the square.
    const real limit = R(1.0002) * range * range - (floats ? dot3(place, place) : 0);
#pragma unroll 1
    for (int first = 32; first >= 0; first -= 32) {
        uint found[8] = {0};
#pragma unroll 1
        for (int note = min(count, first + 32) - 1; note >= first; note--) {
            const uint entry = notes[note];
#pragma unroll
            for (int k = 0; k < 8; k++) {
                const fixed4 listed = place_listed(w, entry ^ 16 * k);
                const Particles other = as_particles(listed, false);
                const real4 b = as_real4(listed);
                const real size = floats ? b.w + twice.x * b.x + twice.y * b.y + twice.z * b.z : separations(scale, &own, &other).r2;
                found[k] = 2 * found[k] + sign_bit(size - limit);
            }
        }
#pragma unroll
        for (int k = 0; k < 8; k++) hits[k] = hits[k] << 32 | found[k];
    }
}

INLINE void forget_slot(const World *w, uint slot, const ushort *notes, uint count, ulong *hits)
{
    const uint index = index_from(w, slot / 8);
    uint note = 0;
#pragma unroll
    for (uint step = MOST_NOTED / 2; step > 0; step /= 2)
        if (note + step < count && notes[note + step] <= note_of(index)) note += step;
    const ulong bit = (ulong)(page_of(w)->octets[index] == slot / 8 && notes[note] == note_of(index)) << note;
#pragma unroll
    for (int k = 0; k < 8; k++) hits[k] &= k == (slot ^ member()) % 8 ? ~bit : ~0ul;
}

// The particle itself, those that it excludes, and the slots of the last octet that hold no particle.
INLINE void forget_unwanted(const World *w, uint slot, const ushort *notes, uint count, ulong *hits)
{
    const uint id = tags(w)[slot].w, excluded = excluded_count(w, id);
    const uint empty = page_of(w)->octets[notes[count - 1] / 128] == w->count / 8 ? 8 - w->count % 8 : 0;
#pragma unroll 1
    for (uint k = 0; k <= excluded + empty; k++) {
        const uint other = k < excluded ? slot_with_id(w, excluded_id(w, id, k)) : w->count + k - excluded;
        forget_slot(w, k < excluded + empty ? other : slot, notes, count, hits);
    }
}

// Clears the lowest bit and gives its number, which is MOST_NOTED if there was none.
INLINE uint take_lowest(ulong *bits)
{
    const ulong below = (*bits - 1) & ~*bits;
    *bits &= *bits - 1;
    return popcount(below);
}

// Gives the list's new length in words, which may not have fitted.
INLINE uint write_hits(const World *w, global uint4 *list, uint length, ushort *notes, ulong *hits, bool ends_page)
{
    int total = 0;
#pragma unroll
    for (int k = 0; k < 8; k++) total += (int)popcount(hits[k]);
    const int words = max((total + 7) / 8, (int)ends_page);
    uint spare = MOST_NOTED;
    notes[spare] = note_of(0);
#pragma unroll
    for (int k = 0; k < 8; k++)
#pragma unroll 1
        for (int left = (int)popcount(hits[k]); left > words; left--) notes[++spare] = notes[take_lowest(hits + k)] ^ 16 * k;
#pragma unroll 1
    for (int left = words; left > 0; left--, length++) {
        uint word[4] = {ends_page && left == 1 ? ENDS_PAGE : 0};
#pragma unroll
        for (int k = 0; k < 8; k++) {
            const uint own = take_lowest(hits + k), note = own == MOST_NOTED ? spare : own;
            uint entry = notes[note];
            if (note > MOST_NOTED) spare--;
            else entry ^= 16 * k;
            word[k / 2] += entry << 16 * (k % 2);
        }
        if (length < w->capacity / 4) write_once(list + 32 * length, word);
    }
    return length;
}

INLINE void list_brick(const World *w, uint first)
{
    const uint wanted = first + member() / LANES, rank = min(wanted, end_slot(w) - 1), slot = slot_at_rank(w, rank);
    const uint owner = rank * LANES + member() % LANES;
    const fixed4 at = listed_places(w)[slot];
    global Halo *stored = halo_of(w, w->group, first);
    find_halo(w, slot, listed_places(w)[slot_at_rank(w, first)], stored);
    uint length = 0;
    for (uint page = 0;; page++) {
        uint octets[LOADS_AT_ONCE];
        ask_for_octets(octets_on_page(stored, page), octets, LOADS_AT_ONCE);
        const Halo loaded = *stored;
        if (!has_page(&loaded, page)) break;
        load_page(w, stored, &loaded, page, octets, LOADS_AT_ONCE, PASS_LISTING);
        for (uint next = wanted == rank; next != 0;) {
            ushort notes[NOTES_SIZE];
            ulong hits[8] = {0};
            const uint count = note_octets(w, count_on_page(&loaded, page), at, &next, notes);
            const Halo halo = *stored;
            if (has_floats(&halo)) test_octets(w, &halo, kept_of(&halo, at), notes, count, hits, true);
            else test_octets(w, &halo, kept_of(&halo, at), notes, count, hits, false);
            if (count > 0) forget_unwanted(w, slot, notes, count, hits);
            length = write_hits(w, list_of(w, owner), length, notes, hits, next == 0);
        }
    }
    if (length > w->capacity / 4) report_overflow(w, 4 * length);
    if (wanted == rank) w->list_lengths[owner] = length;
}

// The words of a list that are still to come. The first of them has been asked for.
typedef struct {
    global const uint4 *at;
    uint4 next;
    uint left;
} Words;

INLINE void visit_page(
    const World *w, global const uint *octets, Words *words, real3 own, Tally *tally, const int pass, const bool floats)
{
    for (bool is_through = words->left == 0; !is_through;) {
        const uint word[4] = {words->next.x & ~ENDS_PAGE, words->next.y, words->next.z, words->next.w};
        is_through = words->next.x & ENDS_PAGE;
        words->at += 32;
        if (--words->left > 0) words->next = read_once(words->at);
#pragma unroll
        for (int k = 0; k < 8; k++) {
            const uint entry = k % 2 ? word[k / 2] >> 16 : word[k / 2] & 0xffff, slot = slot_listed(octets, entry);
            fixed4 place = place_listed(w, entry);
            tally->carried = as_real(place.w);
            if (CARRIES_VALUE(pass)) place.w = 0;
            if (floats) {
                const real3 apart = own - as_real4(place).xyz;
                // As in `as_particles`, the type of the only kind is used as a zero.
                const real zero = FEW_TYPES == 1 && !CARRIES_VALUE(pass) ? as_real(place.w) : -R(0.0);
                const Separations d = separations_along(tally->scale, apart.x, apart.y, apart.z, zero);
                tally_separated(w, tally, slot, d, place.w, true, pass);
            } else {
                const Particles other = as_particles(place, true);
                tally_pairs(w, tally, slot, &other, entry >= FIRST_ENTRY, pass);
            }
        }
    }
}

INLINE void look_ahead(const World *w, uint first)
{
    *w->ahead = (Ahead){0};
    if (first >= end_slot(w)) return;
    w->ahead->own_octet = octet_order(w)[min(first + member() / LANES, end_slot(w) - 1) / 8];
    ask_for_octets(octets_of(halo_of(w, w->group, first)), w->ahead->octets, LOADS_AT_ONCE);
    w->ahead->octet_count = halo_of(w, w->group, first)->octet_count;
}

INLINE void visit_neighbours(const World *w, uint rank, bool active, Tally *tally, const int pass)
{
    const uint owner = rank * LANES + member() % LANES;
    global const Halo *stored = halo_of(w, w->group, rank);
    Words words = {list_of(w, owner), read_once(list_of(w, owner)), active ? w->list_lengths[owner] : 0};
    Halo halo = *stored;
    halo.octet_count = w->ahead->octet_count;
    load_page(w, stored, &halo, 0, w->ahead->octets, LOADS_AT_ONCE, pass);
    for (uint page = 0;;) {
        const fixed4 own = kept_of(&halo, positions(w)[tally->slot]);  // only now, from the cache, to save registers
        tally->own = (Particles){own.x, own.y, own.z, own.w};
        global const uint *octets = octets_on_page(stored, page);
        if (has_floats(&halo)) visit_page(w, octets, &words, from_origin(&halo, own), tally, pass, true);
        else visit_page(w, octets, &words, 0, tally, pass, false);
        if (!has_page(&halo, ++page)) break;
        halo = *stored;
        load_page(w, stored, &halo, page, 0, 0, pass);  // few loads at once, since the sums take registers now
    }
    look_ahead(w, rank - (rank - first_slot(w)) % PARTICLES_AT_ONCE + PARTICLES_AT_ONCE);
}

#if WALKS_LISTS
// One work-item goes through the lists of all the particle's lanes, with no page loaded. The cursor is a lane
// plus 32 times a page, and a place in that lane's list.
INLINE bool next_listed(const World *w, uint slot, uint2 *cursor, uint *listed)
{
    const uint rank = rank_of_slot(w, slot);
    global const Halo *stored = halo_of(w, rank / w->share, rank);
    for (uint lane = (*cursor).x % 32;; *cursor = (uint2)(++lane, 0)) {
        const uint owner = rank * LANES + lane, length = 8 * w->list_lengths[owner];
        while ((*cursor).y < length) {
            const uint k = (*cursor).y, page = (*cursor).x / 32;
            global const uint *word = (global const uint *)(list_of(w, owner) + 32 * (k / 8));
            const uint entry = word[k % 8 / 2] >> 16 * (k % 2) & 0xffff;
            *cursor += (uint2)(k % 8 == 7 && word[0] & ENDS_PAGE ? 32 : 0, 1);
            if (entry < FIRST_ENTRY) continue;
            *listed = slot_listed(octets_on_page(stored, page), entry);
            return true;
        }
        if (lane == LANES - 1) return false;
    }
}
#endif
