// A team of neighbouring work-items reduces one share; `gather` then merges the shares of each result.
// The operation supplies Running, start, add, Partial, of_lane, merge and finish.

INLINE Partial merge_team(Partial mine, local Partial *board, int member, int team_size)
{
#if !SOLITARY
    const int me = get_local_id(0);
    for (int distance = team_size / 2; distance > 0; distance /= 2) {
        if (member >= distance && member < 2 * distance) board[me] = mine;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (member < distance) mine = merge(mine, board[me + distance]);
    }
#endif
    return mine;
}

// `team_size` is no more than the number of shares.
INLINE Partial merge_shares(global const Layout *layout, global const Partial *partials, long output,
                            local Partial *board, int member, int team_size)
{
    const long outputs = layout->outputs, shares = layout->shares;
    Partial mine = partials[member * outputs + output];
    for (long share = member + team_size; share < shares; share += team_size)
        mine = merge(mine, partials[share * outputs + output]);
    return merge_team(mine, board, member, team_size);
}

// With a `last_team_size` there is one result, and no `gather`: the group that ends last does its work.
kernel void reduce(global const STORED *data, long offset, global const Layout *restrict layout,
                   global const real *centres, global Partial *partials, global long *results,
                   local Partial *board, global uint *groups_ended, int last_team_size)
{
    const int team_size = SOLITARY ? 1 : layout->team_size, member = get_local_id(0) & (team_size - 1);
    const long outputs = layout->outputs, shares = layout->shares;
    const long team = get_global_id(0) >> popcount(team_size - 1);
    const long share = outputs == 1 ? team : team / outputs, output = team - share * outputs;

    Running running = start(centres, output);
    if (share < shares) walk(&running, data, offset, layout, output, share, member, team_size);
    Partial mine = of_lane(&running, 0);
#if IS_GPU
#pragma unroll
#else
#pragma unroll 1
#endif
    for (int lane = 1; lane < WIDTH; lane++) mine = merge(mine, of_lane(&running, lane));
    mine = merge_team(mine, board, member, team_size);

    if (member == 0 && share < shares) {
        if (shares == 1) finish(mine, results, output, outputs, layout->length);
        else partials[team] = mine;
    }

#if HAS_DEVICE_FENCE
    local int is_last;
    if (!last_team_size) return;
    if (member == 0) {
        asm volatile("membar.gl;" ::: "memory");
        is_last = atomic_inc(groups_ended) == shares - 1;
        asm volatile("membar.gl;" ::: "memory");
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (!is_last) return;
    mine = merge_shares(layout, partials, 0, board, member & (last_team_size - 1), last_team_size);
    if (member == 0) {
        finish(mine, results, 0, 1, layout->length);
        *groups_ended = 0;
    }
#endif
}

kernel void gather(global const Layout *layout, global const Partial *partials, global long *results,
                   local Partial *board, int team_size)
{
    const int member = get_local_id(0) & (team_size - 1);
    const long outputs = layout->outputs, team = get_global_id(0) >> popcount(team_size - 1);
    const Partial all = merge_shares(layout, partials, min(team, outputs - 1), board, member, team_size);
    if (member == 0 && team < outputs) finish(all, results, team, outputs, layout->length);
}
