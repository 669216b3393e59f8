// Sorting particles into a grid of cells. Positions are fractions of the box's edges, so any box will do.

int4 cell_of(float4 s, int4 grid) {
    return clamp(convert_int4_sat_rtn((float4)(s.xyz, 0) * convert_float4(grid)), (int4)0, grid - 1);
}

int cell_index(int4 cell, int4 grid) { return (cell.z * grid.y + cell.y) * grid.x + cell.x; }

// Brings a cell into the grid, and gives the whole edges taken off. False past a wall.
bool wrap_cell(int4 *cell, int4 grid, int4 periodic, float3 *shift) {
    float4 whole = floor((convert_float4(*cell) + 0.5f) / convert_float4(grid));  // quicker than in integers
    int4 edges = convert_int4(whole);
    *cell -= edges * grid;
    *shift = whole.xyz;
    return !any(edges.xyz != 0 & periodic.xyz == 0);
}

// The box's edge vectors are the first three rows of `box`.
float3 to_space(float3 s, float16 box) { return s.x * box.s012 + s.y * box.s456 + s.z * box.s89a; }

kernel void count_cells(int count, global const float4 *fractions, int4 grid, global int *starts,
                        global int *ranks) {
    int i = get_global_id(0);
    if (i < count) ranks[i] = atomic_inc(starts + cell_index(cell_of(fractions[i], grid), grid));
}

// Turns counts into starts, in place. One work-group.
kernel void scan_cells(int cells, global int *starts) {
    local int before[GROUP];
    int lane = get_local_id(0), share = (cells + GROUP - 1) / GROUP;
    int first = min(lane * share, cells), last = min(first + share, cells), sum = 0;
    for (int cell = first; cell < last; cell++) sum += starts[cell];
    before[lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    sum = 0;
    for (int other = 0; other < lane; other++) sum += before[other];
    for (int cell = first; cell < last; cell++) {
        int here = starts[cell];
        starts[cell] = sum;
        sum += here;
    }
}

kernel void fill_cells(int count, global const float4 *fractions, int4 grid, global const int *starts,
                       global const int *ranks, global float4 *sorted) {
    int i = get_global_id(0);
    if (i < count) sorted[starts[cell_index(cell_of(fractions[i], grid), grid)] + ranks[i]] = fractions[i];
}
