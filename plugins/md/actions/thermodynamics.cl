INLINE void record(const World *w, const Particle *p, sum_t *sums)
{
    SUM(ENERGY) += p->energy;
    SUM(PAIR_VIRIAL) += p->virial;
    SUM(TWICE_KINETIC) += p->mass * dot3(p->velocity, p->velocity);
}
