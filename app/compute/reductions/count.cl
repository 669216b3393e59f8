// One work-group counts one share of one slice into `cells` totals.

kernel void count(global const STORED *data, long offset, global const Layout *layout, global uint *totals, int cells,
                  local uint *near, int near_count, COUNTING_PARAMETERS)
{
    const int member = get_local_id(0), team_size = SOLITARY ? 1 : get_local_size(0);
    const long share = get_group_id(0) / layout->outputs, output = get_group_id(0) % layout->outputs;
    const Counters counters = {near, totals + 2 * output * cells, near_count};
    for (int cell = member; cell < near_count; cell += team_size) near[cell] = 0;
    if (!SOLITARY) barrier(CLK_LOCAL_MEM_FENCE);

    Running running = START_COUNTING(counters, output);
    walk(&running, data, offset, layout, output, share, member, team_size);

    if (!SOLITARY) barrier(CLK_LOCAL_MEM_FENCE);
    for (int cell = member; cell < near_count; cell += team_size)
        if (near[cell]) add_to_total(counters.totals, cell, near[cell]);
}
