INLINE void record(const World *w, const Particle *p, sum_t *sums)
{
    SUM(MOMENTUM_X) += p->mass * p->velocity.x;
    SUM(MOMENTUM_Y) += p->mass * p->velocity.y;
    SUM(MOMENTUM_Z) += p->mass * p->velocity.z;
}

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    if (!DUE) return;
    const real3 momentum = (real3)(TOTAL(MOMENTUM_X), TOTAL(MOMENTUM_Y), TOTAL(MOMENTUM_Z));
    p->velocity -= momentum * (real3)(SHARE_X, SHARE_Y, SHARE_Z);
}
