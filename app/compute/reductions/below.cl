// Counts the finite values whose keys are below a pivot.

typedef struct { key pivot; mask below; } Running;

INLINE void add(Running *running, values v, mask valid, long index, long index_step)
{
    running->below -= valid & FINITE(v) & (keys_of(v) < running->pivot);
}
