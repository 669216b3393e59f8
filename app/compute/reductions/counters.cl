// A work-group's counters. Those that do not fit in local memory go straight to the 64-bit totals.

typedef struct { local uint *near; global uint *totals; int near_count; } Counters;

// OpenCL 1.2 has no 64-bit atomics, so the one who wraps the low word carries.
INLINE void add_to_total(global uint *totals, int cell, uint amount)
{
    if (atomic_add(totals + 2 * cell, amount) > UINT_MAX - amount) atomic_inc(totals + 2 * cell + 1);
}

INLINE void count_one(const Counters *counters, int cell)
{
    if (cell >= counters->near_count) add_to_total(counters->totals, cell, 1);
    else if (SOLITARY) counters->near[cell]++;
    else atomic_inc(counters->near + cell);
}
