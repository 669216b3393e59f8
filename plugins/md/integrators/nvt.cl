INLINE void finish_step(const World *w, Particle *p) { OWN(damp_and_kick)(w, p); }

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    OWN(kick_and_damp)(w, p, sums);
    *shift += p->velocity * DT;
}

INLINE void after_move(const World *w) { OWN(update_friction)(w); }
