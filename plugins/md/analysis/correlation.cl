// Sums over one run of particles of the same type, between an origin frame and the present one.
// Each work-group leaves one row of sums, and the host adds those up in float64.

void store_sum(float4 sum, local float4 *partial, global float4 *sums, int row) {
    int lane = get_local_id(0);
    partial[lane] = sum;
    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < reach) partial[lane] += partial[lane + reach];
    }
    if (lane == 0) sums[row * get_num_groups(0) + get_group_id(0)] = partial[0];
}

// r^2, r^4, cos(q dx) summed over the axes in use, and the overlap. A coordinate is the sum of two floats,
// so a small displacement keeps its digits far from the origin. `scales` has q and the overlap distance.
kernel void sum_displacements(global const float *origin, global const float *now, int count,
                              global const int2 *runs, int row, global float4 *sums,
                              global const float2 *scales, float16 stretch, float4 axes) {
    local float4 partial[GROUP];
    int2 run = runs[get_group_id(0)];
    float2 scale = scales[get_group_id(0)];
    float4 sum = 0;
    for (int i = run.x + get_local_id(0); i < run.y; i += GROUP) {
        float3 d = (vload3(i, now) - vload3(i, origin)) + (vload3(count + i, now) - vload3(count + i, origin));
        d = to_space(d, stretch) * axes.xyz;
        float r2 = dot(d, d);
        sum += (float4)(r2, r2 * r2, dot(cos(scale.x * d), axes.xyz), r2 < scale.y * scale.y);
    }
    store_sum(sum, partial, sums, row);
}

kernel void sum_products(global const float *origin, global const float *now, int count,
                         global const int2 *runs, int row, global float4 *sums) {
    local float4 partial[GROUP];
    int2 run = runs[get_group_id(0)];
    float4 sum = 0;
    for (int i = run.x + get_local_id(0); i < run.y; i += GROUP) sum.x += dot(vload3(i, origin), vload3(i, now));
    store_sum(sum, partial, sums, row);
}
