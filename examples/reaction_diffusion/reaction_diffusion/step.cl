// One Euler step of Gray and Scott's u + 2v -> 3v on a periodic grid. A work-item does ROWS cells.
kernel void advance(global const float2 *now, global float2 *next, float feed, float kill) {
    int x = get_global_id(0), n = get_global_size(0), wrap = n - 1;
    for (int row = 0; row < ROWS; row++) {
        int y = get_global_id(1) * ROWS + row;
        float2 c = now[y * n + x];
        float2 around = now[y * n + (x + 1 & wrap)] + now[y * n + (x - 1 & wrap)]
                      + now[(y + 1 & wrap) * n + x] + now[(y - 1 & wrap) * n + x];
        float rate = c.x * c.y * c.y;
        float2 reaction = (float2)(feed * (1 - c.x) - rate, rate - (feed + kill) * c.y);
        next[y * n + x] = c + (float2)(0.16f, 0.08f) * (around - 4 * c) + reaction;
    }
}
