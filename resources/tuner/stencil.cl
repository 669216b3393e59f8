// One explicit step of the heat equation on a square with insulated edges.
// A work-item walks down `rows` cells; with `reuse` it keeps the column's last two values in registers.
kernel void heat_step(global float *restrict next, global const float *restrict now, const float rate)
{
    const int x = get_global_id(0);
    const int top = get_global_id(1) * rows;
    if (x >= SIDE || top >= SIDE)
        return;
    const int left = max(x - 1, 0), right = min(x + 1, SIDE - 1);
    float above = now[max(top - 1, 0) * SIDE + x], centre = now[top * SIDE + x];
    #pragma unroll
    for (int step = 0; step < rows; step++) {
        const int y = top + step;
        if (y < SIDE) {
            if (!reuse) {
                above = now[max(y - 1, 0) * SIDE + x];
                centre = now[y * SIDE + x];
            }
            const float below = now[min(y + 1, SIDE - 1) * SIDE + x];
            const float around = above + below + now[y * SIDE + left] + now[y * SIDE + right];
            next[y * SIDE + x] = centre + rate * (around - 4 * centre);
            above = centre;
            centre = below;
        }
    }
}
