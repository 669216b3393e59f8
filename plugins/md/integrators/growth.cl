// exp(x) - 1. A factor that is kept as its distance from 1 loses no small change to rounding.
INLINE real OWN(gain_of)(real x)
{
    return fabs(x) < R(0.01) ? x + x * x * (R(0.5) + x * (R(1.0) / 6)) : expm1(x);
}
