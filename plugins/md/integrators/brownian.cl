// Leimkuhler and Matthews' scheme: each random number is shared between two steps, which makes averages
// second-order accurate at the cost of Euler's method. The velocity carries it from one to the next.

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    const real3 fresh = sqrt(BOLTZMANN * TEMPERATURE / p->mass) * random_vector(w, p->id, 0);
    *shift += MOBILITY * DT * p->force + sqrt(R(0.5) * MOBILITY * DT * p->mass) * (p->velocity + fresh);
    p->velocity = fresh;
}
