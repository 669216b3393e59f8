// Integer histograms: exact, whatever the order of the work-items. A work-group counts in local memory
// when the slots fit there, and then adds its counts to 64-bit totals that are held as two words each.

#define LOCAL_SLOTS 8192

void add_to_total(global uint *totals, int slot, uint amount) {
    uint before = atomic_add(totals + 2 * slot, amount);
    if (before + amount < before) atomic_inc(totals + 2 * slot + 1);
}

void start_tally(local uint *counts, int slots) {
    if (slots <= LOCAL_SLOTS)
        for (int slot = get_local_id(0); slot < slots; slot += get_local_size(0)) counts[slot] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
}

void tally(local uint *counts, global uint *totals, int slots, int slot, uint amount) {
    if (slots <= LOCAL_SLOTS) atomic_add(counts + slot, amount);
    else add_to_total(totals, slot, amount);
}

void finish_tally(local uint *counts, global uint *totals, int slots) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slots <= LOCAL_SLOTS)
        for (int slot = get_local_id(0); slot < slots; slot += get_local_size(0))
            if (counts[slot]) add_to_total(totals, slot, counts[slot]);
}
