// The CPU shape's moves: four particles at a time, each a row of a vector.

typedef GLUE(OFFSET, 16) offset16;
typedef GLUE(FIXED, 16) fixed16;
#define as_fixed16 GLUE(as_, GLUE(FIXED, 16))
#define as_offset16 GLUE(as_, GLUE(OFFSET, 16))
#define EACH_ROW(type, x, y, z) (type)(x, y, z, 0, x, y, z, 0, x, y, z, 0, x, y, z, 0)

INLINE real16 squared_rows(real16 rows)
{
    const real16 squares = rows * rows, halves = squares + squares.s1032547698badcfe;
    return halves + halves.s23016745ab89efcd;
}

INLINE void displace(const World *w, const Particle *p, fixed4 listed_at, real3 shift);

// Does for the group's slots what `displace` does, with the shifts that were left in place of their forces.
INLINE void displace_all(const World *w)
{
    local const Control *c = w->control;
    const Box box = scaled_box(load_box(c->next_box), R(1.0) / FIXED_RANGE), inverse = load_box(c->fixed_per_length);
    const real longest2 = c->longest_move2, safe2 = c->safe_drift2;
    global const OFFSET *old = (global const OFFSET *)positions(w);
    global FIXED *new = (global FIXED *)positions_on(w, c->position_side ^ 1);
    offset16 is_far = 0;
    for (uint slot = first_slot(w), end = end_slot(w); slot < end; slot += 4) {
        if (slot + 4 <= end) {
            const real16 shift = vload16(slot / 4, (global const real *)w->forces);
            const offset16 is_sound = squared_rows(shift) < longest2;
            real16 along = is_sound ? shift : 0;
            if (HAS_Z_TILTS) along -= EACH_ROW(real16, inverse.xz, inverse.yz, 0) * along.s22226666aaaaeeee;
            if (HAS_XY) along -= EACH_ROW(real16, inverse.xy, 0, 0) * along.s111155559999dddd;
            along *= EACH_ROW(real16, inverse.x, inverse.y, inverse.z);
            const offset16 hop = GLUE(convert_, GLUE(OFFSET, 16))(along + copysign((real16)R(0.5), along));
            const offset16 from = vload16(slot / 4, old);
            const fixed16 to = as_fixed16(from) + as_fixed16(hop);
            if (!any(((from ^ as_offset16(to)) & (hop ^ as_offset16(to))) | ~is_sound)) {
                vstore16(to, slot / 4, new);
                const real16 gone = GLUE(convert_, GLUE(REAL, 16))(as_offset16(to - vload16(slot / 4, (global const FIXED *)w->listed_at)));
                real16 drift = EACH_ROW(real16, box.x, box.y, box.z) * gone;
                if (HAS_XY) drift += EACH_ROW(real16, box.xy, 0, 0) * gone.s111155559999dddd;
                if (HAS_Z_TILTS) drift += EACH_ROW(real16, box.xz, box.yz, 0) * gone.s22226666aaaaeeee;
                is_far |= squared_rows(drift) > safe2;
                continue;
            }
        }
        for (uint own = slot; own < min(slot + 4, end); own++) {  // one leaves the box or blows up, or they are not four
            const Particle p = {.slot = own, .at = positions(w)[own]};
            displace(w, &p, w->listed_at[own], w->forces[own].xyz);
        }
    }
    if (HAS_PAIRS && any(is_far)) raise_alarm(w, ALARM_MOVED);
}
