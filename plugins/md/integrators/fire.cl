// FIRE 2.0 with semi-implicit Euler steps. Lengths of whole vectors are weighted by mass.

#define FIRE_PATIENCE 5
#define FIRE_FIRST_STEERING R(0.25)

// Capped, so that one overlap does not take over the direction of all particles.
INLINE real3 OWN(acceleration)(const World *w, const Particle *p)
{
    return OWN(at_most)(p->force / p->mass, LONGEST_MOVE / (DT * DT));
}

INLINE void measure(const World *w, const Particle *p, sum_t *sums)
{
    const real3 acceleration = OWN(acceleration)(w, p);
    SUM(POWER) += p->mass * dot3(acceleration, p->velocity);
    SUM(TWICE_KINETIC) += p->mass * dot3(p->velocity, p->velocity);
    SUM(STEEPNESS) += p->mass * dot3(acceleration, acceleration);
}

// Decides on the new velocity: KEEP times the old one, plus PUSH times the acceleration.
INLINE void before_move(const World *w)
{
    const bool downhill = STARTED != 0 && TOTAL(POWER) > 0;
    RETREAT = downhill ? 0 : R(0.5) * STARTED * STEP_FACTOR * DT;
    if (!downhill) {
        if (STARTED != 0) STEP_FACTOR = fmax(R(0.5) * STEP_FACTOR, R(0.02));
        STEERING = FIRE_FIRST_STEERING;
        STEPS_DOWNHILL = 0;
    } else if (STEPS_DOWNHILL < FIRE_PATIENCE) {
        STEPS_DOWNHILL += 1;
    } else {
        STEP_FACTOR = fmin(R(1.1) * STEP_FACTOR, R(10.0));
        STEERING *= R(0.99);
    }
    STARTED = 1;
    const real step = STEP_FACTOR * DT;
    KEEP = downhill ? 1 - STEERING : 0;
    PUSH = step;
    if (downhill && TOTAL(STEEPNESS) > 0) {
        const real speed = sqrt(TOTAL(TWICE_KINETIC) + step * (2 * TOTAL(POWER) + step * TOTAL(STEEPNESS)));
        PUSH = KEEP * step + STEERING * speed / sqrt(TOTAL(STEEPNESS));
    }
}

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    const real step = STEP_FACTOR * DT;
    const real3 back = RETREAT * p->velocity;
    p->velocity = OWN(at_most)(KEEP * p->velocity + PUSH * OWN(acceleration)(w, p), LONGEST_MOVE / step);
    *shift += OWN(at_most)(step * p->velocity - back, LONGEST_MOVE);
}
