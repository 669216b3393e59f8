// The sum (of absolute values, if ABSOLUTE) and mean of the finite values, and the count of non-zeros.

#if IS_FLOAT
typedef struct { reals sum, error; mask count, nonzero; } Running;
typedef struct { long count, nonzero; real sum, error; } Partial;
#else
// Integers are summed in 128 bits.
typedef struct { VECTOR(ulong) low; longs high; mask count, nonzero; } Running;
typedef struct { long count, nonzero; ulong low; long high; } Partial;
#endif

INLINE Running start(global const real *centres, long output)
{
    Running running = {0};
    return running;
}

INLINE void add(Running *running, values v, mask valid, long index, long index_step)
{
    const mask counted = FINITE(v) & valid;
    running->count -= counted;
    running->nonzero -= (v != (values)(0)) & valid;
    v = counted ? v : (values)(0);
#if IS_FLOAT
    ADD_TERMS(running->sum, running->error, CONVERT(REAL, ABSOLUTE ? fabs(v) : v))
#else
#if ABSOLUTE || !IS_SIGNED
    const VECTOR(ulong) term = CONVERT(ulong, abs(v));
#else
    const VECTOR(ulong) term = CONVERT(ulong, v);
    if (IS_64_BIT) running->high += CONVERT(long, v) >> 63;
#endif
    running->low += term;
    if (IS_64_BIT) running->high -= running->low < term;
#endif
}

INLINE Partial of_lane(const Running *running, int lane)
{
    Partial partial = {LANE(INTEGER, running->count, lane), LANE(INTEGER, running->nonzero, lane)};
#if IS_FLOAT
    partial.sum = LANE(real, running->sum, lane);
    partial.error = LANE(real, running->error, lane);
#else
    partial.low = LANE(ulong, running->low, lane);
    partial.high = IS_64_BIT ? LANE(long, running->high, lane) : (long)partial.low >> 63;
#endif
    return partial;
}

INLINE Partial merge(Partial a, Partial b)
{
    a.count += b.count;
    a.nonzero += b.nonzero;
#if IS_FLOAT
    a.error += b.error;
    ADD_EXACTLY(real, a.sum, a.error, b.sum)
#else
    a.low += b.low;
    a.high += b.high + (a.low < b.low);
#endif
    return a;
}

INLINE void finish(Partial all, global long *results, long output, long outputs, long length)
{
#if IS_FLOAT
    const real sum = settled(all.sum, all.error);
#else
    // As high * 2^64 + low with a signed low, high is 0 for every sum that fits in a long.
    const long low = all.low, high = all.high + (low < 0);
    const real sum = (real)high * 0x1p64f + (real)low;
    FIELD(long, 4) = low;
    FIELD(long, 5) = high;
#endif
    FIELD(real, 0) = sum;
    FIELD(real, 1) = all.count ? sum / all.count : NAN;
    FIELD(long, 2) = all.count;
    FIELD(long, 3) = all.nonzero;
}
