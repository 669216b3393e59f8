#define SCHEDULE_COEFFICIENTS 6

// A ramp plus a sine. `at` holds the present value, then what `Schedule.coefficients` gives.
INLINE void follow_schedule(local real *at, real steps_into_block)
{
    const real turns = at[5] + at[6] * steps_into_block;
    at[0] = at[1] + at[2] * fmin(steps_into_block, at[3]) + at[4] * sinpi(2 * (turns - floor(turns)));
}
