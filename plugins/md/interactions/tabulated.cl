INLINE PairTerm OWN(law)(const World *w, const Pair *pair, vreal r2)
{
    const vreal r = sqrt(r2), steps = (r - TABLE_START) * PER_STEP;
    const OWN(Sample) sample = OWN(look_up)(w, FIRST_ROW, LAST_STEP, steps);
    // A pair that is nearer than the table's first row stops the run.
    const vreal known = steps >= 0 ? (vreal)1 : (vreal)NAN;
    const PairTerm term = {
        sample.value * known, -sample.slope * PER_STEP * known * reciprocal(r), sample.curvature * PER_STEP * PER_STEP};
    return term;
}
