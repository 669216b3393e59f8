INLINE void before_move(const World *w)
{
    local Control *c = w->control;
    const real density = FIRST_DENSITY + (LAST_DENSITY - FIRST_DENSITY) * PROGRESS;
    const real side = DIMENSIONS == 3 ? cbrt(w->count / density) : sqrt(w->count / density);
    c->next_box[0] = SHAPE_X * side;
    c->next_box[1] = SHAPE_Y * side;
    if (DIMENSIONS == 3) c->next_box[2] = side / (SHAPE_X * SHAPE_Y);
    c->next_box[3] *= c->next_box[0] / c->box[0];
}
