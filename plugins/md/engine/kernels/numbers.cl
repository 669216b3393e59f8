// Types that make physics generic over precision and vector width.

#define INLINE static inline __attribute__((always_inline))
#define GLUE_(a, b) a##b
#define GLUE(a, b) GLUE_(a, b)

#if DOUBLE_PRECISION || DOUBLE_SUMS
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double sum_t;
#else
typedef float sum_t;
#endif

// A coordinate is a fixed-point fraction of the box edge. Its precision is the same everywhere,
// integer overflow does the periodic wrapping, and scaling or shearing the box moves no particle.
#if DOUBLE_PRECISION
#define REAL double
#define FIXED ulong
#define OFFSET long
#define R(literal) literal
#define FIXED_RANGE 0x1p64
#else
#define REAL float
#define FIXED uint
#define OFFSET int
#define R(literal) literal##f
#define FIXED_RANGE 0x1p32f
#endif

#define LOCAL_REALS (LOCAL_BYTES / (DOUBLE_PRECISION ? 8 : 4))

typedef REAL real;
typedef GLUE(REAL, 2) real2;
typedef GLUE(REAL, 3) real3;
typedef GLUE(REAL, 4) real4;
typedef GLUE(FIXED, 4) fixed4;  // x, y, z and the particle's type
typedef GLUE(OFFSET, 4) offset4;
#define as_fixed4 GLUE(as_, GLUE(FIXED, 4))
#define as_offset4 GLUE(as_, GLUE(OFFSET, 4))
#define convert_real4 GLUE(convert_, GLUE(REAL, 4))

// Pair functions work on VECTOR_WIDTH pairs at once: TOGETHER particles with ACROSS neighbours.
// Choose with `mask ? a : b`, never with `if`.
#if VECTOR_WIDTH == 1
#define WIDE(name) name
#define TOGETHER 1
#else
#define WIDE(name) GLUE(name, VECTOR_WIDTH)
#define TOGETHER 4
#endif
#define ACROSS (VECTOR_WIDTH / TOGETHER)
#if VECTOR_WIDTH == 8
#define REPEATED(type, four) (type)(four, four)
#else
#define REPEATED(type, four) (type)(four, four, four, four)
#endif
typedef WIDE(REAL) vreal;
typedef WIDE(FIXED) vfixed;
typedef WIDE(OFFSET) vmask;
typedef WIDE(uint) vindex;
#define as_voffset GLUE(as_, WIDE(OFFSET))
#define convert_vreal GLUE(convert_, WIDE(REAL))
#define convert_vmask GLUE(convert_, WIDE(OFFSET))
#define convert_vindex GLUE(convert_, WIDE(uint))

// The two steps that transpose four vectors, each made of rows of four. Compilers make far worse of swizzles.
#if VECTOR_WIDTH == 8
#define IN_EACH_ROW(pick) pick(0), pick(4)
#else
#define IN_EACH_ROW(pick) pick(0), pick(4), pick(8), pick(12)
#endif
#define BY_ONES(k) k, VECTOR_WIDTH + k, k + 1, VECTOR_WIDTH + k + 1
#define BY_TWOS(k) k, k + 1, VECTOR_WIDTH + k, VECTOR_WIDTH + k + 1
#define UPPER_BY_ONES(k) BY_ONES(k + 2)
#define UPPER_BY_TWOS(k) BY_TWOS(k + 2)
#define WEAVE(a, b) __builtin_shufflevector(a, b, IN_EACH_ROW(BY_ONES))
#define WEAVE_UPPER(a, b) __builtin_shufflevector(a, b, IN_EACH_ROW(UPPER_BY_ONES))
#define JOIN(a, b) __builtin_shufflevector(a, b, IN_EACH_ROW(BY_TWOS))
#define JOIN_UPPER(a, b) __builtin_shufflevector(a, b, IN_EACH_ROW(UPPER_BY_TWOS))

// 1 / x within one unit in the last place. native_recip may be far worse on CPUs.
INLINE vreal reciprocal(vreal x)
{
#if INLINE_PTX && !DOUBLE_PRECISION && VECTOR_WIDTH == 1
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    return inverse;
#else
    return R(1.0) / x;
#endif
}

// Oclgrind cannot run the funnel shift that its compiler makes of the first.
INLINE uint sign_bit(float x) { return INLINE_PTX ? as_uint(x) >> 31 : signbit(x); }

// As exact as sqrt, which on NVIDIA spends four more instructions on subnormal numbers.
INLINE vreal square_root(vreal x)
{
#if INLINE_PTX && !DOUBLE_PRECISION && VECTOR_WIDTH == 1
    float root;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(x));
    return root;
#else
    return sqrt(x);
#endif
}

INLINE vreal gather(global const real *values, vindex at)
{
#define GATHER4(q) values[q.x], values[q.y], values[q.z], values[q.w]
#if VECTOR_WIDTH == 1
    return values[at];
#elif VECTOR_WIDTH == 8
    return (vreal)(GATHER4(at.lo), GATHER4(at.hi));
#else
    return (vreal)(GATHER4(at.lo.lo), GATHER4(at.lo.hi), GATHER4(at.hi.lo), GATHER4(at.hi.hi));
#endif
}

// dot() may be a slow library call.
INLINE real dot3(real3 a, real3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE real3 cross3(real3 a, real3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; }
