INLINE real3 OWN(at_most)(real3 vector, real length)
{
    const real square = dot3(vector, vector);
    return square > length * length ? vector * (length / sqrt(square)) : vector;
}

INLINE void record(const World *w, const Particle *p, sum_t *sums) { SUM(FORCE_SQUARES) += dot3(p->force, p->force); }
