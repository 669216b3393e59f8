// Copies what a run needs to go on, from the sides that the last launch left it on. The host queues it behind
// that launch, so it costs no time of its own. The parts follow one another, each `count` long.
kernel void save_state(global const Control *c, global const fixed4 *positions, global const real4 *velocities,
                       global const real4 *memory, global const int4 *tags, global const real *properties,
                       uint count, uint stride, global fixed4 *saved)
{
    const uint slot = get_global_id(0);
    if (slot >= count) return;
    saved[slot] = positions[c->position_side * stride + slot];
    global real4 *vectors = (global real4 *)(saved + count);
    vectors[slot] = velocities[c->side * stride + slot];
    if (HAS_MEMORY) vectors[count + slot] = memory[slot];
    global int4 *saved_tags = (global int4 *)(vectors + (1 + HAS_MEMORY) * count);
    saved_tags[slot] = tags[c->side * stride + slot];
    global real *changing = (global real *)(saved_tags + count);
    for (ulong k = 0; k < CHANGING_PROPERTY_COUNT; k++)
        changing[k * count + slot] = properties[(c->side * PROPERTY_COUNT + k) * stride + slot];
}
