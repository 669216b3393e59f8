// For each of a slice's prefixes, counts the finite values whose keys start with it, by their next byte.

typedef struct { Counters counters; global const ulong *prefixes; int prefix_count, shift; } Running;

#define COUNTING_PARAMETERS global const ulong *prefixes, int prefix_count, int shift
#define START_COUNTING(counters, output) {counters, prefixes + (output) * prefix_count, prefix_count, shift}

INLINE void add(Running *running, values v, mask valid, long index, long index_step)
{
    const keys leading = keys_of(v) >> (key)running->shift;
    valid &= FINITE(v);
    for (int p = 0; p < running->prefix_count; p++) {
        const mask matching = valid & (leading >> 8 == (keys)((key)running->prefixes[p]));
        if (!any(matching)) continue;
        for (int lane = 0; lane < WIDTH; lane++)
            if (LANE(INTEGER, matching, lane))
                count_one(&running->counters, 256 * p + (LANE(key, leading, lane) & 255));
    }
}
