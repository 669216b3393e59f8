// Feeds one share of one result's elements to the operation's `add`. layout.py builds the table.

typedef struct { long size, stride, index_step; } Dimension;

typedef struct {
    long outputs, length, shares, share_length, team_size, first_element, first_index, kept_count, rows_count;
    Dimension row;
} Layout;

#define DIMENSIONS(layout) ((global const Dimension *)((layout) + 1))

// Returns the offsets, in memory and in argmin's numbering, of item `number` of these dimensions.
INLINE long2 locate(global const Dimension *dimension, int count, long number)
{
    long2 place = 0;
    for (int d = 0; d < count; d++) {
        long rest = d + 1 < count ? number / dimension[d].size : 0;
        place += (number - rest * dimension[d].size) * (long2)(dimension[d].stride, dimension[d].index_step);
        number = rest;
    }
    return place;
}

INLINE void walk(Running *running, global const STORED *data, long offset, global const Layout *layout,
                 long output, long share, int member, int team_size)
{
    const Dimension row = layout->row;
    const long origin = offset + layout->first_element + locate(DIMENSIONS(layout), layout->kept_count, output).x;
    long done = share * layout->share_length;
    const long end = min(done + layout->share_length, layout->length);
    long row_number = layout->rows_count ? done / row.size : 0;

    for (; done < end; row_number++) {
        const long skipped = done - row_number * row.size;
        const int count = min(row.size - skipped, end - done);
        const long2 place = locate(DIMENSIONS(layout) + layout->kept_count, layout->rows_count, row_number);
        const long at = origin + place.x + skipped * row.stride;
        const long index = layout->first_index + place.y + skipped * row.index_step;
        done += count;

        // Whole aligned vectors lie between `head` and `tail`.
        int head = 0, tail = 0;
        if (row.stride == 1 && count >= 2 * WIDTH) {
            head = -at & (WIDTH - 1);
            tail = head + ((count - head) & -WIDTH);
            const int step = team_size * WIDTH;
            int i = head + member * WIDTH;
#if UNROLL > 1
            for (; i + (UNROLL - 1) * step < tail; i += UNROLL * step) {
                values loaded[UNROLL];
#pragma unroll
                for (int u = 0; u < UNROLL; u++) loaded[u] = load_adjacent(data, at + i + u * step);
#pragma unroll
                for (int u = 0; u < UNROLL; u++)
                    add(running, loaded[u], (mask)(-1), index + (i + u * step) * row.index_step, row.index_step);
            }
#endif
            for (; i < tail; i += step)
                add(running, load_adjacent(data, at + i), (mask)(-1), index + i * row.index_step, row.index_step);
        }
#pragma unroll 1
        for (int side = 0; side < 2; side++) {
            const int stop = side ? count : head;
            for (int i = (side ? tail : 0) + member * WIDTH; i < stop; i += team_size * WIDTH)
                add(running, load_apart(data, at + i * row.stride, row.stride, stop - i),
                    LANES(INTEGER) < (mask)(stop - i), index + i * row.index_step, row.index_step);
        }
    }
}
