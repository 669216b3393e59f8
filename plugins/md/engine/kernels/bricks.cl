// Bricks: the particles that a group takes at once lie close together, so that all their neighbours, the halo,
// can be held in local memory.
//
// Everything is counted in octets, which are eight consecutive slots. Ranks are the octets in another order: by
// columns of a few rows of cells, and along x within each. A brick is any PARTICLES_AT_ONCE consecutive ranks, so
// all have the same work however the density varies.

#define NO_OCTET 0xffffffffu

// Before a brick's pages are loaded, the same memory has a bit for each octet from some first one on.
typedef struct {
    uint counting[COUNTING_SIZE], found, first_beyond, is_compact, bits[2 * HALO_SIZE];
    int low[3], high[3];  // the brick's bounds, from one of its particles
} Marks;

INLINE void local_barrier(void) { barrier(CLK_LOCAL_MEM_FENCE); }

// The sort's links are free until the next rebuild, and hold the order and its inverse.
INLINE global uint *octet_order(const World *w) { return (global uint *)w->links; }
INLINE uint slot_at_rank(const World *w, uint rank) { return 8 * octet_order(w)[rank / 8] + rank % 8; }
INLINE uint own_slot(const World *w, uint rank) { return 8 * w->ahead->own_octet + rank % 8; }  // of this turn
INLINE uint rank_of_slot(const World *w, uint slot) { return 8 * octet_order(w)[w->count + slot / 8] + slot % 8; }

// An octet counts to the cell of its first slot. The last one, if it is not full, counts to none and stays last.
INLINE uint octets_before(const World *w, uint cell) { return min((w->cell_starts[cell] + 7) / 8, w->count / 8); }

// The edge of a cubic brick. It goes by the density around a few particles, since much of the box may be empty.
INLINE float brick_edge(const World *w)
{
    local const Control *c = w->control;
    const int cells = c->cells[0], reach = (int)(2 * cells * (float)(c->list_range / c->list_box[0])) + 1;
    uint others = 0, covered = 0;
#pragma unroll
    for (int k = 0; k < 8; k++) {
        const int cell = cell_of(c, listed_places(w)[mul_hi(w->count, 0x9e3779b9u * (k + 1))]), x = cell % cells;
        const int low = cell - min(x, reach), high = cell + min(cells - x, reach + 1);
        others += w->cell_starts[high] - w->cell_starts[low] - 1;
        covered += high - low;
    }
    const float in_cell = fmax((float)others / covered, (float)w->count / cell_total(c));
    const float volume = PARTICLES_AT_ONCE * (float)volume_of(load_box(c->list_box)) / (in_cell * cell_total(c));
    return DIMENSIONS == 3 ? cbrt(volume) : sqrt(volume);
}

// A row's column along one axis: its first row, the first of the next, its number, and how many there are.
typedef struct {
    uint first, end, number, count;
} Column;

INLINE Column column_around(uint row, uint rows, float wanted_columns)
{
    const ulong count = (uint)clamp(wanted_columns + 0.5f, 1.0f, (float)rows), number = row * count / rows;
    return (Column){(number * rows + count - 1) / count, ((number + 1) * rows + count - 1) / count, number, count};
}

// Gives each octet its ranks. The cells' starts tell how many come before it, so nothing has to be sorted.
INLINE void lay_phase(const World *w)
{
    local const Control *c = w->control;
    const uint along = c->cells[0], across = c->cells[1];
    const float edge = brick_edge(w);
    for (uint slot = first_slot(w) + 8 * member(); slot < end_slot(w); slot += 8 * GROUP_SIZE) {
        const uint octet = slot / 8, cell = cell_of(c, listed_places(w)[slot]), own_row = cell / along;
        const Column y = column_around(own_row % across, across, (float)c->list_box[1] / edge);
        const Column z = column_around(own_row / across, c->cells[2], (float)c->list_box[2] / edge);
        uint before_column = 0, column_size = 0, in_column = octet - octets_before(w, cell);
        for (uint layer = z.first * across; layer < z.end * across; layer += across) {
            const uint start = octets_before(w, (layer + y.first) * along);
            before_column += start - octets_before(w, layer * along);
            column_size += octets_before(w, (layer + y.end) * along) - start;
            for (uint row = layer + y.first; row < layer + y.end; row++)
                in_column += octets_before(w, row * along + cell % along + (row < own_row)) - octets_before(w, row * along);
        }
        // The order winds to and fro, so that a brick which goes on into the next column stays in one lump.
        const uint slab = octets_before(w, z.first * across * along), next_slab = octets_before(w, z.end * across * along);
        const uint turns = z.number * y.count + (z.number % 2 ? y.count - 1 - y.number : y.number);
        uint rank = z.number % 2 ? next_slab - before_column - column_size : slab + before_column;
        rank += turns % 2 ? column_size - 1 - in_column : in_column;
        if (octet == w->count / 8) rank = octet;
        octet_order(w)[rank] = octet;
        if (WALKS_LISTS) octet_order(w)[w->count + octet] = rank;
    }
}

// Its octets follow it, in rising order. Together they have the room of a warp's lists.
typedef struct {
    fixed4 origin, kept_bits;
    uint octet_count, is_compact;
} Halo;

INLINE global uint *octets_of(global const Halo *halo) { return (global uint *)(halo + 1); }
INLINE uint room_for_octets(const World *w) { return 32 * w->capacity - sizeof(Halo) / 4; }

INLINE global Halo *halo_of(const World *w, uint group, uint rank)
{
    const uint turns = (w->share + PARTICLES_AT_ONCE - 1) / PARTICLES_AT_ONCE;
    const uint brick = group * turns + (rank - group * w->share) / PARTICLES_AT_ONCE;
    return (global Halo *)list_of(w, 32 * (w->count / (32 / LANES) + 1 + brick));
}

// The first and last octet of a run's part 1, or of part 0, which has wrapped round to the start of the row.
INLINE bool octets_in(const Run *run, int part, uint2 *octets)
{
    const uint end = run->first + run->length;
    const uint low = part == 0 ? run->wrap_at - run->wrap_by : run->first;
    const uint high = part == 0 ? end - run->wrap_by : min(end, run->wrap_at);
    *octets = (uint2)(low / 8, (high - 1) / 8);
    return low < high;
}

#define FOR_EACH_PART(part, run) _Pragma("unroll 1") for (int part = (run).wrap_at == NO_SLOT; part < 2; part++)

// The work-items of an octet are a team, and share out the rows of one search around all of it. If it goes on into
// another row, half of them take each part. If it is long, as in a vapour, each particle has its own search.
#define TEAM (8 * LANES < GROUP_SIZE ? 8 * LANES : GROUP_SIZE)

typedef struct {
    Search search;
    int dy, dz, sharing;
    Run run;
} Rows;

INLINE Rows rows_near_octet(const World *w, uint slot)
{
    local const Control *c = w->control;
    global const fixed4 *octet = listed_places(w) + slot / 8 * 8;
    const uint first_row = row_of_cells(c, octet[0]), last_row = row_of_cells(c, octet[7]);
    const bool takes_last = member() % TEAM >= TEAM / 2;
    const fixed4 one = octet[7 * takes_last];
    offset4 low = 0, high = 0;
    FIXED length = 0;
    bool is_tight = slot / 8 < w->count / 8;
#pragma unroll
    for (uint k = 0; k < 8; k++) {
        const uint row = row_of_cells(c, octet[k]);
        const offset4 apart = row == (takes_last ? last_row : first_row) ? as_offset4(octet[k] - one) : 0;
        low = min(low, apart);
        high = max(high, apart);
        length = max(length, abs(as_offset4(octet[k] - octet[0]).x));
        is_tight &= row == first_row | row == last_row;
    }
    is_tight &= c->list_box[0] * (R(1.0) / FIXED_RANGE) * length < R(1.4) * c->list_range;
    const offset4 radius = (high >> 1) - (low >> 1) + 1;
    const float3 extent = 1.0001f * convert_float3(lengths_of(load_box(c->list_box)) * to_fractions(as_fixed4(radius)));
    Rows rows = {search_around(w, is_tight ? one + as_fixed4(low + radius) : octet[slot % 8], is_tight ? extent : 0, c->list_range)};
    rows.sharing = !is_tight ? LANES : first_row == last_row ? TEAM : TEAM / 2;
    rows.dy = rows.search.y.low + (member() & (rows.sharing - 1));
    rows.dz = rows.search.z.low;
    return rows;
}

INLINE bool next_row(const World *w, Rows *rows)
{
    const Search *search = &rows->search;
#pragma unroll 1
    for (; rows->dy > search->y.high; rows->dz++) rows->dy -= search->y.high - search->y.low + 1;
    if (rows->dz > search->z.high) return false;
    rows->run = run_at(w, search, rows->dy, rows->dz);
    rows->dy += rows->sharing;
    return true;
}

INLINE void set_bits(local uint *words, uint low, uint high)
{
#pragma unroll 1
    for (; low <= high; low = (low | 31) + 1)
        atomic_or(words + low / 32, ~0u << low % 32 & ~0u >> (31 - min(high - low / 32 * 32, 31u)));
}

INLINE void mark_near(const World *w, uint slot, local Marks *marks, uint first, uint end)
{
    for (Rows rows = rows_near_octet(w, slot); next_row(w, &rows);)
        FOR_EACH_PART(part, rows.run) {
            uint2 octets;
            if (!octets_in(&rows.run, part, &octets) || octets.y < first) continue;
            if (octets.y >= end) atomic_min(&marks->first_beyond, max(octets.x, end));
            set_bits(marks->bits, max(octets.x, first) - first, min(octets.y, end - 1) - first);
        }
}

INLINE void widen_bounds(local Marks *marks, fixed4 from_one)
{
    const int4 apart = as_int4(top_bits(from_one));
    const int along[3] = {apart.x, apart.y, apart.z};
#pragma unroll
    for (int k = 0; k < DIMENSIONS; k++) {
        if (along[k] < 0) atomic_min(marks->low + k, along[k]);
        else atomic_max(marks->high + k, along[k]);
    }
}

INLINE fixed4 middle_of_bounds(local const Marks *marks)
{
    const int3 middle = (vload3(0, marks->low) >> 1) + (vload3(0, marks->high) >> 1);
    return as_fixed4((offset4)(middle.x, middle.y, middle.z, 0)) << (8 * sizeof(FIXED) - 32);
}

// The pairs of a compact brick take their coordinates as floats, counted from its origin, which saves a fifth of
// their instructions. All bricks drop the same low bits, so that those floats are exact, and both particles of
// a pair find the same distance. A minimiser needs all the digits.
#define DROPS_BITS (!DOUBLE_PRECISION && !CAN_REST)

// The lists' range, in fractions of the edges.
INLINE float3 range_along_edges(const World *w)
{
    const Box box = load_box(w->control->list_box);
    const float2 leaning = convert_float2(leaning_of(box));
    const float3 range = (float)w->control->list_range * (float3)(sqrt(1 + leaning * leaning), DIMENSIONS == 3);
    return range / (float3)(box.x, box.y, DIMENSIONS == 3 ? box.z : 1);
}

// The 24 bits of a float reach five ranges, or half the box.
INLINE fixed4 kept_bits(const World *w)
{
    const uint3 reach = convert_uint3(fmin(5 * range_along_edges(w), 0.499f) * 0x1p32f);
    const uint3 kept = (uint3)UINT_MAX << (8 - min(clz(reach), (uint3)8));
    return DROPS_BITS ? (fixed4)(kept.x, kept.y, kept.z, ~0) : (fixed4)~0;
}

// Its neighbours must be within that reach too, and they move by under half a range until the next rebuild.
INLINE bool is_near_origin(const World *w, fixed4 from_origin)
{
    const float3 room = convert_float4(~kept_bits(w) + 1).xyz * (0.998f / 256) - 1.5f * range_along_edges(w);
    const real3 fractions = to_fractions(from_origin), apart = along_edges(load_box(w->control->list_box), fractions);
    const real farthest = 7 * w->control->list_range;  // for the digits of the test that fills the lists
    return all(fabs(convert_float3(fractions)) < room) && dot3(apart, apart) < farthest * farthest;
}

// Stores the octets that hold any of the brick's neighbours. If they do not fit, the halo is empty.
// `one` is the place of any of its particles.
INLINE void find_halo(const World *w, uint slot, fixed4 one, global Halo *halo)
{
    local Marks *marks = (local Marks *)w->counting;
    const uint room = room_for_octets(w);
    uint found = 0;
    for (uint first = 0; first != NO_OCTET;) {
        const uint words = min((w->count / 8 - first) / 32 + 1, 2u * HALO_SIZE);
        local_barrier();
        for (uint k = member(); k < words; k += GROUP_SIZE) marks->bits[k] = 0;
        if (member() == 0) {
            marks->first_beyond = NO_OCTET;
            marks->is_compact = 1;
            for (int k = 0; k < 3; k++) marks->low[k] = marks->high[k] = 0;
        }
        local_barrier();
        mark_near(w, slot, marks, first, first + 32 * words);
        const fixed4 at = listed_places(w)[slot];
        // The last particle of an octet is the one that may lie in the next row.
        if (DROPS_BITS && member() % (8 * LANES) == 7 * LANES) widen_bounds(marks, at - one);
        local_barrier();
        const fixed4 origin = one + middle_of_bounds(marks);
        if (DROPS_BITS && !is_near_origin(w, at - origin)) atomic_and(&marks->is_compact, 0);
        const uint each = (words + GROUP_SIZE - 1) / GROUP_SIZE | 1, low = member() * each, high = min(low + each, words);
        uint own = 0;
        for (uint k = low; k < high; k++) own += popcount(marks->bits[k]);
        found += group_offset(w, own);
        for (uint k = low; own > 0 && k < high; k++)
#pragma unroll 1
            for (uint bits = marks->bits[k]; bits != 0;) {  // a stretch at a time, since few work-items have them all
                const uint lowest = bits & -bits, count = popcount(bits & ~(bits + lowest));
                const uint octet = first + 32 * k + 31 - clz(lowest);
                global uint *to = octets_of(halo) + found;
                if ((found += count) <= room)
#pragma unroll 4
                    for (uint n = 0; n < count; n++) to[n] = octet + n;
                bits &= bits + lowest;
            }
        if (member() == GROUP_SIZE - 1) {
            *halo = (Halo){origin & kept_bits(w), kept_bits(w), found <= room ? found : 0, marks->is_compact};
            marks->found = found;
        }
        group_barrier();
        found = marks->found;
        first = marks->first_beyond;
    }
    if (found > room && member() == 0) report_overflow(w, (found + sizeof(Halo) / 4) / 32 + 1);
}
