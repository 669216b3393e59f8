#define MOST_NEIGHBOURS 12
#define MOST_SHELLS 8

// Q6 or |psi6| over the nearest neighbours. By the addition theorem its square is the mean, over pairs of
// bonds, of Legendre's P6 of the angle between them, or in 2D of cos(6 angle): no harmonics are needed.
// The fourth component of a position holds the bits of the particle's index.
// The hint stops CPU compilers from running work-items in lock step, which these loops make four times slower.
__attribute__((vec_type_hint(float4)))
kernel void local_order(int count, global const float4 *sorted, global const int *starts, int4 grid,
                        int4 periodic, float16 box, float cell_width, int is_flat, global float *order) {
    int i = get_global_id(0);
    if (i >= count) return;
    int wanted = is_flat ? 6 : 12;
    float4 own = sorted[i];
    int4 home = cell_of(own, grid);
    float4 nearest[MOST_NEIGHBOURS];  // the bond and its square, shortest first
    int whose[MOST_NEIGHBOURS], found = 0;

    for (int shell = 0; shell <= MOST_SHELLS; shell++) {
        int depth = is_flat ? 0 : shell;
        for (int z = -depth; z <= depth; z++)
            for (int y = -shell; y <= shell; y++)
                for (int x = -shell; x <= shell; x += abs(y) == shell || abs(z) == shell ? 1 : 2 * shell) {
                    int4 cell = home + (int4)(x, y, z, 0);
                    float3 shift;
                    if (!wrap_cell(&cell, grid, periodic, &shift)) continue;
                    int index = cell_index(cell, grid), end = starts[index + 1];
                    for (int j = starts[index]; j < end; j++) {
                        float4 other = sorted[j];
                        float3 d = to_space(other.xyz - own.xyz + shift, box);
                        float r2 = dot(d, d);
                        if (r2 == 0) continue;
                        // Ties go to the lower index, so that the order within a cell does not matter.
                        int place = found, name = as_int(other.w);
                        while (place > 0 && (r2 < nearest[place - 1].w ||
                                             (r2 == nearest[place - 1].w && name < whose[place - 1]))) {
                            if (place < wanted) {
                                nearest[place] = nearest[place - 1];
                                whose[place] = whose[place - 1];
                            }
                            place--;
                        }
                        if (place < wanted) {
                            nearest[place] = (float4)(d, r2);
                            whose[place] = name;
                        }
                        found = min(found + 1, wanted);
                    }
                }
        if (found == wanted && nearest[wanted - 1].w <= shell * cell_width * shell * cell_width) break;
    }

    float sum = found;
    for (int a = 0; a < found; a++) nearest[a].xyz *= rsqrt(nearest[a].w);
    for (int a = 0; a < found; a++)
        for (int b = 0; b < a; b++) {
            float cosine = dot(nearest[a].xyz, nearest[b].xyz), c = cosine * cosine;
            sum += 2 * (is_flat ? ((32 * c - 48) * c + 18) * c - 1 : (((231 * c - 315) * c + 105) * c - 5) / 16);
        }
    order[as_int(own.w)] = found < wanted ? 0 : min(sqrt(max(sum, 0.0f)) / wanted, 1.0f);
}
