/* One element type, chosen by FERRY_ELEM (a ferry_dtype), seen through its bits. Compiled for the
 * host and for every device. Only elem_real needs floating point. */
#ifndef FERRY_KERNEL_ELEMENT_H
#define FERRY_KERNEL_ELEMENT_H

#define ELEM_BOOL (FERRY_ELEM == 1)
#define ELEM_REAL (FERRY_ELEM >= 10)
#define ELEM_SIGNED (!ELEM_REAL && FERRY_ELEM % 2 == 0)
#define ELEM_FLOAT16 (FERRY_ELEM == 10)
#define ELEM_BFLOAT16 (FERRY_ELEM == 11)

#if FERRY_ELEM <= 3
#define ELEM_BITS 8
#define ELEM_QUAD u8x4
typedef u8 elem;
typedef i8 elem_key;
#elif FERRY_ELEM <= 5 || ELEM_FLOAT16 || ELEM_BFLOAT16
#define ELEM_BITS 16
#define ELEM_QUAD u16x4
#define ELEM_INFINITY (ELEM_FLOAT16 ? 0x7c00 : 0x7f80)
typedef u16 elem;
typedef i16 elem_key;
#elif FERRY_ELEM <= 7 || FERRY_ELEM == 12
#define ELEM_BITS 32
#define ELEM_QUAD u32x4
#define ELEM_INFINITY 0x7f800000
typedef u32 elem;
typedef i32 elem_key;
#else
#define ELEM_BITS 64
#define ELEM_QUAD u64x4
#define ELEM_INFINITY ((i64)0x7ff << 52)
typedef u64 elem;
typedef i64 elem_key;
#endif

#define ELEM_SIGN ((elem)((elem)1 << (ELEM_BITS - 1)))
#define ELEM_KEY_MAX ((elem_key)(ELEM_SIGN - 1))
#define ELEM_KEY_MIN ((elem_key)ELEM_SIGN)

FERRY_FN elem elem_swap(elem x)
{
    elem turned = 0;
    for (u32 shift = 0; shift < ELEM_BITS; shift += 8)
        turned = (elem)((u64)turned << 8 | ((x >> shift) & 0xff));
    return turned;
}

FERRY_FN bool elem_is_nan(elem x)
{
#if ELEM_REAL
    return (elem_key)(x & (elem)ELEM_KEY_MAX) > ELEM_INFINITY;
#else
    (void)x;
    return false;
#endif
}

FERRY_FN bool elem_is_zero(elem x)
{
    return (ELEM_REAL ? (elem)(x << 1) : x) == 0;
}

FERRY_FN elem_key elem_to_key(elem x)
{
#if ELEM_BOOL
    return (elem_key)(x != 0);
#elif ELEM_REAL
    return (elem_key)((elem_key)x ^ (((elem_key)x >> (ELEM_BITS - 1)) & ELEM_KEY_MAX));
#else
    return (elem_key)(ELEM_SIGNED ? x : x ^ ELEM_SIGN);
#endif
}

/* A NaN beats every number, unless it is skipped; then it loses to all. Both ends of the key range
 * read back as NaN. */
FERRY_FN elem_key elem_min_key(elem x, bool skip)
{
    const elem_key nan = skip ? ELEM_KEY_MAX : ELEM_KEY_MIN, key = elem_to_key(x);
    return elem_is_nan(x) ? nan : key;
}

FERRY_FN elem_key elem_max_key(elem x, bool skip)
{
    const elem_key nan = skip ? ELEM_KEY_MIN : ELEM_KEY_MAX, key = elem_to_key(x);
    return elem_is_nan(x) ? nan : key;
}

#if !ELEM_REAL
/* An integer is high * 2^32 + low, so that a tile's sum of either fits in 64 bits. */
FERRY_FN i64 elem_low(elem x)
{
#if ELEM_BITS == 64
    return (i64)(x & 0xffffffffU);
#elif ELEM_BOOL
    return x != 0;
#else
    return ELEM_SIGNED ? (i64)(elem_key)x : (i64)x;
#endif
}

FERRY_FN i64 elem_high(elem x)
{
#if ELEM_BITS == 64
    return ELEM_SIGNED ? (i64)(i32)(x >> 32) : (i64)(x >> 32);
#else
    (void)x;
    return 0;
#endif
}
#endif

#if ELEM_FLOAT16
FERRY_FN float elem_float(elem x)
{
    const u32 magnitude = x & 0x7fffU;
    const u32 normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000U : 0x38000000U);
    const u32 subnormal = ferry_f32_to_bits((float)(i32)magnitude * 5.9604644775390625e-8F);
    const u32 tiny = 0U - (magnitude < 0x400);
    return ferry_f32_from_bits((subnormal & tiny) | (normal & ~tiny) | (u32)(x & 0x8000U) << 16);
}
#elif ELEM_REAL && ELEM_BITS < 64
FERRY_FN float elem_float(elem x)
{
    return ferry_f32_from_bits((u32)x << (32 - ELEM_BITS));
}
#endif

#if FERRY_DOUBLES
FERRY_FN double elem_real(elem x)
{
#if ELEM_REAL && ELEM_BITS == 64
    return ferry_f64_from_bits(x);
#elif ELEM_REAL
#if defined(FERRY_FLUSHES_F32) && !ELEM_FLOAT16
    const u32 bits = (u32)x << (32 - ELEM_BITS);
    if (!(bits & 0x7f800000U))
        return (bits >> 31 ? -1.0 : 1.0) * (double)(bits & 0x7fffffU) * 1.401298464324817e-45;
#endif
    return (double)elem_float(x);
#elif ELEM_BITS < 32
    return (double)(i32)elem_low(x);
#else
    return ELEM_SIGNED ? (double)(elem_key)x : (double)x;
#endif
}
#endif

#endif
