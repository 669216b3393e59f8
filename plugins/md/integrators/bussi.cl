// Velocities are rescaled during the drift, so one barrier is enough.

INLINE void finish_step(const World *w, Particle *p)
{
    p->velocity += OWN(coupling)(w, p) * p->velocity * GAIN;
    kick(p, R(0.5) * DT);
}

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    const real3 half_kick = p->force * (R(0.5) * DT / p->mass);
    p->velocity += half_kick;
    *shift += p->velocity * DT;
    SUM(TWICE_KINETIC) += OWN(coupled_square)(w, p, p->velocity);
    SUM(KICK_SQUARES) += OWN(coupled_square)(w, p, half_kick);
}

// The sum of `count` squared normal numbers, by Marsaglia and Tsang's rejection, from a first candidate.
INLINE real OWN(chi_squared)(const World *w, real count, real normal)
{
    const real d = R(0.5) * count - R(1.0) / 3, spread = rsqrt(9 * d);
    for (uint attempt = 1; attempt < 32; attempt++) {
        const real root = 1 + spread * normal, cube = root * root * root;
        // With many terms almost nothing is rejected, and the test would be lost in rounding.
        if (d > 1000) return 2 * d * cube;
        const real uniform = random_uniform(w, UINT_MAX, 2 * attempt).x;
        if (root > 0 && log(uniform) < R(0.5) * normal * normal + d * (1 - cube + log(cube))) return 2 * d * cube;
        normal = random_normal(w, UINT_MAX, 2 * attempt + 1).x;
    }
    return count;
}

INLINE void after_move(const World *w)
{
    // Half-step velocities are warmer than the reported ones by the kicks' squares.
    const real on_step = BOLTZMANN * TEMPERATURE;
    const real target = on_step + fmin(TOTAL(KICK_SQUARES) / FREEDOM, R(0.25) * on_step);
    const real ratio = target / TOTAL(TWICE_KINETIC);
    const real4 normal = random_normal(w, UINT_MAX, 0);
    const real squares = normal.x * normal.x + OWN(chi_squared)(w, FREEDOM - 1, normal.y);
    const real change = LOSS * (squares * ratio - 1) + 2 * normal.x * sqrt(LOSS * (1 - LOSS) * ratio);
    GAIN = isfinite(change) ? change / (1 + sqrt(fmax(1 + change, 0))) : 0;  // rest cannot be rescaled
}
