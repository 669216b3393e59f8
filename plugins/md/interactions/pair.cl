// A pair law, cut off and shifted.

INLINE void pair_term(const World *w, const Pair *pair, PairTerm *term)
{
    PairTerm own = OWN(law)(w, pair, pair->r2);
#if SHIFT_FORCE
    const vreal r = sqrt(pair->r2);
    own.energy += FORCE_AT_CUTOFF * r;
    own.slope -= FORCE_AT_CUTOFF * reciprocal(r);
#endif
    const vmask inside = within(pair, CUTOFF2);
    term->energy += inside ? own.energy - ENERGY_SHIFT : 0;
    term->slope += inside ? own.slope : 0;
    term->curvature += inside ? own.curvature : 0;
}
