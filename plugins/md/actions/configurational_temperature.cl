INLINE void record(const World *w, const Particle *p, sum_t *sums)
{
    SUM(FORCE_SQUARED) += dot3(p->force, p->force);
    SUM(LAPLACIAN) += p->laplacian;
}
