// What phases and pieces see: the buffers, the box, one particle and one vector of pairs.

typedef struct {
    local Control *control;  // every group holds the same copy, which only its leader changes
    local sum_t *scratch;
    local uint *counting;
    local uint *alarms;
#define AS_MEMBER(type, name) type name;
    FOR_EACH_ARGUMENT(AS_MEMBER)
} World;

// Particles are kept sorted by cell. A slot is a place in that order, an id a place in the user's.
typedef struct {
    uint slot, id, type;
    fixed4 at;
    real3 velocity, force;
    real mass;
    real4 memory;  // the integrator's own state for this particle
    // This particle's share of each total. They are complete on detailed steps only.
    real energy, virial, laplacian;  // virial: the sum of r.f
    real stress[6];                  // r_a f_b for xx, yy, zz, xy, xz, yz
    real pair_records[PAIR_RECORD_COUNT + 1];
} Particle;

typedef struct {
    uint own_first;  // the first slot of the particles
    uint4 slots;     // of their ACROSS neighbours
    vindex own_type, type;
    vmask exists;  // where it is false, r2 may be anything
    vreal r2;
    vreal coefficients[COEFFICIENT_COUNT + 1];
} Pair;

// Whole-pair values, which pieces add to. The engine gives each of the two particles half.
typedef struct {
    vreal energy;
    vreal slope;      // -u'(r) / r
    vreal curvature;  // u''(r)
    vreal records[PAIR_RECORD_COUNT + 1];
} PairTerm;

INLINE vmask within(const Pair *pair, vreal cutoff2)
{
    return pair->exists & (vmask)(pair->r2 < cutoff2);
}

// The particles' values in an array that is in slot order, lane by lane; and below, the neighbours'.
INLINE vreal at_own(const Pair *pair, global const real *values)
{
#if VECTOR_WIDTH == 1
    return values[pair->own_first];
#else
    const real4 four = vload4(0, values + pair->own_first);
    return REPEATED(vreal, four);
#endif
}

INLINE vreal at_neighbour(const Pair *pair, global const real *values)
{
    const uint4 at = pair->slots;
#if VECTOR_WIDTH == 1
    return values[at.x];
#elif VECTOR_WIDTH == 8
    return (vreal)((real4)values[at.x], (real4)values[at.y]);
#else
    return (vreal)((real4)values[at.x], (real4)values[at.y], (real4)values[at.z], (real4)values[at.w]);
#endif
}

// Positions are double-buffered at every step; velocities and tags change sides at every sort.
INLINE global fixed4 *positions_on(const World *w, uint side) { return w->positions + side * w->stride; }
INLINE global fixed4 *positions(const World *w) { return positions_on(w, w->control->position_side); }
INLINE global real4 *velocities(const World *w) { return w->velocities + w->control->side * w->stride; }
INLINE global int4 *tags(const World *w) { return w->tags + w->control->side * w->stride; }  // image, id

// A box is Lx, Ly, Lz and the x shift of its top face.
INLINE real4 load_box(local const real *box) { return (real4)(box[0], box[1], box[2], box[3]); }

INLINE real volume_of(real4 box) { return DIMENSIONS == 3 ? box.x * box.y * box.z : box.x * box.y; }

INLINE real3 along_edges(real4 box, real3 fractions)
{
    real3 r = box.xyz * fractions;
    if (SHEARED) r.x += box.w * fractions.y;
    return r;
}

INLINE real3 to_fractions(fixed4 at) { return convert_real4(as_offset4(at)).xyz * (R(1.0) / FIXED_RANGE); }

// Inside the box, which is centred on the origin.
INLINE real3 position_of(const World *w, fixed4 at)
{
    return along_edges(load_box(w->control->box), to_fractions(at));
}

// a - b, to the nearest image.
INLINE real3 separation(const World *w, fixed4 a, fixed4 b) { return position_of(w, a - b); }

// For pieces that set `finds_particles`.
INLINE uint slot_with_id(const World *w, uint id) { return USE_CELLS ? w->slot_of[id] : id; }  // only cells sort

// The contribution of a force `f` at the end of a lever `r` to this particle's virial and stress.
INLINE void add_virial(Particle *p, real3 r, real3 f)
{
    p->virial += dot3(r, f);
    p->stress[0] += r.x * f.x;
    p->stress[1] += r.y * f.y;
    p->stress[2] += r.z * f.z;
    p->stress[3] += R(0.5) * (r.x * f.y + r.y * f.x);
    p->stress[4] += R(0.5) * (r.x * f.z + r.z * f.x);
    p->stress[5] += R(0.5) * (r.y * f.z + r.z * f.y);
}

INLINE void kick(Particle *p, real duration) { p->velocity += p->force * (duration / p->mass); }

// A ramp plus a sine. `at` holds the present value, then what `Schedule.coefficients` gives.
INLINE void follow_schedule(local real *at, real steps_into_block)
{
    const real turns = at[5] + at[6] * steps_into_block;
    at[0] = at[1] + at[2] * fmin(steps_into_block, at[3]) + at[4] * sinpi(2 * (turns - floor(turns)));
}
