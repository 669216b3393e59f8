// A survey of lines finds the range of their widths, and the multipoles that describe their distant wings.
// The third axis of every launch counts states.

typedef struct { uint first_line, end_line, cell; } Chunk;

// least: width, -width, variance, -variance, shift, -shift, Voigt half width, the same before widening.
// sums: strength, and the multipoles 1 to 7.
typedef struct { float8 least, sums; } Summary;

static inline float voigt_half_width(float variance, float width)
{
    return 0.5346f * width + sqrt(0.2166f * width * width + 2.0f * M_LN2_F * variance);
}

static inline Summary with_line(Summary summary, Line line, Cell cell)
{
    const float scale = cell.inverse_reach;
    const float2 z = scale * (float2)(line.centre - cell.centre + line.offset, line.width);
    summary.sums += line.strength * multipoles(z, line.variance * scale * scale);
    if (line.strength > 0.0f)
        summary.least = min(summary.least, (float8)(line.width, -line.width, line.variance, -line.variance,
                                                    line.shift, -line.shift, voigt_half_width(line.variance, line.width),
                                                    voigt_half_width(line.doppler_variance, line.width)));
    return summary;
}

kernel __attribute__((reqd_work_group_size(SURVEY_GROUP, 1, 1)))
void survey_chunks(LINE_PARAMETERS, global const Cell *cells, global const Chunk *chunks, uint first_chunk,
                   uint chunk_count, global Summary *out)
{
    local Summary shared[SURVEY_GROUP];
    GO_TO_STATE(get_global_id(2));
    const uint item = get_local_id(0), number = first_chunk + get_group_id(0);
    const Chunk chunk = chunks[number];
    const Cell cell = cells[chunk.cell];
    Summary summary = {(float8)INFINITY, (float8)0.0f};
    for (uint index = chunk.first_line + item; index < chunk.end_line; index += SURVEY_GROUP)
        summary = with_line(summary, load_line(LINES, index), cell);
    shared[item] = summary;
    for (uint stride = SURVEY_GROUP / 2; stride > 0; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < stride) {
            shared[item].least = min(shared[item].least, shared[item + stride].least);
            shared[item].sums += shared[item + stride].sums;
        }
    }
    if (item == 0) out[get_global_id(2) * chunk_count + number] = shared[0];
}

static inline float combined(uint field, float a, float b) { return field < 8 ? fmin(a, b) : a + b; }

// CELL_ROWS work-items for each of the 16 numbers of a cell's summary.
kernel __attribute__((reqd_work_group_size(16 * CELL_ROWS, 1, 1)))
void survey_cells(global const Cell *cells, global const float *restrict of_chunks, global float *restrict of_cells)
{
    local float shared[16 * CELL_ROWS];
    of_chunks += get_global_id(2) * 16 * cells[get_num_groups(0) - 1].end_chunk;
    const Cell cell = cells[get_group_id(0)];
    const uint item = get_local_id(0), field = item % 16;
    float value = field < 8 ? INFINITY : 0.0f;
    for (uint chunk = cell.first_chunk + item / 16; chunk < cell.end_chunk; chunk += CELL_ROWS)
        value = combined(field, value, of_chunks[16 * chunk + field]);
    shared[item] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < 16) {
        for (int row = 1; row < CELL_ROWS; row++) value = combined(field, value, shared[16 * row + field]);
        of_cells[16 * (get_global_id(2) * get_num_groups(0) + get_group_id(0)) + field] = value;
    }
}

// The wings of the images that lie a whole number of periods beyond reach / q, by Euler and Maclaurin.
static inline float wings_beyond(float8 m, float q, float reach)
{
    const float8 k = (float8)(1.0f, 1.0f, 2.0f, 3.0f, 4.0f, 5.0f, 6.0f, 7.0f);
    return reach * series(m / k, q) - q * q / (24.0f * reach) * series(m * (k + 1.0f), q);
}

// So many on each side are summed singly, which leaves under 3e-6 of the wing of a line at the margin's edge.
#define IMAGES 5

// A sum, a maximum and two minima.
static inline float4 joined(float4 a, float4 b) { return (float4)(a.x + b.x, fmax(a.y, b.y), fmin(a.zw, b.zw)); }

// What the matrix lacks at each node: the wings of far lines, less those of the periodic images of near ones.
// One more work-group ends the result's row with the `Findings` of shape.py, whose extremes it only resets.
kernel __attribute__((reqd_work_group_size(WING_GROUP, 1, 1)))
void sum_wings(global const Cell *cells, global const Summary *summaries, uint cell_count, float node_spacing,
               global float *wings, uint points, global float *result)
{
    local float4 shared[WING_GROUP];
    const uint item = get_local_id(0), nodes = get_num_groups(0) - 1, state = get_global_id(2);
    const float node = ((int)get_group_id(0) - 1) * node_spacing;
    const bool is_last = get_group_id(0) == nodes;
    float4 own = (float4)(0.0f, 0.0f, INFINITY, INFINITY);
    for (uint index = item; index < cell_count; index += WING_GROUP) {
        const Cell cell = cells[index];
        const float8 m = summaries[state * cell_count + index].sums;
        const float d = node - cell.position, r = cell.reach;
        if (is_last) {
            const float2 narrowest = summaries[state * cell_count + index].least.s67;
            const float height = cell.is_outer && m.s0 > 0.0f ? 0.5f * m.s0 / narrowest.x : 0.0f;
            if (cell.is_near) own = joined(own, (float4)(m.s0, height, narrowest));
            continue;
        }
        float value;
        if (cell.is_near) {
            value = wings_beyond(m, r / (d - IMAGES - 0.5f), r) - wings_beyond(m, r / (d + IMAGES + 0.5f), r);
            #pragma unroll
            for (int image = IMAGES; image > 0; image--)
                value -= wing(m, r / (d - image)) + wing(m, r / (d + image));
        } else {
            value = wing(m, r / d);
        }
        own.x += value * cell.inverse_reach;
    }
    shared[item] = own;
    for (uint stride = WING_GROUP / 2; stride > 0; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < stride) shared[item] = joined(shared[item], shared[item + stride]);
    }
    if (item == 0 && is_last) {
        global float *found = result + (size_t)state * (points + FINDINGS) + points;
        vstore8((float8)(shared[0], 0.0f, 0.0f, INFINITY, INFINITY), 0, found);
        found[8] = 0.0f;
    }
    if (item == 0 && !is_last) wings[state * nodes + get_group_id(0)] = M_1_PI_F * shared[0].x;
}
