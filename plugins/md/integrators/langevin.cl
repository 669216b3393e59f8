// Velocity Verlet, with the friction and noise of a whole step solved exactly between steps.

INLINE void finish_step(const World *w, Particle *p) { kick(p, R(0.5) * DT); }

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    const real3 noise = sqrt(NOISE * TEMPERATURE / p->mass) * random_vector(w, p->id, 0);
    p->velocity += OWN(coupling)(w, p) * (noise - LOSS * p->velocity);
    kick(p, R(0.5) * DT);
    *shift += p->velocity * DT;
}
