// c = a b, for square matrices of side SIDE. A work-item computes tile_x by tile_y elements.
// Neighbouring work-items take neighbouring columns, so that their reads of b coalesce.
kernel void matrix_product(global float *restrict c, global const float *restrict a,
                           global const float *restrict b)
{
    const int column = get_group_id(0) * block_size_x * tile_x + get_local_id(0);
    const int row = get_global_id(1) * tile_y;
    float sum[tile_y][tile_x] = {{0}};
    for (int k = 0; k < SIDE; k++) {
        #pragma unroll
        for (int y = 0; y < tile_y; y++) {
            const float left = a[(row + y) * SIDE + k];
            #pragma unroll
            for (int x = 0; x < tile_x; x++)
                sum[y][x] += left * b[k * SIDE + column + x * block_size_x];
        }
    }
    #pragma unroll
    for (int y = 0; y < tile_y; y++)
        #pragma unroll
        for (int x = 0; x < tile_x; x++)
            c[(row + y) * SIDE + column + x * block_size_x] = sum[y][x];
}
