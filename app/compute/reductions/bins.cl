// Counts values by bin. Arithmetic only guesses the bin; exact comparisons with the bins' starts decide.

// `starts` is followed by the greatest value of the last bin. `guide` turns a value into a guess.
typedef struct { Counters counters; global const value *starts; int bins; value first, last; float4 guide; } Running;

#define COUNTING_PARAMETERS global const value *starts, int bins, float4 guide
#define START_COUNTING(counters, output) {counters, starts, bins, starts[0], starts[bins], guide}

INLINE int search(global const value *starts, int bins, value v)
{
    int bin = 0;
    for (int step = 1 << (31 - clz(bins)); step > 0; step /= 2)
        if (bin + step < bins && starts[bin + step] <= v) bin += step;
    return bin;
}

INLINE void add(Running *running, values v, mask valid, long index, long index_step)
{
    const mask inside = valid & FINITE(v) & (v >= running->first) & (v <= running->last);
    const VECTOR(float) place = running->guide.z != 0 ? native_log2(CONVERT(float, v)) - running->guide.x
                                                      : CONVERT(float, v - running->first);
    const VECTOR(int) guess = CONVERT(int, fmin(fmax(place * running->guide.y, 0.0f), running->bins - 1.0f));
    for (int lane = 0; lane < WIDTH; lane++) {
        if (!LANE(INTEGER, inside, lane)) continue;
        const value one = LANE(value, v, lane);
        int bin = LANE(int, guess, lane);
        if (one < running->starts[bin] || one >= running->starts[bin + 1])
            bin = search(running->starts, running->bins, one);
        count_one(&running->counters, bin);
    }
}
