// Lists hold while each particle is within half the skin of the place at which it was listed. That place need not be
// where it was then. It lies a lead ahead on the particle's way, so that the lists last up to twice as long.

#define LEAD_SAMPLE 256
#define LONGEST_LEAD2 R(0.64)  // of the safe drift's square

// The move that the last step made. The other side has the places before it only if that step outran the lists.
INLINE fixed4 last_hop(const World *w, uint slot)
{
    return positions(w)[slot] - positions_on(w, w->control->position_side ^ 1)[slot];
}

// The lead in hops: as many as a sample of the particles have, on average, gone beyond their listed places.
// That is next to none where a hop says nothing of the next, as in Brownian motion. The whole group must call it.
INLINE real hops_to_lead(const World *w)
{
    if (!HAS_PAIRS || w->control->lists_stale != STALE_OUTRUN) return 0;
    const Box box = load_box(w->control->box);
    sum_t beyond = 0, hops = 0;
    for (uint k = member(); k < LEAD_SAMPLE; k += GROUP_SIZE) {
        const uint slot = (ulong)k * w->count / LEAD_SAMPLE;
        const real3 hop = along_edges(box, to_fractions(last_hop(w, slot)));
        beyond += dot3(hop, along_edges(box, to_fractions(positions(w)[slot] - w->listed_at[slot])));
        hops += dot3(hop, hop);
    }
    beyond = team_sum(w, beyond, WARP);
    hops = team_sum(w, hops, WARP);
    local float *parts = (local float *)w->counting;
    if (member() % WARP == 0) vstore2((float2)(beyond, hops), member() / WARP, parts);
    group_barrier();
    float2 total = 0;
#pragma unroll
    for (int warp = 0; warp < WARPS && warp < LEAD_SAMPLE / WARP; warp++) total += vload2(warp, parts);
    return total.x > total.y && total.y > 0 ? 0.9f * (total.x / total.y - 1) : 0;
}

INLINE fixed4 place_to_list(const World *w, uint slot, fixed4 at, real hops)
{
    local const Control *c = w->control;
    if (!HAS_PAIRS || c->lists_stale == STALE_AFRESH) return at;
    if (c->lists_stale == STALE_SORTED) return w->listed_at[slot];  // so that more room for the lists changes no bit
    const real3 hop = to_fractions(last_hop(w, slot)), way = along_edges(load_box(c->box), hop);
    const real length2 = dot3(way, way), longest2 = LONGEST_LEAD2 * c->safe_drift2;
    if (!(length2 > 0 && longest2 > 0)) return at;
    const real3 lead = fmin(hops, sqrt(longest2 / length2)) * hop * FIXED_RANGE;
    return at + as_fixed4(GLUE(convert_, GLUE(OFFSET, 4))((real4)(lead, 0)));
}

// From binning to sorting they lie where forces do within a step.
INLINE global fixed4 *unsorted_places(const World *w) { return (global fixed4 *)w->forces; }

// What lists are made from. Without cells, no barrier comes between storing the listed places and listing.
INLINE global const fixed4 *listed_places(const World *w) { return USE_CELLS ? w->listed_at : positions(w); }
