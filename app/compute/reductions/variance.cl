// The variance of the finite values, from their deviations from a mean that an earlier pass found.

typedef struct { reals squares, error, drift; mask count; real centre; } Running;
typedef struct { long count; real squares, error, drift; } Partial;

INLINE Running start(global const real *centres, long output)
{
    Running running = {(reals)(0), (reals)(0), (reals)(0), (mask)(0), centres[output]};
    return running;
}

INLINE void add(Running *running, values v, mask valid, long index, long index_step)
{
    const mask counted = FINITE(v) & valid;
    running->count -= counted;
    const reals deviation =
        CONVERT(REAL, counted) != (reals)(0) ? CONVERT(REAL, v) - running->centre : (reals)(0);
    running->drift += deviation;
    ADD_TERMS(running->squares, running->error, deviation * deviation)
}

INLINE Partial of_lane(const Running *running, int lane)
{
    Partial partial = {LANE(INTEGER, running->count, lane), LANE(real, running->squares, lane),
                       LANE(real, running->error, lane), LANE(real, running->drift, lane)};
    return partial;
}

INLINE Partial merge(Partial a, Partial b)
{
    a.count += b.count;
    a.drift += b.drift;
    a.error += b.error;
    ADD_EXACTLY(real, a.squares, a.error, b.squares)
    return a;
}

INLINE void finish(Partial all, global long *results, long output, long outputs, long length)
{
    const real drift = all.drift / all.count;  // what rounding left in the mean
    const real spread = settled(all.squares, all.error) / all.count;
    FIELD(real, 0) = !all.count ? NAN : isfinite(spread) ? fmax(spread - drift * drift, (real)0) : INFINITY;
}
