// For many short slices, where counters would outweigh the data: a work-item finds one rank's key bit by bit.

kernel void bisect(global const STORED *data, long offset, global const Layout *layout, global ulong *ranks_to_keys,
                   long rank_count)
{
    const long output = get_global_id(0) % layout->outputs, number = get_global_id(0) / layout->outputs;
    if (number >= rank_count) return;
    global ulong *slot = ranks_to_keys + output * rank_count + number;
    key found = 0;
    for (int bit = KEY_BITS - 1; bit >= 0; bit--) {
        Running running = {found | (key)1 << bit, (mask)(0)};
        walk(&running, data, offset, layout, output, 0, 0, 1);
        ulong below = 0;
        for (int lane = 0; lane < WIDTH; lane++) below += LANE(INTEGER, running.below, lane);
        if (below <= *slot) found = running.pivot;
    }
    *slot = found;
}
