// Where the first finite minimum and maximum are. Memory order is not index order, so ties compare indices.

#define NOWHERE LONG_MAX

typedef struct { values low, high; longs low_at, high_at; } Running;
typedef struct { long low_at, high_at; value low, high; } Partial;

INLINE Running start(global const real *centres, long output)
{
    Running running = {(values)(HIGHEST), (values)(LOWEST), (longs)(NOWHERE), (longs)(NOWHERE)};
    return running;
}

INLINE void add(Running *running, values v, mask valid, long index, long index_step)
{
    const mask counted = FINITE(v) & valid;
    const longs at = index + LANES(long) * index_step;
    const mask lower =
        counted & ((v < running->low) | ((v == running->low) & CONVERT(INTEGER, at < running->low_at)));
    const mask higher =
        counted & ((v > running->high) | ((v == running->high) & CONVERT(INTEGER, at < running->high_at)));
    running->low = lower ? v : running->low;
    running->high = higher ? v : running->high;
    running->low_at = CONVERT(long, lower) ? at : running->low_at;
    running->high_at = CONVERT(long, higher) ? at : running->high_at;
}

INLINE Partial of_lane(const Running *running, int lane)
{
    Partial partial = {LANE(long, running->low_at, lane), LANE(long, running->high_at, lane),
                       LANE(value, running->low, lane), LANE(value, running->high, lane)};
    return partial;
}

INLINE Partial merge(Partial a, Partial b)
{
    if (b.low < a.low || (b.low == a.low && b.low_at < a.low_at)) a.low = b.low, a.low_at = b.low_at;
    if (b.high > a.high || (b.high == a.high && b.high_at < a.high_at)) a.high = b.high, a.high_at = b.high_at;
    return a;
}

INLINE void finish(Partial all, global long *results, long output, long outputs, long length)
{
    FIELD(long, 0) = all.low_at == NOWHERE ? -1 : all.low_at;
    FIELD(long, 1) = all.high_at == NOWHERE ? -1 : all.high_at;
}
