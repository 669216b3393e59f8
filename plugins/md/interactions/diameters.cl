INLINE void on_sorted(const World *w, uint slot, uint id) { SORTED_DIAMETERS[slot] = DIAMETERS[id]; }
