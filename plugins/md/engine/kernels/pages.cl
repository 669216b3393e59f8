// A halo in local memory. One that is too large for it is cut into pages, which are loaded in turn.
// An entry is 16 times a place's index in its page.

#define PAGE_OCTETS (HALO_SIZE / 8)
#define TEAMS (GROUP_SIZE / TEAM)
#define NEAR_WORDS (PAGE_OCTETS / 32 + 1)
#define MOST_NOTED (96 * LANES)  // a batch and a half

// Its first octet is no part of the halo: lists are padded with it.
typedef struct {
    fixed4 places[HALO_SIZE];
    // The rest is for listing.
    uint octets[PAGE_OCTETS + 1];  // rising, and ended by NO_OCTET
    uint near[TEAMS][NEAR_WORDS], most_marked;
    ushort notes[TEAMS][MOST_NOTED];
} Page;

#define FIRST_ENTRY 128u
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define BRICK_REALS LARGER(LARGER(sizeof(Page), sizeof(Marks)) / sizeof(real), LOCAL_REALS)

INLINE local Page *page_of(const World *w) { return (local Page *)w->counting; }
INLINE bool has_page(const Halo *halo, uint page) { return page * (PAGE_OCTETS - 1) < halo->octet_count; }
INLINE uint count_on_page(const Halo *halo, uint page) { return min(halo->octet_count - page * (PAGE_OCTETS - 1), PAGE_OCTETS - 1u); }
INLINE global const uint *octets_on_page(global const Halo *stored, uint page) { return octets_of(stored) + page * (PAGE_OCTETS - 1); }

INLINE uint slot_listed(global const uint *octets, uint entry)
{
    return entry < FIRST_ENTRY ? 0 : 8 * octets[entry / 128 - 1] + entry / 16 % 8;
}

// It may read past the halo's end, for which the buffer has room.
INLINE void ask_for_octets(global const uint *from, uint *octets, const int count)
{
    from += member() / 8;
#pragma unroll
    for (int k = 0; k < count; k++) octets[k] = from[k * (GROUP_SIZE / 8)];
}

INLINE local const fixed4 *place_listed(const World *w, uint entry)
{
    return (local const fixed4 *)((local const char *)page_of(w)->places + entry * (sizeof(fixed4) / 16));
}

// The index of the page's first octet that is not below this one.
INLINE uint index_from(const World *w, uint octet)
{
    uint below = 0;
#pragma unroll
    for (int k = 0; k < 9; k++) {
        const uint left = (PAGE_OCTETS + (1 << k) - 1) >> k;
        if (left > 1 && (page_of(w)->octets + left / 2)[below] < octet) below += left / 2;
    }
    return below + 1;
}

INLINE bool has_floats(const Halo *halo) { return DROPS_BITS && halo->is_compact; }
#define as_real4 GLUE(as_, GLUE(REAL, 4))
#define as_real GLUE(as_, REAL)
#define as_fixed GLUE(as_, FIXED)

INLINE fixed4 kept_of(const Halo *halo, fixed4 at) { return DROPS_BITS ? (fixed4)(at.xyz & halo->kept_bits.xyz, at.w) : at; }
INLINE real3 from_origin(const Halo *halo, fixed4 kept) { return convert_real4(as_offset4(kept - halo->origin)).xyz; }

// A pass for `load_page`, besides those over pairs. Its floats are lengths, with their square in place of the type.
#define PASS_LISTING -3

INLINE fixed4 as_floats(const World *w, real3 place, FIXED last_word, const int pass)
{
    if (pass == PASS_LISTING) place = along_edges(fixed_scale(w), place);
    return as_fixed4((real4)(place, pass == PASS_LISTING ? dot3(place, place) : as_real(last_word)));
}

// Each work-item loads `count` places of a page, a group's size apart. Only those with `left` to go are there.
INLINE void load_places(
    const World *w, const Halo *halo, const uint *octets, uint first, int left, const int count, const bool waits, const int pass)
{
    const uint own = member();
    global const fixed4 *from = (pass == PASS_LISTING ? listed_places(w) : positions(w)) + own % 8;
#if INLINE_PTX  // or else the sum is made again for each place, in three more instructions
    asm("" : "+l"(from));
#endif
    fixed4 places[LOADS_AT_ONCE];
#pragma unroll
    for (int k = 0; k < count; k++) {
        const uint octet = k * GROUP_SIZE < left ? octets[k] : 0;
        places[k] = from[8 * (size_t)octet];
#if CARRIES
        if (CARRIES_VALUE(pass)) places[k].w = as_fixed(carried_values(w)[min(8 * octet + own % 8, w->count - 1)]);
#endif
    }
#pragma unroll
    for (int k = 0; k < count; k++) places[k] = kept_of(halo, places[k]);
    if (has_floats(halo))
#pragma unroll
        for (int k = 0; k < count; k++) places[k] = as_floats(w, from_origin(halo, places[k]), places[k].w, pass);
    if (waits) local_barrier();  // only now, so that the loads overlap the wait for the last page's readers
    local fixed4 *to = page_of(w)->places + 8 + first + own;
#pragma unroll
    for (int k = 0; k < count; k++)
        if (k * GROUP_SIZE < left) to[k * GROUP_SIZE] = places[k];
}

INLINE void prepare_listing(const World *w, global const uint *octets, uint count)
{
    local Page *page = page_of(w);
#pragma unroll 1
    for (uint index = member(); index <= PAGE_OCTETS; index += GROUP_SIZE)
        page->octets[index] = index == 0 ? 0 : index <= count ? octets[index - 1] : NO_OCTET;
#pragma unroll 1
    for (uint word = member() % TEAM; word < NEAR_WORDS; word += TEAM) page->near[member() / TEAM][word] = 0;
    if (member() == 0) page->most_marked = 0;
}

// `octets` are this work-item's first `count` of the page.
INLINE void load_page(
    const World *w, global const Halo *stored, const Halo *halo, uint number, const uint *octets, const int count, const int pass)
{
    const int left = 8 * count_on_page(halo, number) - member();
    load_places(w, halo, octets, 0, left, count, true, pass);
#pragma unroll 1
    for (int first = count * GROUP_SIZE; first < left; first += 2 * GROUP_SIZE) {
        uint more[2];
        ask_for_octets(octets_on_page(stored, number) + first / 8, more, 2);
        load_places(w, halo, more, first, left - first, 2, false, pass);
    }
    if (member() < 8) page_of(w)->places[member()] = as_floats(w, (real3)(16 * FIXED_RANGE, 0, 0), 0, PASS_FORCE);
    if (pass == PASS_LISTING) prepare_listing(w, octets_on_page(stored, number), count_on_page(halo, number));
    local_barrier();
}
