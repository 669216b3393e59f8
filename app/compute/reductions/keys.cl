// Unsigned keys that sort as the values do; elements.py has the inverse.

typedef JOIN(u, INTEGER) key;
typedef VECTOR(JOIN(u, INTEGER)) keys;

INLINE keys keys_of(values v)
{
    const key sign = (key)1 << (KEY_BITS - 1);
    const mask bits = JOIN(as_, VECTOR(INTEGER))(v);
#if IS_FLOAT
    return CONVERT(JOIN(u, INTEGER), bits) ^ (CONVERT(JOIN(u, INTEGER), bits >> (KEY_BITS - 1)) | sign);
#else
    return CONVERT(JOIN(u, INTEGER), bits) + (IS_SIGNED ? sign : 0);
#endif
}
