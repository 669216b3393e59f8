// The velocity holds the last move. When the next one opposes it, the step was too long.

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    const real3 downhill = OWN(at_most)(STEP_FACTOR * DT * p->force, LONGEST_MOVE);
    SUM(AGREEMENT) += dot3(downhill, p->velocity);
    p->velocity = downhill;
    *shift += downhill;
}

INLINE void after_move(const World *w)
{
    STEP_FACTOR = clamp(STEP_FACTOR * (TOTAL(AGREEMENT) < 0 ? R(0.5) : R(1.02)), R(1e-6), R(1.0));
}
