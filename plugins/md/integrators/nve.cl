INLINE void finish_step(const World *w, Particle *p) { kick(p, R(0.5) * DT); }

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    kick(p, R(0.5) * DT);
    *shift += p->velocity * DT;
}
