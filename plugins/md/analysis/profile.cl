#define PARTICLES_PER_ITEM 8
#define FIXED_POINT 0x1p19f

// For each bin: the count of each type, then the sums of mass, momentum and twice the kinetic energy.
// Masses and velocities come scaled to at most 1. Signed terms are lifted by 1 to keep them positive.
kernel void sum_slabs(int count, global const float *fractions, global const int *types,
                      global const float4 *motion, int has_motion, int bins, int type_count, int slots,
                      global uint *totals, local uint *counts) {
    start_tally(counts, slots);
    int first = get_group_id(0) * GROUP * PARTICLES_PER_ITEM;
    for (int i = first + get_local_id(0); i < min(first + GROUP * PARTICLES_PER_ITEM, count); i += GROUP) {
        if (fractions[i] < 0 || fractions[i] > 1) continue;
        int row = min((int)(fractions[i] * bins), bins - 1) * (type_count + 5);
        tally(counts, totals, slots, row + types[i], 1);
        if (!has_motion) continue;
        float3 v = motion[i].xyz;
        float m = motion[i].w, terms[5] = {m, m * v.x + 1, m * v.y + 1, m * v.z + 1, m * dot(v, v)};
        for (int k = 0; k < 5; k++)
            tally(counts, totals, slots, row + type_count + k, convert_uint_sat_rte(terms[k] * FIXED_POINT));
    }
    finish_tally(counts, totals, slots);
}
