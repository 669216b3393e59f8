// The pairs of a brick, a page at a time.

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
            fixed4 place = *place_listed(w, entry);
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
