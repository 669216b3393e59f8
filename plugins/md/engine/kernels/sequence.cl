// Which phase comes next. The leader of every group runs this on the same inputs, so all agree.

INLINE bool moves_with_forces(uint duties) { return !MOVES_APART && !(duties & (DUTY_STOP | DUTY_ACTIONS)); }

// How a move becomes fixed-point, and how far from its listed place a particle may get with no pair missed.
INLINE void measure_next_box(local Control *c)
{
    invert_box(c->fixed_per_length, c->next_box);
    const real shrinkage = least_stretch(load_box(c->next_box), load_box(c->list_box));
    const real drift = R(0.4999) * (shrinkage * c->list_range - c->cutoff);
    c->safe_drift2 = drift > 0 ? drift * drift : -1;
}

INLINE uint start_rebuild(const World *w)
{
    local Control *c = w->control;
    c->list_range = c->cutoff + c->skin;
#if HAS_Z_TILTS
    c->z_flips[1] = (int)rint(c->box[5] / c->box[1]);
    c->box[5] -= c->z_flips[1] * c->box[1];
    c->box[4] -= c->z_flips[1] * c->box[3];
    c->z_flips[0] = (int)rint(c->box[4] / c->box[0]);
    c->box[4] -= c->z_flips[0] * c->box[0];
    if (c->z_flips[0] != 0 || c->z_flips[1] != 0) c->lists_stale = STALE_AFRESH;
#endif
    if (HAS_XY) {
        c->flip = (int)rint(c->box[3] / c->box[0]);
        c->box[3] -= c->flip * c->box[0];
        if (c->flip != 0) c->lists_stale = STALE_AFRESH;  // earlier places are along other edges
    }
    if (HAS_XY || HAS_Z_TILTS) c->list_range = fmin(c->list_range, half_width(load_box(c->box)));
    copy_box(c->list_box, c->box);
    copy_box(c->next_box, c->box);
    measure_next_box(c);
    c->rebuilds++;
    if (!USE_CELLS) return PHASE_LIST;
    choose_cells(w);
    return PHASE_BIN;
}

INLINE uint prepare_move(const World *w, uint phase)
{
    all_before_move(w);
#if CAN_REST
    if (w->control->at_rest) return PHASE_AT_REST;
#endif
    if (!CHANGES_BOX) return phase;
    const Box box = load_box(w->control->next_box);
    const real growth = volume_of(box) / volume_of(load_box(w->control->box));
    if (!(growth > R(0.5) && growth < 2 && isfinite(box.xy))) return PHASE_BOX_BLEW_UP;
    if (half_width(box) < w->control->cutoff) return PHASE_BOX_TOO_SMALL;
    measure_next_box(w->control);
    return phase;
}

// A lone system's buffers of the agenda and of the rows each begin with a control record.
#define AFTER_RECORD(type, buffer) ((global type *)((global const Control *)(buffer) + !REPLICAS))

// The agenda lists the steps with duties, as the steps since the previous entry and the duties' bits.
INLINE uint start_step(const World *w)
{
    local Control *c = w->control;
    c->duties = c->steps_to_duty == 0 ? c->next_duties : 0;
    if (c->duties == DUTY_STOP) return PHASE_DONE;
    if (c->lists_stale != STALE_NOT) return start_rebuild(w);
    all_follow_schedules(w, (real)(c->step - c->block_start));
    const uint phase = PHASE_FORCE - DECLARED_PHASE_COUNT;
    return moves_with_forces(c->duties) ? prepare_move(w, phase) : phase;
}

INLINE void write_row(const World *w)
{
    local const Control *c = w->control;
    global sum_t *row = AFTER_RECORD(sum_t, w->rows) + c->duties_done * (BOX_SIZE + SUM_COUNT + REPORTED_COUNT);
    for (int k = 0; k < BOX_SIZE; k++) *row++ = c->box[k];
    for (int k = 0; k < SUM_COUNT; k++) *row++ = c->totals[k];
    for (int k = 0; k < REPORTED_COUNT; k++) *row++ = c->values[reported_value(k)];
}

INLINE void take_next_entry(const World *w)
{
    local Control *c = w->control;
    const uint2 entry = AFTER_RECORD(const uint2, w->agenda)[++c->duties_done];
    c->steps_to_duty = entry.x;
    c->next_duties = entry.y;
}

// What the host's `begin_block` does between launches. The later blocks' schedules follow the agenda's entries.
INLINE uint begin_block(const World *w)
{
    local Control *c = w->control;
    c->block_start = c->step;
    take_next_entry(w);
#if FOLLOWED_COUNT
    for (int k = 0; k < FOLLOWED_COUNT; k++)
        for (int n = 1; n <= SCHEDULE_COEFFICIENTS; n++)
            c->values[followed_value(k) + n] = AFTER_RECORD(const real, w->agenda)[c->schedules_at++];
#endif
    return PHASE_START;
}

INLINE uint end_move(const World *w, uint counts)
{
    local Control *c = w->control;
    all_after_move(w);
    if (CHANGES_BOX) copy_box(c->box, c->next_box);
    if (c->duties != 0) take_next_entry(w);
    c->steps_to_duty--;
    c->step++;
    c->on_step = 0;
    c->position_side ^= 1;
    c->lists_stale = (counts & COUNT_MASK * ALARM_MOVED) != 0 ? STALE_OUTRUN : STALE_NOT;
    return start_step(w);
}

INLINE uint after_forces(const World *w)
{
    local Control *c = w->control;
#if TRIAL_PHASE_COUNT
    if (c->duties & DUTY_TRIED) return prepare_move(w, PHASE_MOVE);
#endif
    if (c->duties != 0) {
        if (w->group == 0) write_row(w);
        if (c->duties & DUTY_FRAME) c->frames_done++;
    }
#if TRIAL_PHASE_COUNT
    if (c->duties & TRIAL_DUTY) return start_trials(w);
#endif
    if (moves_with_forces(c->duties)) return PHASE_MOVED;
    if (!(c->duties & DUTY_STOP)) return prepare_move(w, PHASE_MOVE);
    if (!(c->duties & DUTY_PEEK)) c->on_step = 1;
    return !REPLICAS && c->duties & DUTY_NEXT_BLOCK ? begin_block(w) : PHASE_DONE;
}

// `counts` is what await_arrivals gave for the phase that has just ended.
INLINE uint next_phase(const World *w, uint counts)
{
    local Control *c = w->control;
    uint phase = c->phase;
    c->phases_done++;
    // Most steps are followed by another like them. Knowing that, the compiler leaves out most of the tests.
    const bool is_routine = (counts == w->groups) & (phase == PHASE_FORCE) & (c->duties == 0) & (c->steps_to_duty > 1);
    if (is_routine && !MOVES_APART) return end_move(w, 0);
    if ((counts & COUNT_MASK) != w->groups) return PHASE_STALLED;
    if (counts >= ALARM_FAULT) return phase == PHASE_LIST ? PHASE_LISTS_FULL : PHASE_BLEW_UP;
#if TRIAL_PHASE_COUNT
    if (phase - FIRST_TRIAL_PHASE < TRIAL_PHASE_COUNT) return after_trial_phase(w, counts);
#endif
    if (phase == PHASE_FORCE && (phase = after_forces(w)) != PHASE_MOVED && phase != PHASE_START) return phase;
    if (phase == PHASE_MOVE || phase == PHASE_MOVED) return end_move(w, counts);
    if (phase == PHASE_SORT) {
        c->position_side ^= 1;
        c->side ^= 1;
        c->lists_stale = STALE_SORTED;
        return BRICKS ? PHASE_LAY : PHASE_LIST;
    }
    if (phase != PHASE_LIST && phase != PHASE_START) return phase + 1;
    c->lists_stale = phase == PHASE_START ? STALE_AFRESH : STALE_NOT;
    return start_step(w);
}

INLINE uint sums_of_phase(local const Control *c)
{
    if (c->phase == PHASE_FORCE) return c->duties != 0 ? SUM_COUNT : STEP_SUM_COUNT;
    return c->phase == PHASE_MOVE ? MOVE_SUM_COUNT : 0;
}
