// The far part of Ewald's sum. The spread charges are transformed along x and y, along z and back, and back along
// y and x. Forces are the gradient of the splines times the potential on the mesh.
//
// WAVES has only the first half of the x wavenumbers, since the charges are real.
// A row of POTENTIAL ends with its first points again, so that a charge's points along x never wrap.

#define ALL_WAVES ((global real2 *)WAVES)
#define FOR_EACH_BATCH(first, range, count) for (uint first = (range).x; first < (range).y; first += (count))

// The first of this group's lines and the end of them, if all are dealt out `together`.
INLINE uint2 OWN(own_lines)(const World *w, const uint lines, const uint together)
{
    const uint each = ((lines + together - 1) / together + group_count(w) - 1) / group_count(w) * together;
    return min((uint2)(group_number(w), group_number(w) + 1) * each, (uint2)lines);
}

// Batches small enough to keep a large GPU's work-groups busy.
INLINE OWN(Batch) OWN(batch_among)(local real *shared, const uint size, const uint lines)
{
    return OWN(batch_for)(shared, size, lines < 4 * 132 ? 4 : (lines + 131) / 132);
}

INLINE real OWN(charge_on)(const World *w, uint row, uint x)
{
    global int *point = POINTS + row * SIZE_X + x;
    const real charge = *point + (DOUBLE_PRECISION ? point[POINT_COUNT] / FINE_PARTS : 0);
    return charge * (LARGEST_CHARGE / WHOLE_CHARGE);
}

// Two real rows go through one transform, as its real and its imaginary part. The last row fills up a batch.
INLINE void OWN(forward_rows)(const World *w, OWN(Batch) batch, uint2 rows)
{
    OWN(fetch_turns)(batch, TURNS);
    FOR_EACH_BATCH(first, rows, 2 * batch.lines) {
        const uint last = min(first + 2 * batch.lines, rows.y) - 1;
        FOR_EACH_ITEM(item, SIZE_X * batch.lines) {
            const uint x = item % SIZE_X, row = first + 2 * (item / SIZE_X);
            OWN(put)(batch, x, item / SIZE_X, (real2)(OWN(charge_on)(w, min(row, last), x), OWN(charge_on)(w, min(row + 1, last), x)));
        }
        OWN(transform)(batch, -1);
        FOR_EACH_ITEM(item, SIZE_X * (last + 1 - first)) {  // empty, for the next step
            POINTS[first * SIZE_X + item] = 0;
            if (DOUBLE_PRECISION) POINTS[first * SIZE_X + item + POINT_COUNT] = 0;
        }
        FOR_EACH_ITEM(item, HALF_X * ((last - first) / 2 + 1)) {
            const uint x = item % HALF_X, row = first + 2 * (item / HALF_X);
            const real2 wave = OWN(got)(batch, OWN(place_of)(x, SIZE_X), item / HALF_X);
            const real2 mirrored = OWN(got)(batch, OWN(place_of)(x == 0 ? 0 : SIZE_X - x, SIZE_X), item / HALF_X);
            ALL_WAVES[row * HALF_X + x] = R(0.5) * (real2)(wave.x + mirrored.x, wave.y - mirrored.y);
            if (row < last) ALL_WAVES[(row + 1) * HALF_X + x] = R(0.5) * (real2)(wave.y + mirrored.y, mirrored.x - wave.x);
        }
        group_barrier();
    }
}

INLINE void OWN(backward_rows)(const World *w, OWN(Batch) batch, uint2 rows)
{
    OWN(fetch_turns)(batch, TURNS);
    FOR_EACH_BATCH(first, rows, 2 * batch.lines) {
        const uint last = min(first + 2 * batch.lines, rows.y) - 1;
        FOR_EACH_ITEM(item, HALF_X * batch.lines) {
            const uint x = item % HALF_X, line = item / HALF_X, row = first + 2 * line;
            const real2 a = ALL_WAVES[min(row, last) * HALF_X + x], b = ALL_WAVES[min(row + 1, last) * HALF_X + x];
            // The first wave and the shortest are their own mirror images, and real.
            OWN(put)(batch, OWN(place_of)(x == 0 ? 0 : SIZE_X - x, SIZE_X), line, (real2)(a.x + b.y, b.x - a.y));
            OWN(put)(batch, OWN(place_of)(x, SIZE_X), line, (real2)(a.x - b.y, a.y + b.x));
        }
        OWN(transform)(batch, 1);
        FOR_EACH_ITEM(item, PADDED_X * ((last - first) / 2 + 1)) {
            const uint x = item % PADDED_X, row = first + 2 * (item / PADDED_X);
            const real2 both = OWN(got)(batch, OWN(wrapped)(x, SIZE_X), item / PADDED_X);
            POTENTIAL[row * PADDED_X + x] = both.x;
            if (row < last) POTENTIAL[(row + 1) * PADDED_X + x] = both.y;
        }
        group_barrier();
    }
}

// Columns run along y, and are numbered by x and then z.
INLINE void OWN(transform_columns)(const World *w, OWN(Batch) batch, uint2 columns, const real sign)
{
#define WAVE(column, y) ALL_WAVES[((column) / HALF_X * (SIZE_Y - 1) + (y)) * HALF_X + (column)]
    OWN(fetch_turns)(batch, TURNS + 2 * SIZE_X);
    FOR_EACH_BATCH(first, columns, batch.lines) {
        FOR_EACH_ITEM(item, SIZE_Y * batch.lines) {
            const uint line = item % batch.lines, y = item / batch.lines, column = min(first + line, columns.y - 1);
            OWN(put)(batch, sign < 0 ? y : OWN(place_of)(y, SIZE_Y), line, WAVE(column, y));
        }
        OWN(transform)(batch, sign);
        FOR_EACH_ITEM(item, SIZE_Y * batch.lines) {
            const uint line = item % batch.lines, y = item / batch.lines;
            if (first + line < columns.y) WAVE(first + line, y) = OWN(got)(batch, sign < 0 ? OWN(place_of)(y, SIZE_Y) : y, line);
        }
        group_barrier();
    }
#undef WAVE
}

INLINE real3 OWN(wavevector)(Box box, uint line, int z)
{
    const int x = line % HALF_X, y = line / HALF_X;
    const real3 waves = (real3)(x, 2 * y < SIZE_Y ? y : y - SIZE_Y, 2 * z < SIZE_Z ? z : z - SIZE_Z);
    return gradient_by_fractions(box, R(6.283185307179586) * waves);
}

#define BLUR (R(0.25) / (DAMPING * DAMPING))

// The potential's wave over the charge's.
INLINE real OWN(influence)(const World *w, Box box, uint line, uint z, real k2)
{
    const real sharpening = SHARPENING[line % HALF_X] * SHARPENING[SIZE_X + line / HALF_X] * SHARPENING[SIZE_X + SIZE_Y + z];
    return k2 > 0 ? R(12.566370614359172) * COULOMB * sharpening * exp(-BLUR * k2) / (k2 * volume_of(box)) : 0;
}

// Each line's share of the virial is left in STRANDS parts, so that as many work-items sum it.
INLINE void OWN(leave_virials)(const World *w, OWN(Batch) batch, uint first)
{
    const Box box = box_of(w);
    FOR_EACH_ITEM(item, STRANDS * batch.lines) {
        const uint line = first + item % batch.lines, strand = item / batch.lines;
        if (line >= HALF_X * SIZE_Y) continue;
        real3 squares = 0, products = 0;
        for (uint z = strand; z < SIZE_Z; z += STRANDS) {
            const real3 k = OWN(wavevector)(box, line, z);
            const real2 wave = OWN(got)(batch, OWN(place_of)(z, SIZE_Z), item % batch.lines);
            const real k2 = dot3(k, k), strength = (wave.x * wave.x + wave.y * wave.y) * (line % HALF_X == 0 ? R(0.5) : 1);
            const real energy = strength * OWN(influence)(w, box, line, z, k2), pull = k2 > 0 ? 2 * energy * (1 / k2 + BLUR) : 0;
            squares += energy - pull * k * k;
            products -= pull * k.xxy * k.yzz;
        }
        vstore3(squares, 2 * (STRANDS * line + strand), VIRIALS);
        vstore3(products, 2 * (STRANDS * line + strand) + 1, VIRIALS);
    }
    group_barrier();
}

// Turns the charges' waves into the potential's.
INLINE void solve_z(const World *w, local real *shared)
{
    const Box box = box_of(w);
    const OWN(Batch) batch = OWN(batch_among)(shared, SIZE_Z, HALF_X * SIZE_Y);
    const uint2 own = OWN(own_lines)(w, HALF_X * SIZE_Y, batch.lines);
    const uint lines = batch.lines, last = HALF_X * SIZE_Y - 1;
    OWN(fetch_turns)(batch, TURNS + 2 * (SIZE_X + SIZE_Y));
    FOR_EACH_BATCH(first, own, lines) {
        FOR_EACH_ITEM(item, SIZE_Z * lines)
            OWN(put)(batch, item / lines, item % lines, ALL_WAVES[item / lines * (HALF_X * SIZE_Y) + min(first + item % lines, last)]);
        OWN(transform)(batch, -1);
        if (is_detailed(w)) OWN(leave_virials)(w, batch, first);
        FOR_EACH_ITEM(item, SIZE_Z * lines) {
            const uint line = min(first + item % lines, last), z = item / lines, place = OWN(place_of)(z, SIZE_Z);
            const real3 k = OWN(wavevector)(box, line, z);
            OWN(put)(batch, place, item % lines, OWN(influence)(w, box, line, z, dot3(k, k)) * OWN(got)(batch, place, item % lines));
        }
        OWN(transform)(batch, 1);
        FOR_EACH_ITEM(item, SIZE_Z * lines) {
            const uint line = first + item % lines, z = item / lines;
            if (line <= last) ALL_WAVES[z * (HALF_X * SIZE_Y) + line] = OWN(got)(batch, z, item % lines);
        }
        group_barrier();
    }
}

INLINE bool OWN(outgrows_mesh)(const World *w, Box box)
{
    const real3 edges2 = (real3)(box.x * box.x, box.xy * box.xy + box.y * box.y, box.xz * box.xz + box.yz * box.yz + box.z * box.z);
    const real3 most = WIDEST_SPACING * (real3)(SIZE_X, SIZE_Y, SIZE_Z);
    return edges2.x > most.x * most.x || edges2.y > most.y * most.y || edges2.z > most.z * most.z;
}

INLINE void OWN(add_mesh_force)(const World *w, Particle *p)
{
    // The mesh's virial belongs to no particle, so they take turns to carry its parts.
    for (uint part = p->id; part < STRANDS * HALF_X * SIZE_Y; part += particle_count(w)) {
        global const real *virial = VIRIALS + 6 * part;
        p->virial += virial[0] + virial[1] + virial[2];
#pragma unroll
        for (int k = 0; k < 6; k++) p->stress[k] += virial[k];
    }
    const real charge = OWN(charge_of)(w, p->slot, p->type);
    if (charge == 0) return;
    const OWN(Stencil) s = OWN(stencil_at)(p->at);
    real4 total = 0;  // the slopes along the edges, and the potential
#pragma unroll
    for (int z = 0; z < ORDER; z++) {
        real3 plane = 0;
#pragma unroll
        for (int y = 0; y < ORDER; y++) {
            const uint row = OWN(wrapped)(s.z + z, SIZE_Z) * SIZE_Y + OWN(wrapped)(s.y + y, SIZE_Y);
            global const real *points = POTENTIAL + (row * PADDED_X + s.x);
            real2 along = 0;
#pragma unroll
            for (int x = 0; x < ORDER; x++) along += points[x] * (real2)(s.slopes[0][x], s.weights[0][x]);
            plane += along.xyy * (real3)(s.weights[1][y], s.slopes[1][y], s.weights[1][y]);
        }
        total += plane.xyzz * (real4)(s.weights[2][z], s.weights[2][z], s.slopes[2][z], s.weights[2][z]);
    }
    const real3 slope = gradient_by_fractions(box_of(w), total.xyz * (real3)(SIZE_X, SIZE_Y, SIZE_Z));
    p->force -= (OWN(outgrows_mesh)(w, box_of(w)) ? (real)NAN : charge) * slope;
    p->energy += R(0.5) * charge * total.w;
}

#undef POINT_COUNT
#undef WHOLE_CHARGE
#undef FINE_PARTS
#undef FOR_EACH_FROM
#undef FOR_EACH_ITEM
#undef FOR_EACH_BATCH
#undef ALL_WAVES
#undef BLUR
