// The friction acts on both sides of the kicks and changes during the drift, so one barrier is enough.

INLINE void finish_step(const World *w, Particle *p)
{
    p->velocity += p->velocity * HALF_STEP_GAIN;
    kick(p, R(0.5) * DT);
}

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    const real3 half_kick = p->force * (R(0.5) * DT / p->mass);
    p->velocity += half_kick;
    p->velocity += p->velocity * HALF_STEP_GAIN;
    *shift += p->velocity * DT;
    // Less the kick's square, this has the same mean as the on-step value that is reported.
    SUM(TWICE_KINETIC) += p->mass * (dot3(p->velocity, p->velocity) - dot3(half_kick, half_kick));
}

INLINE void after_move(const World *w)
{
    FRICTION += DT * (TOTAL(TWICE_KINETIC) / (FREEDOM * TEMPERATURE) - 1) / (TAU * TAU);
    const real x = R(-0.5) * DT * FRICTION;
    HALF_STEP_GAIN = fabs(x) < R(0.01) ? x + x * x * (R(0.5) + x * (R(1.0) / 6)) : expm1(x);
}
