// Types and loads. Elements are kept as STORED and computed on as VALUE, WIDTH at a time.

#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define REAL double
#else
#define REAL float
#endif

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define VECTOR(type) JOIN(type, WIDTH)
#define CONVERT(type, vector) JOIN(convert_, VECTOR(type))(vector)
#define LANE(type, vector, lane) (((const type *)&(vector))[lane])
#define INLINE static inline __attribute__((always_inline))

typedef VALUE value;
typedef REAL real;
typedef VECTOR(VALUE) values;
typedef VECTOR(REAL) reals;
typedef VECTOR(long) longs;
typedef VECTOR(INTEGER) mask;  // -1 for true, as vector comparisons give


#if IS_FLOAT
#define HIGHEST ((value)INFINITY)
#define LOWEST ((value)-INFINITY)
#define FINITE(v) (fabs(v) < HIGHEST)
#else
#define HIGHEST ((value)((IS_64_BIT ? ULONG_MAX : UINT_MAX) >> IS_SIGNED))
#define LOWEST ((value)~HIGHEST)
#define FINITE(v) ((mask)(-1))
#endif

constant int LANE_NUMBERS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define LANES(type) CONVERT(type, VECTOR(vload)(0, LANE_NUMBERS))

// NVIDIA turns vloadn into separate loads. A CPU's buffer may be host memory with any alignment.
#if IS_GPU
#define LOAD_VECTOR(pointer) (*(global const VECTOR(STORED) *)(pointer))
#else
#define LOAD_VECTOR(pointer) VECTOR(vload)(0, pointer)
#endif

INLINE value load_one(global const STORED *data, long at)
{
#if IS_HALF
    return vload_half(0, data + at);
#elif IS_COMPLEX
    return hypot(data[2 * at], data[2 * at + 1]);
#else
    return data[at];
#endif
}

// `at` is a multiple of WIDTH.
INLINE values load_adjacent(global const STORED *data, long at)
{
#if IS_HALF && IS_GPU
    return VECTOR(vloada_half)(0, data + at);
#elif IS_HALF
    return VECTOR(vload_half)(0, data + at);
#elif IS_COMPLEX
    values first = LOAD_VECTOR(data + 2 * at), second = LOAD_VECTOR(data + 2 * at + WIDTH);
    return hypot((values)(first.even, second.even), (values)(first.odd, second.odd));
#else
    return CONVERT(VALUE, LOAD_VECTOR(data + at));
#endif
}

// Lanes from `count` on repeat the last element.
INLINE values load_apart(global const STORED *data, long at, long stride, int count)
{
    value lanes[WIDTH];
    for (int lane = 0; lane < WIDTH; lane++)
        lanes[lane] = load_one(data, at + min(lane, count - 1) * stride);
    return VECTOR(vload)(0, lanes);
}

// Each result field is an array of `outputs` elements, in a slot with room for eight bytes apiece.
#define FIELD(type, number) ((global type *)(results + (number) * outputs))[output]
