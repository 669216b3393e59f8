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

kernel void reduce(global const STORED *data, long offset, constant Layout *layout, global const real *centres,
                   global Partial *partials, global long *results, local Partial *board)
{
    const int team_size = SOLITARY ? 1 : layout->team_size, member = get_local_id(0) & (team_size - 1);
    const long outputs = layout->outputs, team = get_global_id(0) >> popcount(team_size - 1);
    const long share = outputs == 1 ? team : team / outputs, output = team - share * outputs;

    Running running = start(centres, output);
    if (share < layout->shares) walk(&running, data, offset, layout, output, share, member, team_size);
    Partial mine = of_lane(&running, 0);
#if IS_GPU
#pragma unroll
#else
#pragma unroll 1
#endif
    for (int lane = 1; lane < WIDTH; lane++) mine = merge(mine, of_lane(&running, lane));
    mine = merge_team(mine, board, member, team_size);

    if (member > 0 || share >= layout->shares) return;
    if (layout->shares == 1) finish(mine, results, output, outputs, layout->length);
    else partials[team] = mine;
}

// `team_size` is no more than the number of shares.
kernel void gather(constant Layout *layout, global const Partial *partials, global long *results,
                   local Partial *board, int team_size)
{
    const int member = get_local_id(0) & (team_size - 1);
    const long outputs = layout->outputs, team = get_global_id(0) >> popcount(team_size - 1);
    const long output = min(team, outputs - 1);
    Partial mine = partials[member * outputs + output];
    for (long share = member + team_size; share < layout->shares; share += team_size)
        mine = merge(mine, partials[share * outputs + output]);
    mine = merge_team(mine, board, member, team_size);
    if (member == 0 && team < outputs) finish(mine, results, output, outputs, layout->length);
}
