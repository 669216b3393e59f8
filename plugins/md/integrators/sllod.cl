// Tilting the box carries every particle with the flow, so the drift adds only the motion relative to it.

// At a low rate, one step's strain is below the rounding of the total. `carry` keeps what was lost.
INLINE void OWN(accumulate)(local real *total, local real *carry, real change)
{
    const real owed = change + *carry, before = *total, after = before + owed;
    *carry = owed - (after - before);
    *total = after;
}

INLINE void OWN(cross_streamlines)(const World *w, Particle *p)
{
    p->velocity.x -= R(0.5) * DT * SHEAR_RATE * p->velocity.y;
}

INLINE void finish_step(const World *w, Particle *p)
{
    OWN(damp_and_kick)(w, p);
    OWN(cross_streamlines)(w, p);
}

INLINE void begin_step(const World *w, Particle *p, real3 *shift, sum_t *sums)
{
    OWN(cross_streamlines)(w, p);
    OWN(kick_and_damp)(w, p, sums);
    *shift += p->velocity * DT;
    (*shift).x += R(0.5) * DT * DT * MID_STEP_RATE * p->velocity.y;
}

INLINE void before_move(const World *w)
{
    local Control *c = w->control;
    OWN(accumulate)(c->next_box + 3, &TILT_CARRY, DT * MID_STEP_RATE * c->box[1]);
}

INLINE void after_move(const World *w)
{
    OWN(update_friction)(w);
    OWN(accumulate)(&STRAIN, &STRAIN_CARRY, DT * MID_STEP_RATE);
}
