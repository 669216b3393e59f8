// Sums and scans among work-items and among groups. Every order of addition is fixed.
// A "warp" is 32 neighbouring work-items; only with INLINE_PTX does the hardware have to agree.

#define WARP (GROUP_SIZE < 32 ? GROUP_SIZE : 32)
#define WARPS (GROUP_SIZE / WARP)
#define COUNTING_SIZE (MAX_GROUPS + WARPS + (INLINE_PTX ? 0 : GROUP_SIZE))

INLINE void group_barrier(void)
{
#if GROUP_SIZE > 1
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#endif
}

#if INLINE_PTX
INLINE uint swap_bits(uint bits, uint distance)
{
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(bits) : "r"(distance));
    return bits;
}
#endif

// The sum over `width` neighbouring work-items, valid in the first. The whole group must call it.
INLINE sum_t team_sum(const World *w, sum_t value, const uint width)
{
    if (width == 1) return value;
#if INLINE_PTX
#pragma unroll
    for (uint distance = width / 2; distance > 0; distance /= 2) {
#if DOUBLE_PRECISION || DOUBLE_SUMS
        const uint2 halves = as_uint2(value);
        value += as_double((uint2)(swap_bits(halves.x, distance), swap_bits(halves.y, distance)));
#else
        value += as_float(swap_bits(as_uint(value), distance));
#endif
    }
#else
    local sum_t *values = w->scratch + WARPS * SUM_COUNT;
    values[member()] = value;
    group_barrier();
    if (member() % width == 0)
        for (uint k = 1; k < width; k++) value += values[member() + k];
    group_barrier();
#endif
    return value;
}

// The sum over `width` neighbouring work-items, up to and with this one. The whole group must call it, and meet at a
// barrier before it does again.
INLINE uint running_sum(const World *w, uint value, const uint width)
{
    const uint lane = member() % width;
#if INLINE_PTX
#pragma unroll
    for (uint distance = 1; distance < width; distance *= 2) {
        uint below;
        asm volatile("shfl.sync.up.b32 %0, %1, %2, 0, 0xffffffff;" : "=r"(below) : "r"(value), "r"(distance));
        if (lane >= distance) value += below;
    }
#else
    local uint *values = w->counting + MAX_GROUPS + WARPS;
    values[member()] = value;
    group_barrier();
    for (uint k = 1; k <= lane; k++) value += values[member() - k];
#endif
    return value;
}

// The sum of `value` over the work-items before this one. The whole group must call it.
INLINE uint group_offset(const World *w, uint value)
{
#if GROUP_SIZE == 1
    return 0;
#else
    const uint lane = member() % WARP, warp = member() / WARP;
    local uint *warp_totals = w->counting + MAX_GROUPS;
    uint inclusive = running_sum(w, value, WARP);
    if (lane == WARP - 1) warp_totals[warp] = inclusive;
    group_barrier();
    for (uint k = 0; k < warp; k++) inclusive += warp_totals[k];
    return inclusive - value;
#endif
}

// A sum has a part from each group, or else from each PORTION of slots. Its bits then do not depend on the groups.
INLINE uint part_count(const World *w) { return PORTION ? (w->count + PORTION - 1) / max(PORTION, 1) : w->groups; }
INLINE uint part_room(const World *w) { return PORTION ? part_count(w) : MAX_GROUPS; }

INLINE global sum_t *partial_sums(const World *w, uint phase_number)
{
    return w->partials + (phase_number & 1) * SUM_COUNT * part_room(w);
}

#if PORTION
// For the end of each turn, in which `width` work-items take a portion, or a lone one takes `taken` slots of it.
INLINE void publish_portions(const World *w, sum_t *sums, const uint count, uint slot, const uint taken, const uint width)
{
    if (GROUP_SIZE == 1 && (slot + taken) % PORTION != 0 && slot + taken < end_slot(w)) return;
#pragma unroll
    for (uint k = 0; k < count; k++) {
        const sum_t part = team_sum(w, sums[k], GROUP_SIZE == 1 ? 1 : width);
        if (member() % width == 0 && slot < end_slot(w))
            partial_sums(w, w->control->phases_done)[k * part_room(w) + slot / PORTION] = part;
        sums[k] = 0;
    }
}
#endif

// Publishes this group's part of the first `count` sums.
INLINE void publish_sums(const World *w, const sum_t *sums, const uint count)
{
    if (count == 0) return;
#pragma unroll
    for (uint k = 0; k < count; k++) {
        const sum_t of_warp = team_sum(w, sums[k], WARP);
        if (member() % WARP == 0) w->scratch[k * WARPS + member() / WARP] = of_warp;
    }
    group_barrier();
    for (uint k = member(); k < count; k += GROUP_SIZE) {
        sum_t of_group = 0;
#pragma unroll
        for (uint warp = 0; warp < WARPS; warp++) of_group += w->scratch[k * WARPS + warp];
        partial_sums(w, w->control->phases_done)[k * MAX_GROUPS + w->group] = of_group;
    }
}

// Every group adds up all parts itself, which saves a second barrier.
INLINE void collect_sums(const World *w, uint count)
{
    global const sum_t *partials = partial_sums(w, w->control->phases_done);
    for (uint first = 0; first < count; first += WARPS) {
        const uint k = first + member() / WARP;
        sum_t total = 0;
        const uint groups = k < count ? part_count(w) : 0;
        for (uint group = member() % WARP; group < groups; group += 6 * WARP) {
            sum_t parts[6];  // all asked for before any is used, so that their latencies overlap
#pragma unroll
            for (uint n = 0; n < 6; n++) parts[n] = group + n * WARP < groups ? partials[k * part_room(w) + group + n * WARP] : 0;
            total += ((parts[0] + parts[1]) + (parts[2] + parts[3])) + (parts[4] + parts[5]);
        }
        total = team_sum(w, total, WARP);
        if (k < count && member() % WARP == 0) w->control->totals[k] = total;
    }
}
