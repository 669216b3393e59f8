// The box's edges grow at STRAIN_RATE. The piston's mass is PISTON_INERTIA times kT.

// The rate of change of STRAIN_RATE. `thermal` stands for twice the kinetic energy.
INLINE real OWN(piston_acceleration)(const World *w, real thermal)
{
    const real volume = volume_of(load_box(w->control->box));
    const real push = thermal + TOTAL(VIRIAL_SUM) + DIMENSIONS * (TAIL_VIRIAL / volume - PRESSURE * volume);
    return push / (PISTON_INERTIA * THERMAL_ENERGY);
}

INLINE void OWN(move_piston)(const World *w)
{
    local Control *c = w->control;
    const real half_gain = OWN(gain_of)(R(0.5) * DT * STRAIN_RATE), gain = half_gain * (2 + half_gain);
    for (int k = 0; k < DIMENSIONS; k++) c->next_box[k] += c->box[k] * gain;
    c->next_box[3] += c->box[3] * gain;
    DRIFT_TIME = DT + DT * half_gain;  // a displacement made in mid-step is stretched by the second half
}
