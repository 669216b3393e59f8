// The memory holds the propulsion in units of its root-mean-square SPEED, and is advanced exactly.

INLINE real3 OWN(drift)(const World *w, const Particle *p) { return MOBILITY * p->force + SPEED * p->memory.xyz; }

INLINE void finish_step(const World *w, Particle *p) { p->velocity = OWN(drift)(w, p); }

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    *shift += DT * OWN(drift)(w, p);
    if (TEMPERATURE > 0) *shift += sqrt(2 * MOBILITY * DT * BOLTZMANN * TEMPERATURE) * random_vector(w, p->id, 0);
    p->memory.xyz += RENEWAL * random_vector(w, p->id, 1) - LOSS * p->memory.xyz;
}
