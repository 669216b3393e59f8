// The CPU shape's moves: four particles at a time, each a row of a vector.

typedef GLUE(OFFSET, 16) offset16;
typedef GLUE(FIXED, 16) fixed16;
#define as_fixed16 GLUE(as_, GLUE(FIXED, 16))
#define as_offset16 GLUE(as_, GLUE(OFFSET, 16))
#define FOUR_AT(type, array, slot) (*(global type *)((array) + (slot)))
#define EACH_ROW(three) ((real4)(three, 0)).s0123012301230123

INLINE real16 squared_rows(real16 rows)
{
    const real16 squares = rows * rows, halves = squares + squares.s1032547698badcfe;
    return halves + halves.s23016745ab89efcd;
}

INLINE bool any_of(offset16 mask)
{
    const offset4 four = (mask.lo | mask.hi).lo | (mask.lo | mask.hi).hi;
    return ((four.lo | four.hi).x | (four.lo | four.hi).y) != 0;
}

INLINE void report_blow_up(const World *w, uint slot);

// Does for the group's slots what `displace` does, with the shifts that were left in place of their forces.
INLINE void displace_all(const World *w)
{
    local const Control *c = w->control;
    const Box box = scaled_box(load_box(c->next_box), R(1.0) / FIXED_RANGE), inverse = load_box(c->fixed_per_length);
    const real longest2 = c->longest_move2, safe2 = c->safe_drift2;
    global const fixed4 *before = positions(w);
    global fixed4 *after = positions_on(w, c->position_side ^ 1);
    offset16 is_far = 0;
    for (uint slot = first_slot(w), end = end_slot(w); slot < end; slot += 4) {
        const offset16 exists = ((offset4)(0, 1, 2, 3)).s0000111122223333 < (OFFSET)(end - slot);
        const real16 shift = exists ? FOUR_AT(real16, w->forces, slot) : 0;
        const offset16 is_sound = squared_rows(shift) < longest2;  // false for NaN too
        real16 along = is_sound ? shift : 0;
        if (HAS_Z_TILTS) along -= EACH_ROW((real3)(inverse.xz, inverse.yz, 0)) * along.s22226666aaaaeeee;
        if (HAS_XY) along -= EACH_ROW((real3)(inverse.xy, 0, 0)) * along.s111155559999dddd;
        along *= EACH_ROW(lengths_of(inverse));
        const offset16 hop = GLUE(convert_, GLUE(OFFSET, 16))(along + (along < 0 ? (real16)R(-0.5) : R(0.5)));
        const offset16 from = FOUR_AT(offset16, before, slot), to = as_offset16(as_fixed16(from) + as_fixed16(hop));
        FOUR_AT(offset16, after, slot) = to;

        const offset16 leaves_box = ((from ^ to) & (hop ^ to)) < 0;
        if (any_of(leaves_box | is_sound == 0)) {
            FOUR_AT(int16, tags(w), slot) += convert_int16(leaves_box ? (hop < 0 ? (offset16)-1 : 1) : 0);
            const union { offset16 all; offset4 each[4]; } sound = {is_sound};
#pragma nounroll
            for (uint own = 0; own < 4; own++)
                if (sound.each[own].x == 0) report_blow_up(w, slot + own);
        }
        const real16 gone = GLUE(convert_, GLUE(REAL, 16))(as_offset16(as_fixed16(to) - FOUR_AT(fixed16, w->listed_at, slot)));
        real16 drift = EACH_ROW(lengths_of(box)) * gone;
        if (HAS_XY) drift += EACH_ROW((real3)(box.xy, 0, 0)) * gone.s111155559999dddd;
        if (HAS_Z_TILTS) drift += EACH_ROW((real3)(box.xz, box.yz, 0)) * gone.s22226666aaaaeeee;
        is_far |= exists & squared_rows(drift) > safe2;
    }
    if (HAS_PAIRS && any_of(is_far)) raise_alarm(w, ALARM_MOVED);
}
