/* float16 and bfloat16, without branches and without help from the hardware. Compiled for the host,
 * after kernel/dialect.h, and for every device. Rounding is to nearest even, and a NaN becomes the
 * positive quiet one. */
#ifndef FERRY_KERNEL_HALVES_H
#define FERRY_KERNEL_HALVES_H

FERRY_FN u16 ferry_f16_from_f32(float value)
{
    const u32 bits = ferry_f32_to_bits(value), size = bits & 0x7fffffffU;
    /* The last place of 0.5 is worth float16's least subnormal, so the addition does the rounding.
     */
    const u32 subnormal = ferry_f32_to_bits(ferry_f32_from_bits(size) + 0.5F) - 0x3f000000U;
    const u32 normal = (size - 0x38000000U + 0xfffU + (size >> 13 & 1U)) >> 13;
    const u32 tiny = 0U - (u32)(size < 0x38800000U);
    const u32 rounded = (subnormal & tiny) | ((normal < 0x7c00U ? normal : 0x7c00U) & ~tiny);
    return (u16)(size > 0x7f800000U ? 0x7e00U : rounded | (bits >> 16 & 0x8000U));
}

FERRY_FN u16 ferry_bf16_from_f32(float value)
{
    const u32 bits = ferry_f32_to_bits(value);
    const u32 rounded = (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
    return (u16)((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : rounded);
}

FERRY_FN float ferry_f32_from_f16(u16 bits)
{
    const u32 size = bits & 0x7fffU;
    const u32 normal = (size << 13) + (size >= 0x7c00U ? 0x70000000U : 0x38000000U);
    const u32 subnormal = ferry_f32_to_bits((float)(i32)size * 5.9604644775390625e-8F);
    const u32 tiny = 0U - (u32)(size < 0x400U);
    return ferry_f32_from_bits((subnormal & tiny) | (normal & ~tiny) | (u32)(bits & 0x8000U) << 16);
}

#if FERRY_DOUBLES
/* Rounds to odd: towards zero, with the last bit set if anything was lost. Rounding that again, to
 * a narrower type, gives what rounding the double directly would. */
FERRY_FN float ferry_f32_odd(double value)
{
    const float nearest = (float)value;
    const u64 size = ferry_f64_to_bits(value) << 1, kept = ferry_f64_to_bits((double)nearest) << 1;
    return ferry_f32_from_bits((ferry_f32_to_bits(nearest) - (u32)(kept > size)) |
                               (u32)(kept != size));
}
#endif

#endif
