// A function that ROWS holds as one cubic for each step of its argument.

typedef struct {
    vreal value, slope, curvature;  // per step
} OWN(Sample);

// Whole rows are loaded and transposed, which is cheaper than four gathers.
INLINE OWN(Sample) OWN(look_up)(const World *w, vreal first_row, vreal last_step, vreal steps)
{
#if VECTOR_WIDTH == 1
    const vmask row = convert_vmask(fmin(fmax(steps, (vreal)0), last_step));  // NaN goes to 0
#else
    const vmask row = convert_vmask(steps > 0 ? (steps < last_step ? steps : last_step) : 0);
#endif
    const vindex at = convert_vindex(row + convert_vmask(first_row));
    ROWS_SPACE const real4 *rows = (ROWS_SPACE const real4 *)ROWS;
#if VECTOR_WIDTH == 1
    const real4 cubic = rows[at];
    const vreal a = cubic.x, b = cubic.y, c = cubic.z, d = cubic.w;
#else
    volatile union { vindex all; uint each[VECTOR_WIDTH]; } lanes;  // loads are quicker than taking a vector apart
    lanes.all = at;
#define ROW_OF_LANE(k) rows[lanes.each[k]]
#if VECTOR_WIDTH == 8
#define LOAD_ROWS(k) (vreal)(ROW_OF_LANE(k), ROW_OF_LANE(k + 4))
#else
#define LOAD_ROWS(k) (vreal)(ROW_OF_LANE(k), ROW_OF_LANE(k + 4), ROW_OF_LANE(k + 8), ROW_OF_LANE(k + 12))
#endif
    const vreal q0 = LOAD_ROWS(0), q1 = LOAD_ROWS(1), q2 = LOAD_ROWS(2), q3 = LOAD_ROWS(3);
#undef LOAD_ROWS
#undef ROW_OF_LANE
    const vreal ab = WEAVE(q0, q1), cd = WEAVE_UPPER(q0, q1), later_ab = WEAVE(q2, q3), later_cd = WEAVE_UPPER(q2, q3);
    const vreal a = JOIN(ab, later_ab), b = JOIN_UPPER(ab, later_ab), c = JOIN(cd, later_cd), d = JOIN_UPPER(cd, later_cd);
#endif
    const vreal t = steps - convert_vreal(row);
    const vreal inner = c + t * d, outer = b + t * inner, bend = inner + t * d;
    const OWN(Sample) sample = {a + t * outer, outer + t * bend, 2 * (bend + t * d)};
    return sample;
}
