// Sums that carry their own rounding error along (Knuth's two-sum), for scalars and vectors alike.

#define ADD_EXACTLY(type, sum, error, term) {           \
    const type term_ = (term), next_ = (sum) + term_;   \
    const type taken_ = next_ - (sum);                  \
    (error) += ((sum) - (next_ - taken_)) + (term_ - taken_); \
    (sum) = next_;                                      \
}

// Doubles have digits to spare for what was stored in 32 bits.
#if HAS_FLOAT64 && !IS_64_BIT
#define ADD_TERMS(sum, error, terms) (sum) += (terms);
#else
#define ADD_TERMS(sum, error, terms) ADD_EXACTLY(reals, sum, error, terms)
#endif

// After an overflow the error is NaN.
INLINE real settled(real sum, real error) { return isfinite(sum) ? sum + error : sum; }
