// Sorting particles by cell, and finding the slots near a point.
// Cells form rows along x, so the particles near a point are a few runs of consecutive slots.

#define NO_SLOT 0xffffffffu

INLINE uint4 top_bits(fixed4 at) { return convert_uint4(at >> (8 * sizeof(FIXED) - 32)); }
INLINE uint cell_total(local const Control *c) { return c->cells[0] * c->cells[1] * c->cells[2]; }
INLINE uint cells_per_group(const World *w) { return cell_total(w->control) / w->groups + 1; }

INLINE uint row_of_cells(local const Control *c, fixed4 at)
{
    return mul_hi(top_bits(at).z, c->cells[2]) * c->cells[1] + mul_hi(top_bits(at).y, c->cells[1]);
}

INLINE uint cell_of(local const Control *c, fixed4 at) { return row_of_cells(c, at) * c->cells[0] + mul_hi(top_bits(at).x, c->cells[0]); }

// For the leader. Rows are a fraction of the list's range wide, with about one particle in each cell.
INLINE void choose_cells(const World *w)
{
    local Control *c = w->control;
    const float width = (float)c->list_range / c->rows_per_range, most_rows = 0.5f * w->cell_capacity;
    const float along_x = (float)(c->box[0] / c->list_range);
    float y = clamp((float)c->box[1] / width, 1.0f, most_rows);
    float z = DIMENSIONS == 3 ? clamp((float)c->box[2] / width, 1.0f, most_rows) : 1.0f;
    const float thinning = fmin(1.0f, sqrt(most_rows / (y * z)));
    y = floor(fmax(1.0f, y * thinning));
    z = floor(fmax(1.0f, z * thinning));
    const uint rows = (uint)y * (uint)z;
    const float x = clamp((float)(w->count / rows), along_x, (BRICKS ? 16 : 8) * along_x);
    c->cells[0] = (uint)clamp(x, 1.0f, (float)max((w->cell_capacity - 64) / rows, 1u));
    c->cells[1] = (uint)y;
    c->cells[2] = (uint)z;
}

// Intel's CPU runtime puts a slow fence before atomic_xchg.
INLINE uint exchange(global uint *head, uint slot)
{
    if (!ON_CPU || GROUP_SIZE > 1) return atomic_xchg(head, slot);
    uint expected = NO_SLOT;
    for (uint found; (found = atomic_cmpxchg(head, expected, slot)) != expected;) expected = found;
    return expected;
}

// Chains each particle into the cell of the place at which it will be listed.
INLINE void bin_phase(const World *w)
{
    const real lead = hops_to_lead(w);
    for (uint slot = first_slot(w) + member(); slot < end_slot(w); slot += GROUP_SIZE) {
        fixed4 at = positions(w)[slot];
#if HAS_Z_TILTS
        const int2 z_flips = vload2(0, w->control->z_flips);
        if (z_flips.x != 0 || z_flips.y != 0) {  // as below, for the third edge
            const real3 before = to_fractions(at);
            at.x += (FIXED)z_flips.x * at.z;
            at.y += (FIXED)z_flips.y * at.z;
            positions(w)[slot] = at;
            global int4 *tag = tags(w) + slot;
            const real2 crossed = before.xy + (real2)(z_flips.x, z_flips.y) * before.z - to_fractions(at).xy;
            (*tag).xy += z_flips * (*tag).z + convert_int2(rint(crossed));
        }
#endif
        const int flip = w->control->flip;
        if (HAS_XY && flip != 0) {  // the same points, along the edges of the less tilted box
            const real3 before = to_fractions(at);
            at.x += (FIXED)flip * at.y;
            positions(w)[slot] = at;
            global int4 *tag = tags(w) + slot;
            (*tag).x += flip * (*tag).y + (int)rint(before.x + flip * before.y - to_fractions(at).x);
        }
        unsorted_places(w)[slot] = at = place_to_list(w, slot, at, lead);
        global uint *cell = w->cell_chains + 2 * cell_of(w->control, at);  // the chain's head and length
        w->links[slot] = (uint2)(exchange(cell, slot), tags(w)[slot].w);
        atomic_inc(cell + 1);
    }
}

// Counts the particles before each cell within this group's share of the cells.
INLINE void scan_phase(const World *w)
{
    const uint share = cells_per_group(w), each = (share + GROUP_SIZE - 1) / GROUP_SIZE;
    const uint group_end = min((w->group + 1) * share, cell_total(w->control));
    const uint first = w->group * share + member() * each, end = min(first + each, group_end);
    uint own = 0;
    for (uint cell = first; cell < end; cell++) own += w->cell_chains[2 * cell + 1];
    uint before = group_offset(w, own);
    for (uint cell = first; cell < end; cell++) {
        const uint length = w->cell_chains[2 * cell + 1];
        w->cell_chains[2 * cell + 1] = before;
        before += length;
    }
    if (member() == GROUP_SIZE - 1) w->group_counts[w->group] = before;
}

// Moves each particle to its slot. Ordering a cell by id makes the result independent of history.
INLINE void sort_phase(const World *w)
{
    local const Control *c = w->control;
    const uint groups = w->groups, each = (groups + GROUP_SIZE - 1) / GROUP_SIZE;
    const uint first = member() * each, end = min(first + each, groups);
    local uint *before_group = w->counting;
    uint own = 0;
    for (uint group = first; group < end; group++) own += w->group_counts[group];
    uint before = group_offset(w, own);
    for (uint group = first; group < end; group++) {
        before_group[group] = before;
        before += w->group_counts[group];
    }
    group_barrier();

    const uint share = cells_per_group(w), total = cell_total(c);
    const uint cells_end = min((w->group + 1) * share, total);
    for (uint cell = w->group * share + member(); cell < cells_end; cell += GROUP_SIZE)
        w->cell_starts[cell] = before_group[w->group] + w->cell_chains[2 * cell + 1];
    if (w->group == 0 && member() == 0) w->cell_starts[total] = w->count;

    for (uint slot = first_slot(w) + member(); slot < end_slot(w); slot += GROUP_SIZE) {
        const fixed4 at = positions(w)[slot], listed_at = unsorted_places(w)[slot];
        const real4 velocity = velocities(w)[slot];
        const int4 tag = tags(w)[slot];
        const uint cell = cell_of(c, listed_at);
        const uint2 chain = vload2(cell, w->cell_chains);
        uint target = before_group[cell / share] + chain.y;
        for (uint other = chain.x; other != NO_SLOT;) {
            const uint2 link = w->links[other];
            target += link.y < (uint)tag.w;
            other = link.x;
        }
        positions_on(w, c->position_side ^ 1)[target] = at;
        w->listed_at[target] = listed_at;
        w->velocities[(c->side ^ 1) * w->stride + target] = velocity;
        w->tags[(c->side ^ 1) * w->stride + target] = tag;
        for (uint k = 0; k < PROPERTY_COUNT; k++) property_on(w, c->side ^ 1, k)[target] = property(w, k)[slot];
        if (FINDS_PARTICLES) w->slot_of[tag.w] = target;
    }
}

INLINE void empty_cells(const World *w)
{
    const uint total = cell_total(w->control);
    for (uint cell = w->group * GROUP_SIZE + member(); cell < total; cell += w->groups * GROUP_SIZE)
        vstore2((uint2)(NO_SLOT, 0), cell, w->cell_chains);
}

// The cells that a point's range covers along one axis, as offsets from its own. None comes twice.
typedef struct {
    int cells, own, low, high;
    float inside;  // where in its cell the point is, from 0 to 1
    float size;    // 0 if the range goes right round the box, so that no cell can be ruled out
    float extent;
} Reach;

INLINE Reach reach_along(uint top, uint cells, float edge, float extent, float range)
{
    Reach reach = {cells, mul_hi(top, cells), 0, 0, (top * cells) * 0x1p-32f, edge / cells, extent};
    const float span = (range + extent) / reach.size;
    reach.low = (int)floor(reach.inside - span);
    reach.high = (int)floor(reach.inside + span);
    if (reach.high - reach.low >= reach.cells) {
        reach.low = -reach.own;
        reach.high = reach.low + reach.cells - 1;
        reach.size = 0;
    }
    return reach;
}

INLINE int wrap_cell(int cell, int cells) { return cell + (cell < 0 ? cells : cell >= cells ? -cells : 0); }

INLINE float gap_to(const Reach *reach, int offset)
{
    return max(max(offset - reach->inside, reach->inside - offset - 1) * reach->size - reach->extent, 0.0f);
}

// Where to look for the particles within `range` of a block or a point: for each dz from z.low to z.high
// and each dy from y.low to y.high, in `run_at(w, &search, dy, dz)`.
typedef struct {
    Reach y, z;
    int x_cells, x_own;
    float x_inside, x_per_length, x_slack, range2;
} Search;

// `extent` is half the block's size along each edge of the box.
INLINE Search search_around(const World *w, fixed4 at, float3 extent, real range)
{
    local const Control *c = w->control;
    Search search = {0};
    if (!USE_CELLS) return search;
    const uint4 top = top_bits(at);
    const float safe_range = (float)range * 1.0001f;
    // In a tilted box, a sphere reaches further along the edges than its radius.
    const float2 slack = HAS_XY || HAS_Z_TILTS ? safe_range * convert_float2(leaning_of(load_box(c->list_box))) : 0;
    search.y = reach_along(top.y, c->cells[1], c->list_box[1], extent.y + slack.y, safe_range);
    if (DIMENSIONS == 3) search.z = reach_along(top.z, c->cells[2], c->list_box[2], extent.z, safe_range);
    search.x_cells = c->cells[0];
    search.x_own = mul_hi(top.x, c->cells[0]);
    search.x_inside = (top.x * c->cells[0]) * 0x1p-32f;
    search.x_per_length = c->cells[0] / (float)c->list_box[0];
    search.x_slack = extent.x + slack.x;
    search.range2 = safe_range * safe_range;
    return search;
}

INLINE Search search_near(const World *w, fixed4 at, real range) { return search_around(w, at, 0, range); }

// `length` slots from `first` on. Those from `wrap_at` on lie `wrap_by` earlier, at the start of the row.
typedef struct {
    uint first, length, wrap_at, wrap_by;
} Run;

// The first slot, and the number, of the consecutive ones that come after `done` of a run.
INLINE uint2 stretch_of(const Run *run, uint done)
{
    const uint next = run->first + done, left = run->length - done;
    return next >= run->wrap_at ? (uint2)(next - run->wrap_by, left) : (uint2)(next, min(left, run->wrap_at - next));
}

INLINE Run run_at(const World *w, const Search *search, int dy, int dz)
{
    Run run = {0, USE_CELLS ? 0 : w->count, NO_SLOT, 0};
    if (!USE_CELLS) return run;
    const float gap_y = gap_to(&search->y, dy), gap_z = DIMENSIONS == 3 ? gap_to(&search->z, dz) : 0;
    const float room = search->range2 - gap_y * gap_y - gap_z * gap_z;
    if (room < 0) return run;
    const int cells = search->x_cells;
    const int y = wrap_cell(search->y.own + dy, search->y.cells);
    const int z = DIMENSIONS == 3 ? wrap_cell(search->z.own + dz, search->z.cells) : 0;
    global const uint *starts = w->cell_starts + (z * search->y.cells + y) * cells;

    // The shift keeps both ends positive, where truncation is the floor.
    const float span = min((native_sqrt(room) + search->x_slack) * search->x_per_length + 0.01f, (float)cells);
    const int shift = (int)span + 1;
    int low = search->x_own + (int)(search->x_inside - span + shift) - shift;
    int covered = search->x_own + (int)(search->x_inside + span) + 1 - low;
    if (covered >= cells) {
        low = 0;
        covered = cells;
    }
    low = wrap_cell(low, cells);
    run.first = starts[low];
    if (low + covered <= cells) {
        run.length = starts[low + covered] - run.first;
    } else {
        run.wrap_at = starts[cells];
        run.wrap_by = run.wrap_at - starts[0];
        run.length = starts[low + covered - cells] + run.wrap_by - run.first;
    }
    return run;
}
