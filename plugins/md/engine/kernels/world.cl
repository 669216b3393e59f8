// The engine's own view of one system: its control record, its buffers, and its share of the work-groups.

// What a work-item's next turn over pairs begins with. It is asked for at the end of the turn before, or before the
// barrier, since it changes only when this group rebuilds its lists.
#define LOOKS_AHEAD (VECTOR_WIDTH == 1 && !MIRROR_SIZE)
#define LOADS_AT_ONCE (HALO_SIZE > 5 * GROUP_SIZE ? 6 : HALO_SIZE > 2 * GROUP_SIZE ? (HALO_SIZE - 1) / GROUP_SIZE + 1 : 2)
typedef struct {
#if BRICKS
    uint own_octet, octet_count, octets[LOADS_AT_ONCE];
#else
    uint4 word;
    uint length;
#endif
} Ahead;

typedef struct {
    local Control *control;  // every group holds the same copy, which only its leader changes
    local sum_t *scratch;
    local uint *counting;
    local uint *alarms;
    uint group, groups;  // counted within this system, since one launch may hold several
#define AS_MEMBER(type, name) type name;
    FOR_EACH_ARGUMENT(AS_MEMBER)
#if MIRROR_SIZE
    local fixed4 *mirror;  // a copy of all positions
#endif
#if TABLE_SIZE
    local const real *table;  // a copy of the array TABLE
#endif
    Ahead *ahead;
} World;

#if TABLE_SIZE
#define TABLE_SPACE local
#define table_of(w) ((w)->table)
#else
#define TABLE_SPACE global
#define table_of(w) ((w)->TABLE)
#endif

// Positions are double-buffered at every step; velocities, tags and properties change sides at every sort.
INLINE global fixed4 *positions_on(const World *w, uint side) { return w->positions + side * w->stride; }
INLINE global fixed4 *positions(const World *w) { return positions_on(w, w->control->position_side); }
INLINE global real4 *velocities(const World *w) { return w->velocities + w->control->side * w->stride; }
INLINE global int4 *tags(const World *w) { return w->tags + w->control->side * w->stride; }  // image, id

INLINE global real *property_on(const World *w, uint side, uint k)
{
    return w->properties + (ulong)(side * PROPERTY_COUNT + k) * w->stride;
}
INLINE global real *property(const World *w, uint k) { return property_on(w, w->control->side, k); }

#if BRICKS && INLINE_PTX
// Read anew each time. Otherwise all that follows from it is held in registers throughout, and spills.
INLINE uint member(void)
{
    uint id;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(id));
    return id;
}
#else
INLINE uint member(void) { return GROUP_SIZE == 1 ? 0 : get_local_id(0); }
#endif

// This group's slots. Neighbouring slots are neighbours in space, which keeps a group's reads in cache.
INLINE uint first_slot(const World *w) { return min(w->group * w->share, w->count); }
INLINE uint end_slot(const World *w) { return min((w->group + 1) * w->share, w->count); }
