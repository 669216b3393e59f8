// The CPU shape's lists. It has one work-item to a group, and four consecutive slots form a cluster with one list.
// An entry is a slot, above four bits for the members that see it. A list is padded to whole vectors with entries
// that no member sees.
//
// With HALF_LISTS, a pair within one group is computed only by the earlier cluster, which leaves the later one its
// share. A group takes its clusters in order, so all shares are there in time, and are added in a fixed order.
// A list then has the group's later slots, other groups' slots, and only for pieces' own loops the earlier ones.
// A replica has whole lists, since its bits must not depend on how its slots are divided among groups.
#define HALF_LISTS (MAY_HALVE_LISTS && !PORTION)
#define LIST_PARTS (HALF_LISTS ? 2 + HAS_OWN_LOOPS : 1)

// The positions of some entries, each a row of a vector.
#define AT_ENTRY(type, array, entry) ((global type *)((global char *)(array) + (ulong)((entry) & ~15u) * (sizeof(type) / 16)))
#define PLACE(from, k) *AT_ENTRY(const fixed4, all, (from)[k])
#if VECTOR_WIDTH == 8
#define PLACES(from, step) (vfixed)(PLACE(from, 0), PLACE(from, step))
#else
#define PLACES(from, step) (vfixed)(PLACE(from, 0), PLACE(from, step), PLACE(from, 2 * step), PLACE(from, 3 * step))
#endif

#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define PAD(slot) (16 * (slot))

// A group's lists lie end to end, so that they are read as one stream. They share the room of all its clusters.
typedef struct {
    ulong start;
    uint ends[4];  // of its parts, from its start
} List;

#define LIST_SLACK 20  // what whole vectors write and read past a list's end

INLINE global List *list_of(const World *w, uint slot) { return (global List *)w->list_lengths + slot / 4; }
INLINE ulong room_before(const World *w, uint slot) { return (ulong)((slot + 3) / 4) * w->capacity; }
INLINE bool fits(const World *w, ulong end) { return end + LIST_SLACK <= room_before(w, end_slot(w)); }

// `size` slots from `first` on, in arithmetic that wraps, so that it can be all but some. And the rows they may be in.
typedef struct {
    uint first, size, first_row, more_rows;
} Section;

INLINE uint row_of(const World *w, uint slot)
{
    const uint4 top = top_bits(listed_places(w)[slot]);
    return mul_hi(top.z, w->control->cells[2]) * w->control->cells[1] + mul_hi(top.y, w->control->cells[1]);
}

INLINE Section slots_between(const World *w, uint first, uint end)
{
    const uint from = row_of(w, first - (first > 0)), to = row_of(w, end - (end > first));
    const Section section = {first, end - first, from, first > end && from == to ? UINT_MAX : to - from};
    return section;
}

// What earlier clusters have left for each slot, in fours of numbers. It is zero between force phases.
#define FIRST_STRESS_SHARE (6 + WITH_LAPLACIAN)
#define FIRST_RECORD_SHARE (FIRST_STRESS_SHARE + 6 * WITH_STRESS)
#define SHARE_QUADS ((FIRST_RECORD_SHARE + PAIR_RECORD_COUNT + 3) / 4)
INLINE global real4 *shares(const World *w, int quad) { return w->forces + (ulong)(1 + quad) * w->stride; }

INLINE Search search_near_cluster(const World *w, uint slot, uint members)
{
    global const fixed4 *own = listed_places(w) + slot;
    offset4 low = 0, high = 0;
    for (uint k = 1; k < members; k++) {
        low = min(low, as_offset4(own[k] - own[0]));
        high = max(high, as_offset4(own[k] - own[0]));
    }
    const real3 extent = convert_real4((high >> 1) - (low >> 1) + 2).xyz * lengths_of(fixed_scale(w));
    const fixed4 centre = own[0] + as_fixed4((low >> 1) + (high >> 1));
    return search_around(w, centre, convert_float3(extent), w->control->list_range);
}

// Sets the candidates' bits, a vector of them against each member in turn. Those outside the section get none.
INLINE void test_candidates(const World *w, uint slot, Section section, uint *candidates, uint count)
{
    global const fixed4 *all = listed_places(w);
    const Box scale = fixed_scale(w);
    const real range2 = w->control->list_range * w->control->list_range;
    Particles members[4];
#pragma unroll
    for (uint own = 0; own < 4; own++) {
        const fixed4 at = listed_places(w)[min(slot + own, w->count - 1)];
        members[own] = (Particles){at.x, at.y, at.z};
    }
    vstore16((uint16)PAD(slot), 0, candidates + count);
    vstore16((uint16)PAD(slot), 1, candidates + count);
    // Loaded a turn ahead, or else compilers merge the loads with the transposition into something far slower.
    vfixed a = PLACES(candidates, 4), b = PLACES(candidates + 1, 4), c = PLACES(candidates + 2, 4), d = PLACES(candidates + 3, 4);
    for (uint *entries = candidates; entries < candidates + count; entries += VECTOR_WIDTH) {
        const vfixed ab = WEAVE(a, b), cd = WEAVE(c, d), ab_upper = WEAVE_UPPER(a, b), cd_upper = WEAVE_UPPER(c, d);
        const Particles others = {JOIN(ab, cd), JOIN_UPPER(ab, cd), JOIN(ab_upper, cd_upper)};
        const uint *next = entries + VECTOR_WIDTH;
        a = PLACES(next, 4), b = PLACES(next + 1, 4), c = PLACES(next + 2, 4), d = PLACES(next + 3, 4);
        vmask bits = 0;
#pragma unroll
        for (uint own = 0; own < 4; own++) bits |= (separations(scale, members + own, &others).r2 < range2) & 1 << own;
        const vindex plain = WIDE(vload)(0, entries), seen = convert_vindex(bits) & 15;  // Oclgrind's "true" is 255
        WIDE(vstore)(plain / 16 - section.first < section.size ? plain | seen : plain, 0, entries);
    }
}

#if EXCLUSIONS
// The lowest id that each member excludes, and in the upper half how far above it the highest lies.
INLINE uint8 excluded_ranges(const World *w, uint slot, uint members)
{
    uint ranges[8] = {UINT_MAX, UINT_MAX, UINT_MAX, UINT_MAX};
    for (uint own = 0; own < members; own++) {
        const uint id = tags(w)[slot + own].w, count = excluded_count(w, id);
        uint high = 0;
        for (uint k = 0; k < count; k++) {
            ranges[own] = min(ranges[own], excluded_id(w, id, k));
            high = max(high, excluded_id(w, id, k));
        }
        ranges[4 + own] = count > 0 ? high - ranges[own] : 0;
    }
    return vload8(0, ranges);
}

INLINE uint without_excluded(const World *w, uint slot, uint members, uint entry)
{
    for (uint own = 0; own < members; own++) entry &= ~(is_excluded(w, tags(w)[slot + own].w, entry / 16) << own);
    return entry;
}
#else
#define without_excluded(w, slot, members, entry) (entry)
#endif

// Appends the candidates that some member sees. Gives the list's new end, which may not have fitted.
INLINE ulong keep_seen(const World *w, uint slot, Section section, uint *candidates, uint count, ulong at)
{
    test_candidates(w, slot, section, candidates, count);
    ulong kept = 0;
    for (uint *eight = candidates; eight < candidates + count; eight += 8)
#pragma unroll
        for (int k = 0; k < 8; k++) {
            const uint entry = eight[k];
            candidates[kept] = entry;
            kept += (entry & 15) != 0;
        }
#if EXCLUSIONS
    const uint members = min(w->count - slot, 4u);
    const uint8 ranges = excluded_ranges(w, slot, members);
    for (uint k = 0; k < kept; k++)  // a molecule's ids are close, so few need a closer look
        if (any((uint)tags(w)[candidates[k] / 16].w - ranges.lo <= ranges.hi))
            candidates[k] = without_excluded(w, slot, members, candidates[k]);
#endif
    if (fits(w, at + kept))
        for (uint k = 0; k < kept; k += 16) vstore16(vload16(0, candidates + k), 0, w->neighbours + at + k);
    return at + kept;
}

#define MOST_ROWS (ON_CPU ? 64 : 8)  // a GPU has little room for a work-item's arrays
#define MOST_CANDIDATES (16 * MOST_ROWS)

// Rows of cells: where each begins, its first cell in reach, and the end of those, which may lie round the box.
typedef struct {
    int origin[MOST_ROWS], first[MOST_ROWS], end[MOST_ROWS];
} Rows;

// What `run_at` does, for eight rows of a layer.
INLINE void find_rows(const Search *search, Section section, int first_dy, int dz, Rows *rows, uint at)
{
    const int cells = search->x_cells;
    const int8 dy = (int8)(0, 1, 2, 3, 4, 5, 6, 7) + first_dy;
    const float8 above = convert_float8(dy) - search->y.inside;
    const float8 apart = LARGER(above, -1 - above) * search->y.size - search->y.extent, gap_y = LARGER(apart, 0);
    const float gap_z = DIMENSIONS == 3 ? gap_to(&search->z, dz) : 0;
    const float8 room = search->range2 - gap_y * gap_y - gap_z * gap_z;
    const float8 wide = (native_sqrt(LARGER(room, 0)) + search->x_slack) * search->x_per_length + 0.01f;
    const float8 span = wide < cells ? wide : cells;
    const int8 shift = convert_int8(span) + 1;  // keeps both ends positive, where truncation is the floor
    const int8 low = search->x_own + convert_int8(search->x_inside - span + convert_float8(shift)) - shift;
    const int8 covered = search->x_own + convert_int8(search->x_inside + span) + 1 - low;
    const int8 first = covered >= cells ? 0 : low < 0 ? low + cells : low;

    const int8 y = search->y.own + dy, ny = search->y.cells;
    const int8 row = wrap_cell(search->z.own + dz, search->z.cells) * search->y.cells + (y < 0 ? y + ny : y >= ny ? y - ny : y);
    const int8 is_wanted = room >= 0 & dy <= search->y.high & as_uint8(row) - section.first_row <= section.more_rows;
    vstore8(row * cells, 0, rows->origin + at);
    vstore8(first, 0, rows->first + at);
    vstore8(is_wanted ? first + (covered >= cells ? cells : covered) : 0, 0, rows->end + at);
}

// The rows in reach are first only collected, and then their slots. So each job is a long loop with no branches.
INLINE ulong list_section(const World *w, uint slot, const Search *search, Section section, ulong at)
{
    const uint16 steps = 16 * (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const int cells = search->x_cells;
    for (int dz = search->z.low, dy = search->y.low; dz <= search->z.high;) {
        Rows rows;
        uint wanted[MOST_ROWS], found = 0, wanted_count = !USE_CELLS;
        while (USE_CELLS && dz <= search->z.high && found < MOST_ROWS) {
            const uint layer = wrap_cell(search->z.own + dz, search->z.cells) * search->y.cells;
            if (layer - section.first_row <= section.more_rows || section.first_row - layer < search->y.cells) {
                find_rows(search, section, dy, dz, &rows, found);
#pragma unroll
                for (int k = 0; k < 8; k++, found++) {
                    wanted[wanted_count] = found;
                    wanted_count += rows.end[found] != 0;
                }
            }
            if ((dy += 8) > search->y.high) dy = search->y.low, dz++;
        }
        dz += !USE_CELLS;
        for (uint k = 0, done = 0; k < wanted_count;) {
            uint candidates[MOST_CANDIDATES + 64], count = 0;
            do {
                uint row_first = 0, row_end = w->count, first = 0, end = w->count;
                if (USE_CELLS) {
                    global const uint *starts = w->cell_starts + rows.origin[wanted[k]];
                    const int end_cell = rows.end[wanted[k]], wrapped = max(end_cell - cells, 0);
                    row_first = starts[0], row_end = starts[cells];
                    first = starts[rows.first[wanted[k]]], end = starts[end_cell - wrapped] + starts[wrapped] - row_first;
                }
#pragma unroll
                for (int part = 0; part < 2; part++) {
                    const uint16 next = 16 * (first + done) + (steps + 256 * part);
                    vstore16(next >= 16 * row_end ? next - 16 * (row_end - row_first) : next, part, candidates + count);
                }
                const uint left = end - first - done;
                if (__builtin_expect(left > 32, 0)) count += 32, done += 32;
                else count += left, done = 0, k++;
            } while (k < wanted_count && count < MOST_CANDIDATES);
            at = keep_seen(w, slot, section, candidates, count, at);
        }
    }
    return at;
}

INLINE void build_list(const World *w, uint slot)
{
    const uint members = min(w->count - slot, 4u), first = first_slot(w), end = end_slot(w);
    global List *list = list_of(w, slot);
    ulong at = list->start = slot == first ? room_before(w, first) : list[-1].start + list[-1].ends[LIST_PARTS - 1];
    const Search search = search_near_cluster(w, slot, members);
#pragma nounroll
    for (int part = 0; part < LIST_PARTS; part++) {
        const bool halves_own = LIST_PARTS == 2;
        for (uint own = halves_own; part == (LIST_PARTS == 3) && own < members; own++, at++) {
            const uint seeing = halves_own ? (1 << own) - 1 : 15 - (1 << own);
            if (fits(w, at)) w->neighbours[at] = without_excluded(w, slot, members, 16 * (slot + own) + seeing);
        }
        const uint from = part == 0 ? slot + members : part == 1 ? end : first;
        const uint to = !HALF_LISTS || part == 2 ? slot : part == 0 ? end : first;
        if (from != to && from - to != w->count) at = list_section(w, slot, &search, slots_between(w, from, to), at);
        // Not the cluster's own slot, whose shares would then be written just before they are taken.
        if (fits(w, at)) vstore16((uint16)PAD(slot - (slot > first)), 0, w->neighbours + at);
        at = (at + ACROSS - 1) / ACROSS * ACROSS;
        list->ends[part] = at - list->start;
    }
    if (slot + 4 >= end && !fits(w, at)) report_overflow(w, (at + LIST_SLACK - room_before(w, first)) / ((end - first + 3) / 4) + 1);
    for (int quad = 0; HALF_LISTS && quad < SHARE_QUADS; quad++) vstore16(0, 0, (global real *)(shares(w, quad) + slot));
}

#if WALKS_LISTS
INLINE bool next_listed(const World *w, uint slot, uint2 *cursor, uint *listed)
{
    for (const uint length = list_of(w, slot)->ends[LIST_PARTS - 1]; (*cursor).x < length;) {
        const uint entry = w->neighbours[list_of(w, slot)->start + (*cursor).x];
        (*cursor).x += 1;
        *listed = entry / 16;
        if (entry >> slot % 4 & 1) return true;
    }
    return false;
}
#endif
