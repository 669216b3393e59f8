// The lineshape distribution matrix: one periodic row of bins for each pair of Gauss and Lorentz nodes.
// Every sum is of integers, so the order in which lines arrive changes nothing.

#define MATRIX_UNIT 0x1p60f
#define TILE_UNIT 0x1p30f

// The third axis of a launch counts the members, whose rows follow one another in every buffer.
#define MEMBERS global const Member *restrict members
#define TAKE_MEMBER                                  \
    const Member member = members[get_global_id(2)]; \
    const Matrix m = member.matrix
#define ROWS_BEFORE(rows) (get_global_id(2) * (rows) * m.size)
#define NODES_BEFORE (get_global_id(2) * (2 * member.pairs + 1))

// Empties the matrices. It also stores the first state, which saves a single one two copies from the host.
kernel void begin(Gas gas, Member member, global Gas *gases, global Member *members, global long2 *matrix)
{
    for (int turn = 0; turn < 4; turn++) matrix[turn * get_global_size(0) + get_global_id(0)] = 0;
    if (get_global_id(0) == 0) {
        *gases = gas;
        *members = member;
    }
}

#if WIDE_ATOMICS
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

static inline void add_to_matrix(global long *cell, float share)
{
    const long value = convert_long(share * MATRIX_UNIT);
#if WIDE_ATOMICS
    atom_add(cell, value);
#else
    global uint *words = (global uint *)cell;
    const uint low = (uint)value, before = atomic_add(words, low);
    atomic_add(words + 1, (uint)(value >> 32) + (before + low < before));
#endif
}

static inline float node_at(Axis axis, int node) { return axis.start + axis.scale * expm1(node * axis.step); }

// log1p to about 5e-6 of its value, at a quarter of the cost.
static inline float quick_log1p(float x)
{
#if QUICK_LOG
    const float usual = M_LN2_F * native_log2(1.0f + x);
#else
    const float usual = log(1.0f + x);
#endif
    return x < 0.04f ? x * (1.0f + x * (-1.0f / 2 + x * (1.0f / 3 - x * (1.0f / 4)))) : usual;
}

// The Lagrange weights of up to four neighbouring nodes. Returns the first of them.
static inline int stencil(Axis axis, float value, float weights[4])
{
    // Only a line that was too weak for any survey to see can lie beyond the axis.
    float t = quick_log1p((value - axis.start) * (1.0f / axis.scale)) * (1.0f / axis.step);
    t = clamp(t, -1.0f, (float)axis.nodes);
    const int first = clamp((int)t - 1, 0, max(axis.nodes - 4, 0));
    t -= first;
    // Newton's forward differences, of which a short axis has only the first few.
    const float c1 = t * (axis.nodes > 1 ? 1.0f : 0.0f);
    const float c2 = c1 * (t - 1.0f) * (axis.nodes > 2 ? 1.0f / 2 : 0.0f);
    const float c3 = c2 * (t - 2.0f) * (axis.nodes > 3 ? 1.0f / 3 : 0.0f);
    weights[0] = 1.0f - c1 + c2 - c3;
    weights[1] = c1 - 2.0f * c2 + 3.0f * c3;
    weights[2] = c2 - 3.0f * c3;
    weights[3] = c3;
    return first;
}

// The bin at or below centre + offset. The fused product keeps the digits that rounding would lose.
static inline int bin_of(Matrix m, float centre, float offset, float *fraction)
{
    const float whole = floor(centre * m.bins_per_wavenumber);
    const float rest = fma(centre, m.bins_per_wavenumber, -whole) + offset * m.bins_per_wavenumber;
    const float carried = floor(rest);
    *fraction = rest - carried;
    return (int)(whole - m.origin) + (int)carried;
}

static inline float4 cubic_spline(float t)
{
    const float s = 1.0f - t;
    return (float4)(s * s * s, 4.0f + t * t * (3.0f * t - 6.0f), 4.0f + s * s * (3.0f * s - 6.0f), t * t * t)
         * (1.0f / 6.0f);
}

static inline void add_to_tile(local int *cell, int copies, float4 shares)
{
#if SPREAD_GROUP == 1
    vstore4(vload4(0, cell) + convert_int4(shares + copysign((float4)0.5f, shares)), 0, cell);
#else
    const int4 values = convert_int4_rte(shares);
    atomic_add(cell, values.x);
    atomic_add(cell + copies, values.y);
    atomic_add(cell + 2 * copies, values.z);
    atomic_add(cell + 3 * copies, values.w);
#endif
}

// A part of the matrix in local memory. Dense lines span few bins and would queue for them, so each cell
// then has up to 32 copies.
typedef struct { int first_bin, bins, copies; float per_strength; } Tile;

static inline __attribute__((always_inline))
void add_line(Line line, Matrix m, global long *matrix, Tile tile, local int *words)
{
    float gauss[4], lorentz[4], t;
    const int first_plane = stencil(m.gauss, line.variance, gauss) * m.lorentz.nodes
                          + stencil(m.lorentz, line.width, lorentz);
    const int bin = bin_of(m, line.centre, line.offset, &t) - 1, mask = m.size - 1;
    if (bin >= tile.first_bin && bin + 4 <= tile.first_bin + tile.bins) {
        const float4 spline = cubic_spline(t) * (line.strength * tile.per_strength);
        const int row = tile.bins * tile.copies, copy = get_local_id(0) & (tile.copies - 1);
        local int *first = words + first_plane * row + (bin - tile.first_bin) * tile.copies + copy;
        #pragma unroll
        for (int g = 0; g < 4; g++) {
            if (g >= m.gauss.nodes) break;
            #pragma unroll
            for (int l = 0; l < 4; l++) {
                if (l >= m.lorentz.nodes) break;
                add_to_tile(first + (g * m.lorentz.nodes + l) * row, tile.copies, spline * (gauss[g] * lorentz[l]));
            }
        }
    } else {
        const float4 spline = cubic_spline(t) * (line.strength * m.inverse_capacity);
        #pragma unroll
        for (int g = 0; g < 4; g++) {
            if (g >= m.gauss.nodes) break;
            #pragma unroll
            for (int l = 0; l < 4; l++) {
                if (l >= m.lorentz.nodes) break;
                const float4 shares = spline * (gauss[g] * lorentz[l]);
                global long *row = matrix + (size_t)(first_plane + g * m.lorentz.nodes + l) * m.size;
                add_to_matrix(row + (bin & mask), shares.x);
                add_to_matrix(row + ((bin + 1) & mask), shares.y);
                add_to_matrix(row + ((bin + 2) & mask), shares.z);
                add_to_matrix(row + ((bin + 3) & mask), shares.w);
            }
        }
    }
}

// A group of one cannot use a CPU's vector units, which the survey's own kernel does.
#define SPREAD_SURVEYS (SPREAD_GROUP > 1)
// Of a summary, only the last so many numbers are needed once the matrix has its size.
#define FIELDS 10
#define LANES (SPREAD_GROUP < 16 ? SPREAD_GROUP : 16)

// Leaves in shared[field * SPREAD_GROUP + lane] what the work-items lane, lane + LANES ... had put there.
static inline void gather_lanes(local float *shared, int fields)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int place = get_local_id(0); place < fields * LANES; place += SPREAD_GROUP) {
        const int field = place / LANES;
        local float *values = shared + field * SPREAD_GROUP + place % LANES;
        float value = values[0];
        for (int other = LANES; other < SPREAD_GROUP; other += LANES)
            value = combined(16 - fields + field, value, values[other]);
        values[0] = value;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Most lines of a long list are too weak to change the tile, yet a GPU would take each through every step
// beside its strong neighbours. So the others are listed first. While that is done, the tile's words hold a
// count for each work-item, one for each LANES of them, and the exponent of each line's strength.
#define COUNTS (SPREAD_GROUP + SPREAD_GROUP / LANES)
#define EXPONENT(strength) (uchar)(as_uint(strength) >> 23)

// Ends `words` with the numbers of the lines whose exponent is at least `least`, in order, and returns how
// many they are. If that is over `most`, it lists none and returns `lines`.
static inline __attribute__((always_inline)) int sift(local int *words, int lines, uchar least, int most)
{
    local const uchar *exponents = (local const uchar *)(words + COUNTS);
    const int item = get_local_id(0), share = (lines + SPREAD_GROUP - 1) / SPREAD_GROUP | 1;  // odd, for the banks
    const int first = item * share, end = min(first + share, lines);
    int own = 0, before = 0, all = 0;
    for (int line = first; line < end; line++) own += exponents[line] >= least;
    words[item] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int other = item - item % LANES; other < item; other++) before += words[other];
    if (item % LANES == LANES - 1) words[SPREAD_GROUP + item / LANES] = before + own;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int part = 0; part < SPREAD_GROUP / LANES; part++) {
        all += words[SPREAD_GROUP + part];
        before += part < item / LANES ? words[SPREAD_GROUP + part] : 0;
    }
    if (all <= most) {
        local ushort *next = (local ushort *)(words + TILE_WORDS) - all + before;
        for (int line = first; line < end; line++)
            if (exponents[line] >= least) *next++ = line;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return all <= most ? all : lines;
}

// A work-group spreads one chunk of neighbouring lines into a tile, and then adds the tile to the matrix.
// On the way it surveys them, so that each line comes from memory once.
kernel __attribute__((reqd_work_group_size(SPREAD_GROUP, 1, 1)))
void spread_lines(LINE_PARAMETERS, global const Cell *restrict cells, global const Chunk *restrict chunks,
                  uint first_chunk, global Summary *restrict summaries, MEMBERS, global long *restrict matrix)
{
    local int words[TILE_WORDS > FIELDS * SPREAD_GROUP ? TILE_WORDS : FIELDS * SPREAD_GROUP];
    TAKE_MEMBER;
    GO_TO_STATE(get_global_id(2));
    summaries += get_global_id(2) * member.chunks;
    matrix += ROWS_BEFORE(2 * member.pairs);
    const int item = get_local_id(0), planes = m.gauss.nodes * m.lorentz.nodes;
    const uint number = first_chunk + get_group_id(0);
    const Chunk chunk = chunks[number];
    const Cell cell = cells[chunk.cell];
    const int lines = chunk.end_line - chunk.first_line;

#if SPREAD_SURVEYS
    local float *shared = (local float *)words;
    float total = 0.0f;
    const bool may_sift = lines >= 4 * SPREAD_GROUP && COUNTS + lines / 2 + 2 <= TILE_WORDS;
    #pragma unroll 4
    for (int line = item; line < (cell.is_near ? lines : 0); line += SPREAD_GROUP) {
        const float strength = load_strength(LINES, chunk.first_line + line);
        total += strength;
        if (may_sift) ((local uchar *)(words + COUNTS))[line] = EXPONENT(strength);
    }
    shared[item] = total;
    gather_lanes(shared, 1);
    total = 0.0f;
    for (int lane = 0; lane < LANES; lane++) total += shared[lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    const bool is_empty = total < NEGLIGIBLE_STRENGTH;
    const float2 shifts = (float2)(m.least_shift, m.most_shift);
    Summary summary = {(float8)INFINITY, (float8)0.0f};
#else
    const float total = summaries[number].sums.s0;
    const bool is_empty = total < NEGLIGIBLE_STRENGTH;
    if (is_empty) return;
    const float2 shifts = (float2)(summaries[number].least.s4, -summaries[number].least.s5);
#endif

    float t;
    Tile tile = {bin_of(m, centres[chunk.first_line], shifts.x, &t) - 2, 0, 1, TILE_UNIT / total};
    const int span = is_empty ? 0 : bin_of(m, centres[chunk.end_line - 1], shifts.y, &t) + 4 - tile.first_bin;
    tile.bins = span > 8 * lines ? 0 : min(span, TILE_WORDS / planes);
    const float weakest = is_empty ? INFINITY : total * (0.5f / TILE_UNIT);  // the shares of others round to 0
    const int tile_cells = tile.bins * planes;
    int count = lines;
#if SPREAD_SURVEYS
    // Within so few bins, the lines left out lie deep under the wings of the rest, and need no survey either.
    if (may_sift && !is_empty && tile.bins == span)
        count = sift(words, lines, EXPONENT(weakest), min(lines / 2, 2 * (TILE_WORDS - tile_cells)));
#endif
    const int room = min(TILE_WORDS - (count < lines ? (count + 1) / 2 : 0), WORDS_PER_LINE * count);
    while (tile.copies < min(32, SPREAD_GROUP) && 2 * tile.copies * tile_cells <= room) tile.copies *= 2;
    for (int word = item; word < tile_cells * tile.copies; word += SPREAD_GROUP) words[word] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int turn = item; turn < count; turn += SPREAD_GROUP) {
#if SPREAD_SURVEYS
        local const ushort *listed = (local const ushort *)(words + TILE_WORDS);
        const Line line = load_line(LINES, chunk.first_line + (count < lines ? listed[turn - count] : turn));
        summary = with_line(summary, line, cell);
        if (line.strength < weakest) continue;
        if (tile.copies == 32)  // with this a constant, a line's atomics share their addresses
            add_line(line, m, matrix, (Tile){tile.first_bin, tile.bins, 32, tile.per_strength}, words);
        else
            add_line(line, m, matrix, tile, words);
#else
        const uint index = chunk.first_line + turn;
        if (load_strength(LINES, index) >= weakest) add_line(load_line(LINES, index), m, matrix, tile, words);
#endif
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const float from_tile = total * m.inverse_capacity / TILE_UNIT;
    for (int place = item; place < tile_cells; place += SPREAD_GROUP) {
        int sum = 0;
        for (int copy = 0; copy < tile.copies; copy++)
            sum += words[place * tile.copies + ((copy + item) & (tile.copies - 1))];
        if (sum != 0) {
            const int plane = place / tile.bins, bin = tile.first_bin + place - plane * tile.bins;
            add_to_matrix(matrix + (size_t)plane * m.size + (bin & (m.size - 1)), sum * from_tile);
        }
    }

#if SPREAD_SURVEYS
    barrier(CLK_LOCAL_MEM_FENCE);
    float fields[16];
    vstore16((float16)(summary.least, summary.sums), 0, fields);
    #pragma unroll
    for (int field = 0; field < FIELDS; field++) shared[field * SPREAD_GROUP + item] = fields[16 - FIELDS + field];
    gather_lanes(shared, FIELDS);
    for (int field = item; field < 16; field += SPREAD_GROUP) {
        local const float *values = shared + max(field - (16 - FIELDS), 0) * SPREAD_GROUP;
        float value = values[0];
        for (int lane = 1; lane < LANES; lane++) value = combined(field, value, values[lane]);
        ((global float *)(summaries + number))[field] = value;
    }
#endif
}
