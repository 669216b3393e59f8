// The step kernel. Resident, it runs phase after phase with a barrier across all groups between them.
// Otherwise each launch runs the one phase that is next, so the host can queue launches without looking.

#define AS_PARAMETER(type, name) , type name
#define AS_VALUE(type, name) , name
#define AS_PLACE(type, name) , uint name##_at_byte
#define AS_PART(type, name) type name = (type)(pack + name##_at_byte);
#define AS_BRANCH(number, call) else if (phase == PHASE_FORCE - DECLARED_PHASE_COUNT + number) call;

// The record is copied by the leader, or a word by each work-item. That changes how NVIDIA's assembler lays
// out the whole kernel, by up to 5% of a step either way, so each kind of kernel has the one that suits it.
#define ALL_COPY_CONTROL (GROUP_SIZE > 1 && (LANES == 1 || DECLARED_PHASE_COUNT > 0))
#define FOR_OWN_WORDS(k) for (uint k = member(); k < sizeof(Control) / 4; k += GROUP_SIZE)

// Told the group's size, NVIDIA's assembler chooses the number of registers, whatever limit is set.
#ifdef LIMITS_REGISTERS
#define SIZE_ATTRIBUTE
#else
#define SIZE_ATTRIBUTE __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#endif

// The vector type hint keeps CPU compilers from vectorising across work-items as well.
kernel SIZE_ATTRIBUTE __attribute__((vec_type_hint(float16))) void advance(
#if REPLICAS
    global const Control *before, global Control *after BATCH_PARAMETERS)
{
    TAKE_SEAT
#else
#if PACKED  // a driver spends time on each buffer at every launch, so most are parts of one
    global char *pack, uint before_at_byte, uint after_at_byte FOR_EACH_PACKED(AS_PLACE) FOR_EACH_UNPACKED(AS_PARAMETER))
{
    AS_PART(global const Control *, before) AS_PART(global Control *, after) FOR_EACH_PACKED(AS_PART)
#else
    global const Control *before, global Control *after FOR_EACH_ARGUMENT(AS_PARAMETER))
{
#endif
    const uint group = get_group_id(0), groups = get_num_groups(0);
    const bool resides = RESIDENT;
#endif
    local Control control;
    local sum_t scratch[WARPS * SUM_COUNT + (INLINE_PTX ? 0 : GROUP_SIZE)];
    local uint alarms;
#if BRICKS  // they need all the room, so the phases take turns with it
    local real shared[BRICK_REALS] __attribute__((aligned(128)));
    local uint *counting = (local uint *)shared;
#else
    local uint counting[COUNTING_SIZE];
#if LOCAL_REALS
    local real shared[LOCAL_REALS] __attribute__((aligned(64)));
#endif
#endif
#if MIRROR_SIZE
    local fixed4 mirror[MIRROR_SIZE + CLASSES];
    World world = {&control, scratch, counting, &alarms, group, groups FOR_EACH_ARGUMENT(AS_VALUE), mirror};
#elif TABLE_SIZE  // each barrier across the device would drop it from the L1 cache
    local real table[TABLE_SIZE] __attribute__((aligned(32)));
    for (uint k = member(); k < TABLE_SIZE; k += GROUP_SIZE) table[k] = TABLE[k];
    World world = {&control, scratch, counting, &alarms, group, groups FOR_EACH_ARGUMENT(AS_VALUE), table};
#else
    World world = {&control, scratch, counting, &alarms, group, groups FOR_EACH_ARGUMENT(AS_VALUE)};
#endif
    Ahead ahead;
    world.ahead = &ahead;
    const World *w = &world;
#if LOOKS_AHEAD
    if (RESIDENT) look_ahead(w, first_slot(w));
#endif
    const bool leads = member() == 0;
    if (ALL_COPY_CONTROL) FOR_OWN_WORDS(k) ((local uint *)&control)[k] = ((global const uint *)before)[k];
    if (leads) {
        if (!ALL_COPY_CONTROL) control = *before;
        alarms = 0;
    }
    group_barrier();
    uint phase = control.phase, sum_count = sums_of_phase(&control);
    group_barrier();
#if LINGERS
    announce_start(w);
#endif

    do {
        uint counts = 0;
        if (leads && phase < PHASE_START) counts = await_arrivals(w);
        if (sum_count > 0) {
            group_barrier();
            collect_sums(w, sum_count);
            group_barrier();
        }
        if (leads && phase <= PHASE_START) control.phase = phase == PHASE_START ? start_step(w) : next_phase(w, counts);
        group_barrier();
        phase = control.phase;
        sum_count = sums_of_phase(&control);
#if MIRROR_SIZE
        if (phase >= PHASE_LIST && phase <= PHASE_FORCE) fill_mirror(w, phase == PHASE_LIST);
#elif LOOKS_AHEAD
        if (!RESIDENT && phase > PHASE_LIST) look_ahead(w, first_slot(w));
#endif

        // With constraints, the forces come one phase early, and the rest of that phase is done by clusters.
        if (phase == PHASE_FORCE - (MOST_MEMBERS > 0)) {
            if (control.duties == 0) force_phase(w, false);
            else force_phase(w, true);
        } else if (phase == PHASE_LIST) list_phase(w);
#if MOST_MEMBERS
        else if (phase == PHASE_FORCE && control.duties == 0) cluster_phase(w, false);
        else if (phase == PHASE_FORCE) cluster_phase(w, true);
        else if (phase == PHASE_MOVE) cluster_move_phase(w);
#else
        else if (phase == PHASE_MOVE) move_phase(w);
#endif
        FOR_EACH_DECLARED_PHASE(AS_BRANCH)
        else if (USE_CELLS && phase == PHASE_BIN) bin_phase(w);
        else if (USE_CELLS && phase == PHASE_SCAN) scan_phase(w);
        else if (USE_CELLS && phase == PHASE_SORT) sort_phase(w);
#if BRICKS
        else if (phase == PHASE_LAY) lay_phase(w);
#endif
#if TOGETHER > 1 && !MOST_MEMBERS
        if (phase == PHASE_MOVE || (phase == PHASE_FORCE && moves_with_forces(control.duties))) displace_all(w);
#endif

        group_barrier();
        if (leads && phase < PHASE_START) announce_arrival(w);
#if LOOKS_AHEAD
        if (resides) look_ahead(w, first_slot(w));
#endif
#if LINGERS
    } while (phase < PHASE_START && goes_on(w));
#else
    } while (resides && phase < PHASE_START);
#endif

    if (ALL_COPY_CONTROL && w->group == 0) FOR_OWN_WORDS(k) ((global uint *)after)[k] = ((local const uint *)&control)[k];
    if (!ALL_COPY_CONTROL && leads && w->group == 0) *after = control;
}
