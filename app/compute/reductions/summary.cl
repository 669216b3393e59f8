// The finite minimum and maximum, the smallest positive value and the count of non-finite values.

typedef struct { values low, high, positive; mask nonfinite; } Running;
typedef struct { long nonfinite; value low, high, positive; } Partial;

INLINE Running start(global const real *centres, long output)
{
    Running running = {(values)(HIGHEST), (values)(LOWEST), (values)(HIGHEST), (mask)(0)};
    return running;
}

// Lanes that are not valid repeat a valid one, so only the count needs the mask.
INLINE void add(Running *running, values v, mask valid, long index, long index_step)
{
#if IS_FLOAT
    v += v - v;  // an infinity becomes NaN, which no comparison below picks
    running->nonfinite -= (v != v) & valid;
#endif
#if IS_FLOAT && IS_GPU
    running->low = fmin(running->low, v);
    running->high = fmax(running->high, v);
#else
    running->low = v < running->low ? v : running->low;
    running->high = v > running->high ? v : running->high;
#endif
    running->positive = (v > (values)(0)) & (v < running->positive) ? v : running->positive;
}

INLINE Partial of_lane(const Running *running, int lane)
{
    Partial partial = {LANE(INTEGER, running->nonfinite, lane), LANE(value, running->low, lane),
                       LANE(value, running->high, lane), LANE(value, running->positive, lane)};
    return partial;
}

INLINE Partial merge(Partial a, Partial b)
{
    a.nonfinite += b.nonfinite;
    a.low = b.low < a.low ? b.low : a.low;
    a.high = b.high > a.high ? b.high : a.high;
    a.positive = b.positive < a.positive ? b.positive : a.positive;
    return a;
}

INLINE void finish(Partial all, global long *results, long output, long outputs, long length)
{
#if IS_FLOAT
    if (all.nonfinite == length) all.low = all.high = NAN;
    if (!(all.high > 0)) all.positive = NAN;
    FIELD(value, 4) = fmax(-all.low, all.high);
#else
    if (all.high <= 0) all.positive = 0;
    FIELD(JOIN(u, INTEGER), 4) = max(abs(all.low), abs(all.high));
#endif
    FIELD(value, 0) = all.low;
    FIELD(value, 1) = all.high;
    FIELD(value, 2) = all.positive;
    FIELD(long, 3) = all.nonfinite;
}
