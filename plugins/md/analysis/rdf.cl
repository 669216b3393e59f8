// Counts each pair once, by distance and pair of types. Cells are at least half the range wide.
// The fourth component of a position holds the bits of its type.
kernel void count_pairs(int first, int last, global const float4 *sorted, global const int *starts, int4 grid,
                        int4 periodic, float16 box, float range, int bins, int slots,
                        global uint *totals, local uint *counts) {
    start_tally(counts, slots);
    int i = first + get_global_id(0);
    if (i < last) {
        float4 own = sorted[i];
        int4 home = cell_of(own, grid);
        // The cell itself, and the half of its 124 neighbours that follow it.
        for (int offset = 62; offset < 125; offset++) {
            int4 cell = home + (int4)(offset % 5 - 2, offset / 5 % 5 - 2, offset / 25 - 2, 0);
            float3 shift;
            if (!wrap_cell(&cell, grid, periodic, &shift)) continue;
            int index = cell_index(cell, grid), end = starts[index + 1];
            for (int j = offset == 62 ? i + 1 : starts[index]; j < end; j++) {
                float4 other = sorted[j];
                float3 d = to_space(other.xyz - own.xyz + shift, box);
                float r2 = dot(d, d);
                if (r2 < range * range) {
                    int low = min(as_int(own.w), as_int(other.w)), high = max(as_int(own.w), as_int(other.w));
                    int bin = min((int)(sqrt(r2) * (bins / range)), bins - 1);
                    tally(counts, totals, slots, (high * (high + 1) / 2 + low) * bins + bin, 1);
                }
            }
        }
    }
    finish_tally(counts, totals, slots);
}
