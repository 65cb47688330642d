/* The kernel dialect on the host, so that C can include the headers that devices compile. */
#ifndef FERRY_KERNEL_DIALECT_H
#define FERRY_KERNEL_DIALECT_H

#include <stdbool.h>
#include <stdint.h>

typedef int8_t i8;
typedef uint8_t u8;
typedef int16_t i16;
typedef uint16_t u16;
typedef int32_t i32;
typedef uint32_t u32;
typedef int64_t i64;
typedef uint64_t u64;

#define FERRY_DOUBLES 1
#define FERRY_FN static inline __attribute__((always_inline, unused))
#define FERRY_GLOBAL

typedef union {
    u32 bits;
    float value;
} ferry_f32_pun;

typedef union {
    u64 bits;
    double value;
} ferry_f64_pun;

#define ferry_f32_from_bits(x) ((ferry_f32_pun){ .bits = (x) }.value)
#define ferry_f32_to_bits(x) ((ferry_f32_pun){ .value = (x) }.bits)
#define ferry_f64_from_bits(x) ((ferry_f64_pun){ .bits = (x) }.value)
#define ferry_f64_to_bits(x) ((ferry_f64_pun){ .value = (x) }.bits)

#endif
