INLINE PairTerm OWN(law)(const World *w, const Pair *pair, vreal r2)
{
    const vreal inverse2 = reciprocal(r2), inverse6 = inverse2 * inverse2 * inverse2;
    const vreal inverse8 = inverse6 * inverse2;
    const PairTerm term = {
        .energy = inverse6 * (REPULSION * inverse6 * (R(1.0) / 12) - ATTRACTION * (R(1.0) / 6)),
        .slope = inverse8 * (REPULSION * inverse6 - ATTRACTION),
        .curvature = inverse8 * (13 * REPULSION * inverse6 - 7 * ATTRACTION)};
    return term;
}
