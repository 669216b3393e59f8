// The barrier across all of a system's work-groups, which also carries their alarms.

// One word counts, in ten bits each, the groups that have finished a phase and those that raised each
// alarm. Two words take turns and are never reset: groups look at the change since they last did.
#define ALARM_MOVED (1u << 10)
#define ALARM_FAULT (1u << 20)
#define COUNT_MASK 1023u
#define SPIN_LIMIT (INLINE_PTX ? 1 << 22 : 1 << 28)  // a second or two

INLINE void raise_alarm(const World *w, uint alarm) { atomic_or(w->alarms, alarm); }

INLINE global uint *arrivals(const World *w)
{
    return w->signals + (w->control->phases_done & 1 ? SIGNAL_ODD_ARRIVALS : SIGNAL_EVEN_ARRIVALS);
}

// For the leader, after a group barrier.
INLINE void announce_arrival(const World *w)
{
    if (REPLICAS && w->groups == 1) return;
    const uint news = 1 + *w->alarms;
    *w->alarms = 0;
#if INLINE_PTX
    asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(arrivals(w)), "r"(news) : "memory");
#else
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    atomic_add(arrivals(w), news);
#endif
}

// For the leader: waits for all groups and gives their counts. OpenCL does not promise that groups run
// together, so the wait is bounded. Between ordinary launches it ends at once.
INLINE uint await_arrivals(const World *w)
{
    if (REPLICAS && w->groups == 1) {
        const uint counts = 1 + *w->alarms;
        *w->alarms = 0;
        return counts;
    }
    global uint *word = arrivals(w);
    local uint *seen = w->control->arrivals_seen + (w->control->phases_done & 1);
    const uint before = *seen, groups = w->groups;
    uint now, spins = 0;
    do {
#if INLINE_PTX  // an atomic sees the last arrival sooner than a load does
        asm volatile("atom.acquire.gpu.global.add.u32 %0, [%1], 0;" : "=r"(now) : "l"(word) : "memory");
#else
        now = *(volatile global uint *)word;
#endif
    } while (RESIDENT && ((now - before) & COUNT_MASK) != groups && ++spins < SPIN_LIMIT);
#if !INLINE_PTX
    mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif
    *seen = now;
    return now - before;
}

#if LINGERS
// On a CPU, a launch costs as much as a small system's phase. So the groups go on to the next phase for as long as
// they run together. One that would have to wait long ends the launch for all, and the next launch carries on.
#define PATIENCE (1 << 19)  // a few tenths of a millisecond

INLINE void announce_start(const World *w)
{
    w->control->launches++;
    atomic_inc(w->signals + SIGNAL_GROUPS_STARTED);
}

// For after `announce_arrival`. The first group to know leaves the verdict beside the count, with the phase's number.
INLINE bool goes_on(const World *w)
{
    local Control *c = w->control;
    volatile global uint *word = arrivals(w), *verdict = word + 1;
    const uint go = 2 * (c->phases_done + 1), before = c->arrivals_seen[c->phases_done & 1];
    const bool all_started = *(volatile global uint *)(w->signals + SIGNAL_GROUPS_STARTED) == c->launches * w->groups;
    uint found, spins = all_started ? PATIENCE : 0;
    bool all_arrived;
    do {
        all_arrived = ((*word - before) & COUNT_MASK) == w->groups;
        found = *verdict;
    } while (!all_arrived && found - go > 1 && spins-- > 0);
    if (found - go > 1) {
        const uint own = go + !all_arrived, earlier = atomic_cmpxchg(verdict, found, own);
        found = earlier == found ? own : earlier;
    }
    c->launches_cut_short += found != go;
    return found == go;
}
#endif
