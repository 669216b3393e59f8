// From the matrix to the spectrum: each row is convolved with the profile of its nodes.

// Two real rows share one complex transform. With real, even kernels they never need parting again:
// the real part of (a + i b) * (p - i q) is a * p + b * q.
// To save a launch, this also lists the nodes: the variances, then the widths.
kernel void pair_rows(global const long *restrict matrix, MEMBERS, global float2 *restrict pairs,
                      global float *restrict nodes)
{
    TAKE_MEMBER;
    matrix += ROWS_BEFORE(2 * member.pairs);
    pairs += ROWS_BEFORE(member.pairs);
    nodes += NODES_BEFORE;
    const size_t bin = get_global_id(0), pair = get_global_id(1), even = 2 * pair * m.size + bin;
    if (pair == 0 && get_group_id(0) == 0)
        for (int k = bin; k < m.gauss.nodes + m.lorentz.nodes; k += get_local_size(0))
            nodes[k] = k < m.gauss.nodes ? node_at(m.gauss, k) : node_at(m.lorentz, k - m.gauss.nodes);
    const bool has_odd = 2 * pair + 1 < (size_t)(m.gauss.nodes * m.lorentz.nodes);
    const float odd = has_odd ? (float)matrix[even + m.size] : 0.0f;
    pairs[pair * m.size + bin] = (float2)((float)matrix[even], odd) * (1.0f / MATRIX_UNIT);
}

static inline int signed_index(int index, int size) { return index < size / 2 ? index : index - size; }

// Undoes the cubic spline that spread the lines and the quintic one that will sample the result, and
// conjugates, so that a second forward transform serves as the inverse.
static inline float2 finish_product(float2 sum, int frequency, int size)
{
    const float cycles = (float)signed_index(frequency, size) / size;
    const float gain = frequency ? M_PI_F * cycles / sinpi(cycles) : 1.0f, gain2 = gain * gain;
    return (float2)(sum.x, -sum.y) * (gain2 * gain2 * gain2 * gain2 * gain2);
}

kernel void apply_lineshapes(global const float2 *restrict pairs, global const float *restrict nodes, MEMBERS,
                             global float2 *restrict product)
{
    TAKE_MEMBER;
    pairs += ROWS_BEFORE(member.pairs);
    nodes += NODES_BEFORE;
    product += ROWS_BEFORE(1);
    const int frequency = get_global_id(0);
    const float omega = 2.0f * M_PI_F * m.bins_per_wavenumber / m.size * abs(signed_index(frequency, m.size));
    float2 sum = 0.0f;
    for (int g = 0, plane = 0; g < m.gauss.nodes; g++) {
        const float gauss = -0.5f * omega * omega * nodes[g];
        for (int l = 0; l < m.lorentz.nodes; l++, plane++) {
            const float2 z = pairs[(size_t)(plane / 2) * m.size + frequency];
#ifdef SPEED_DEPENDENT  // the mean of a molecule's decay over Maxwell's speeds has a closed form
            const float speed_dependence = member.speed_dependence;
            const float decay = omega * nodes[m.gauss.nodes + l], slowed = 1.0f / (1.0f + speed_dependence * decay);
            const float shape = slowed * sqrt(slowed)
                              * exp(fmax(gauss * slowed - decay * (1.0f - 1.5f * speed_dependence), -50.0f));
#else
            const float shape = exp(fmax(gauss - omega * nodes[m.gauss.nodes + l], -50.0f));
#endif
            sum += shape * (plane & 1 ? (float2)(z.y, -z.x) : z);
        }
    }
    product[frequency] = finish_product(sum, frequency, m.size);
}

// A cut profile has no closed transform, so it is sampled. Its edge is eased over a few bins, or it would ring.
// This kernel and the next take one member only.
kernel void sample_cut_lineshapes(global const float *restrict nodes, MEMBERS, global float2 *restrict shapes)
{
    TAKE_MEMBER;
    const int bin = get_global_id(0), pair = get_global_id(1);
    const float distance = abs(signed_index(bin, m.size)) / m.bins_per_wavenumber;
    const float kept = 0.5f * erfc(0.5f * (distance - member.cut) * m.bins_per_wavenumber) / m.bins_per_wavenumber;
    float values[2];
    for (int part = 0; part < 2; part++) {
        const int plane = min(2 * pair + part, m.gauss.nodes * m.lorentz.nodes - 1);
        const float variance = nodes[plane / m.lorentz.nodes], width = nodes[m.gauss.nodes + plane % m.lorentz.nodes];
        values[part] = kept * voigt(distance, variance, width);
    }
    shapes[(size_t)pair * m.size + bin] = (float2)(values[0], -values[1]);
}

kernel void apply_cut_lineshapes(global const float2 *restrict pairs, global const float2 *restrict shapes,
                                 MEMBERS, global float2 *restrict product)
{
    TAKE_MEMBER;
    const int frequency = get_global_id(0);
    float2 sum = 0.0f;
    for (int pair = 0; 2 * pair < m.gauss.nodes * m.lorentz.nodes; pair++) {
        const size_t index = (size_t)pair * m.size + frequency;
        const float2 z = pairs[index], shape = shapes[index];
        sum += shape.x * z + shape.y * (float2)(-z.y, z.x);
    }
    product[frequency] = finish_product(sum, frequency, m.size);
}

kernel void sample_spectrum(global const float2 *restrict splines, global const float *restrict wings,
                            MEMBERS, global float *restrict out)
{
    TAKE_MEMBER;
    const Sampling s = member.sampling;
    splines += ROWS_BEFORE(1);
    wings += get_global_id(2) * member.wing_nodes;
    out += get_global_id(2) * (s.points + FINDINGS);
    const int point = get_global_id(0);
    if (point >= s.points) return;
    float value = 0.0f;
    if (s.near_scale > 0.0f) {
        const long position = s.first + point * s.step;
        const int bin = (int)(position >> 40);
        const float t = (int)((position >> 16) & 0xffffff) * 0x1p-24f;
        #pragma unroll
        for (int side = 0; side < 2; side++) {
            const float u = side ? t : 1.0f - t;  // the quintic spline, at the three bins on one side
            const float outer = u * u * u * u * u;
            const float middle = 1.0f + 5.0f * u * (1.0f + u * (2.0f + u * (2.0f + u * (1.0f - u))));
            const float inner = 26.0f + 10.0f * u * (5.0f + u * (2.0f + u * (-2.0f + u * (-2.0f + u))));
            const int next = bin + side, away = 2 * side - 1;
            value += inner * splines[next & s.mask].x + middle * splines[(next + away) & s.mask].x
                   + outer * splines[(next + 2 * away) & s.mask].x;
        }
        value *= s.near_scale * (1.0f / 120.0f);
    }
    if (s.nodes_per_point >= 0.0f) {
        const float position = point * s.nodes_per_point;
        const int node = (int)position;
        const float t = position - node, a = t + 1.0f, b = t - 1.0f, c = t - 2.0f;
        value += (a * b * t * wings[node + 3] - t * b * c * wings[node]) * (1.0f / 6.0f)
               + (a * b * c * wings[node + 1] - a * t * c * wings[node + 2]) * 0.5f;
    }
    out[point] = fmax(value, 0.0f);  // rounding leaves noise of either sign where there are no lines
}

#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

static inline float4 wider(float4 a, float4 b) { return (float4)(fmax(a.xy, b.xy), fmin(a.zw, b.zw)); }

// Completes the `Findings` at the end of each member's row with what the host would otherwise search it for.
// The first member also makes the widened copy, if it has a factor.
// A work-group takes STRETCH points. No value is negative, so their bits are in the order of integers.
kernel __attribute__((reqd_work_group_size(ROW_GROUP, 1, 1)))
void finish_rows(global const float2 *restrict splines, MEMBERS, global float *out)
{
    local float4 shared[ROW_GROUP];
    local float shared_peaks[ROW_GROUP];
    TAKE_MEMBER;
    const Sampling s = member.sampling;
    const int item = get_local_id(0), first = get_group_id(0) * STRETCH, bins = m.size / get_num_groups(0) + 1;
    out += get_global_id(2) * (s.points + FINDINGS);
    float peak = 0.0f;
    for (int bin = get_group_id(0) * bins + item; bin < min((int)(get_group_id(0) + 1) * bins, m.size); bin += ROW_GROUP)
        peak = fmax(peak, splines[ROWS_BEFORE(1) + bin].x);
    float4 own = (float4)(0.0f, 0.0f, INFINITY, INFINITY);  // highest and lowest, of all and of the window
    #pragma unroll 4
    for (int point = first + item; point < min(first + STRETCH, s.points); point += ROW_GROUP) {
        const float value = out[point];
        const bool is_inside = point >= s.padding && point < s.points - s.padding;
        own = wider(own, (float4)(value, is_inside ? value : 0.0f, value, is_inside ? value : INFINITY));
#if HAS_FLOAT64
        if (s.factor && is_inside && get_global_id(2) == 0) {
            const int row = s.points + FINDINGS, rows = get_global_size(2);
            // Each product is rounded before the difference, as on the host.
            const float net = rows > 1 ? fma(value, s.shares[0], 0.0f) - fma(out[row + point], s.shares[1], 0.0f) : value;
            ((global double *)out)[(rows * row + 1) / 2 + point - s.padding] = as_double(s.factor) * net;
        }
#endif
    }
    shared[item] = own;
    shared_peaks[item] = peak;
    for (int stride = ROW_GROUP / 2; stride > 0; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < stride) {
            shared[item] = own = wider(own, shared[item + stride]);
            shared_peaks[item] = peak = fmax(peak, shared_peaks[item + stride]);
        }
    }
    if (item == 0) {
        global int *found = (global int *)out + s.points + 4;
        atomic_max(found, as_int(own.x));
        atomic_max(found + 1, as_int(own.y));
        atomic_min(found + 2, as_int(own.z));
        atomic_min(found + 3, as_int(own.w));
        atomic_max(found + 4, as_int(peak * s.near_scale));
    }
}
