// The element-wise minimum or maximum of two strided arrays, whose types are A and B, into RESULT.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define LOAD_plain(data, at) (data)[at]
#define LOAD_half(data, at) vload_half(0, (data) + (at))
#define LOAD_complex(data, at) hypot((data)[2 * (at)], (data)[2 * (at) + 1])

// `dimensions` holds a size, A's stride and B's stride for each, the fastest first.
kernel void pairwise(global const A *a, long a_at, global const B *b, long b_at, constant long *dimensions,
                     int dimension_count, long size, int larger, int skip_nan, global RESULT *result)
{
    const long output = get_global_id(0);
    if (output >= size) return;
    long number = output;
    for (int d = 0; d < dimension_count; d++) {
        const long rest = d + 1 < dimension_count ? number / dimensions[3 * d] : 0;
        a_at += (number - rest * dimensions[3 * d]) * dimensions[3 * d + 1];
        b_at += (number - rest * dimensions[3 * d]) * dimensions[3 * d + 2];
        number = rest;
    }
    const VALUE x = LOAD_A(a, a_at), y = LOAD_B(b, b_at);
    const bool take_y = (skip_nan ? x != x : y != y) || (larger ? y > x : y < x);
#if RESULT_IS_HALF
    vstore_half(take_y ? y : x, 0, result + output);
#else
    result[output] = take_y ? y : x;
#endif
}
