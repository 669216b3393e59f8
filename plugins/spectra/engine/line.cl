// A stored line, brought to the conditions of the gas. structs.py declares what the host fills.
// What goes beyond one state of Voigt lines in equilibrium is compiled in only by these switches:
// TWO_TEMPERATURES, SHAPED (each line has Collisions) and SPEED_DEPENDENT (all lines alike).

typedef struct {
    float centre, offset;              // the position is their sum, which one float cannot hold
    float shift;                       // the part of the offset that pressure causes
    float strength;
    float width;                       // Lorentz half width
    float doppler_variance;
    float variance;                    // the same, or more if the line would fall between output points
#ifdef SHAPED
    Collisions collisions;
#endif
} Line;

#ifdef TWO_TEMPERATURES
// A state's departures are: 1 to count upper levels or else 0, their own length, and for each vibrational
// level ln of its population over that in equilibrium.
#define LEVEL_COLUMNS(RESTRICT) , global const ushort2 *RESTRICT ends, global const float *RESTRICT departures
#define LEVELS , ends, departures
#define GO_TO_STATE(state) (gas += (state), departures += (state) * (size_t)departures[1])
#else
#define LEVEL_COLUMNS(RESTRICT)
#define LEVELS
#define GO_TO_STATE(state) (gas += (state))
#endif

#ifdef SHAPED
#define SHAPE_COLUMN(RESTRICT) , global const Collisions *RESTRICT collisions
#define SHAPES , collisions
#else
#define SHAPE_COLUMN(RESTRICT)
#define SHAPES
#endif

#define LINE_COLUMNS(RESTRICT)                                                              \
    global const Gas *RESTRICT gas, global const float *RESTRICT centres,                   \
    global const short *RESTRICT fine_centres, global const uchar *RESTRICT isotopologues,  \
    global const float2 *RESTRICT levels, global const float *RESTRICT widths,              \
    global const float2 *RESTRICT exponents_and_shifts LEVEL_COLUMNS(RESTRICT) SHAPE_COLUMN(RESTRICT)
#define LINE_PARAMETERS LINE_COLUMNS(restrict)  // for kernels; Oclgrind cannot inline a function that has it
#define LINES gas, centres, fine_centres, isotopologues, levels, widths, exponents_and_shifts LEVELS SHAPES

// 1 - exp(-x), at a third of the cost of expm1.
static inline float stimulated_factor(float x)
{
    const float series = 1.0f + x * (-1.0f / 2 + x * (1.0f / 6 + x * (-1.0f / 24 + x * (1.0f / 120 - x * (1.0f / 720)))));
    return x < 0.25f ? x * series : 1.0f - exp2(-M_LOG2E_F * x);
}

static inline float load_strength(LINE_COLUMNS(), uint index)
{
    const float population = gas->isotopologue[isotopologues[index]].population, centre = centres[index];
    const float2 level = levels[index];  // ln of the strength without its thermal factors; lower energy
#ifdef TWO_TEMPERATURES
    const bool is_upper = departures[0] > 0.0f;
    const float energy = is_upper ? level.y + centre : level.y;
    const float departure = departures[2 + (is_upper ? ends[index].y : ends[index].x)];
    return population * exp(level.x + gas->log_gain + fma(-gas->c2_over_t, energy, departure));
#else
    const float stimulated = stimulated_factor(gas->c2_over_t * centre);
    return population * stimulated * exp(level.x + gas->log_gain - gas->c2_over_t * level.y);
#endif
}

// The width and the shift that one broadener gives.
static inline float2 load_broadening(LINE_COLUMNS(), uint index, int slot)
{
    const Broadener by = gas->broadener[slot];
    const float width = (widths + (size_t)by.width_row * gas->lines)[index];
    const float2 listed = (exponents_and_shifts + (size_t)by.row * gas->lines)[index];
    return by.pressure * (float2)(width * exp2(listed.x * gas->log2_cooling), listed.y);
}

static inline Line load_line(LINE_COLUMNS(), uint index)
{
    Line line;
    line.centre = centres[index];
    line.offset = line.centre * 0x1p-39f * fine_centres[index];
    const float sigma = gas->isotopologue[isotopologues[index]].doppler * line.centre;
    line.strength = load_strength(LINES, index);
#ifdef SHAPED
    line.collisions = collisions[index];
    line.width = line.collisions.width;
    line.shift = line.collisions.shift;
#else
    // Outside the loop, the usual two are fetched together. A slot that is not in use has no pressure.
    float2 broadening = load_broadening(LINES, index, 0) + load_broadening(LINES, index, 1);
    #pragma unroll 1
    for (int slot = 2; slot < gas->broadeners; slot++) broadening += load_broadening(LINES, index, slot);
    line.width = broadening.x;
    line.shift = broadening.y;
#endif
    line.offset += line.shift;
    line.doppler_variance = fmax(sigma * sigma, 1e-30f);
    line.variance = fmax(line.doppler_variance, gas->least_variance - gas->variance_per_width * line.width);
    return line;
}

#define WING_VARIANCES 200.0f

// The Voigt profile where distance^2 + width^2 exceeds WING_VARIANCES variances v: the asymptotic series
// Im(q + v q^3 + 3 v^2 q^5 + 15 v^3 q^7) / pi, with q = 1 / (distance - i width).
static inline float voigt_wing(float distance, float variance, float width)
{
    const float inverse = 1.0f / (distance * distance + width * width);
    const float re = distance * inverse, im = width * inverse;
    const float a = variance * (re * re - im * im), b = variance * 2.0f * re * im;
    const float a1 = 3.0f + 15.0f * a, b1 = 15.0f * b;
    const float a2 = 1.0f + a * a1 - b * b1, b2 = a * b1 + b * a1;
    return M_1_PI_F * (im * (1.0f + a * a2 - b * b2) + re * (a * b2 + b * a2));
}

// The Voigt profile of unit area, good to about 2e-6 of its own value.
static inline float voigt(float distance, float variance, float width)
{
    if (distance * distance + width * width > WING_VARIANCES * variance)
        return voigt_wing(distance, variance, width);
    // The convolution by the trapezoid rule, on nodes that straddle the pole, plus that pole's residue.
    const float spacing = 0.7f, scale = rsqrt(2.0f * variance), x = distance * scale, y = width * scale;
    const float nearest = floor(x / spacing) + 0.5f;
    float sum = 0.0f;
    for (int n = -6; n <= 6; n++) {
        const float apart = (nearest + n) * spacing, t = x - apart;
        sum += exp(-t * t) / (apart * apart + y * y);
    }
    sum *= spacing * y * M_1_PI_F;
    if (y < M_PI_F / spacing)
        sum += 2.0f * exp(y * y - x * x) * cos(2.0f * x * y) / (1.0f + exp(2.0f * M_PI_F / spacing * y));
    return sum * scale * (0.5f * M_2_SQRTPI_F);
}

// The same at one of a block of points, none of which is closer to the line than `nearest`.
// One test for the whole block keeps CPU compilers from evaluating the core for every line.
static inline float voigt_in_block(float distance, float nearest, float variance, float width)
{
    if (nearest * nearest + width * width > WING_VARIANCES * variance) return voigt_wing(distance, variance, width);
    return voigt(distance, variance, width);
}
