// Sums exp(i q.r) over one run of particles, for each wavevector. Positions are fractions of the edges in
// units of 2^-32, so the phase wraps exactly in integer arithmetic however large the wavevector.
kernel void sum_waves(int vectors, global const int4 *indices, global const uint4 *fractions,
                      global const int2 *runs, global float2 *sums) {
    int k = get_global_id(0), run = get_global_id(1);
    if (k >= vectors) return;
    uint4 n = as_uint4(indices[k]);
    float2 sum = 0;
    for (int i = runs[run].x; i < runs[run].y; i++) {
        uint4 s = fractions[i];
        float half_turns = as_int(n.x * s.x + n.y * s.y + n.z * s.z) * 0x1p-31f;
        sum += (float2)(cospi(half_turns), sinpi(half_turns));
    }
    sums[run * vectors + k] = sum;
}
