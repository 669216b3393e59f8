INLINE void record(const World *w, const Particle *p, sum_t *sums)
{
    const real3 v = p->velocity, momentum = KINETIC ? p->mass * v : (real3)0;
    SUM(FLUX_XX) += p->stress[0] + momentum.x * v.x;
    SUM(FLUX_YY) += p->stress[1] + momentum.y * v.y;
    SUM(FLUX_XY) += p->stress[3] + momentum.x * v.y;
#if DIMENSIONS == 3
    SUM(FLUX_ZZ) += p->stress[2] + momentum.z * v.z;
    SUM(FLUX_XZ) += p->stress[4] + momentum.x * v.z;
    SUM(FLUX_YZ) += p->stress[5] + momentum.y * v.z;
#endif
}
