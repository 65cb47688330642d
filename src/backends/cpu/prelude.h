/* The kernel dialect for the system's C compiler. This text is compiled at run time. */
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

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
#define FERRY_EXPORT __attribute__((visibility("default")))

/* Vector and scalar maths differ in their last bits, so every element must go through one copy of
 * one loop: FERRY_HOT_LOOP before a `for` of constant length, in a FERRY_NOINLINE function. */
#ifdef __clang__
#define FERRY_HOT_LOOP _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#define FERRY_NOINLINE static __attribute__((noinline, flatten))
#else
#define FERRY_HOT_LOOP _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#define FERRY_NOINLINE static __attribute__((noinline, noclone, flatten))
#endif

/* The back end follows this text with one of these for each function that libmvec has. */
#ifdef __clang__
#define FERRY_SIMD
#else
#define FERRY_SIMD __attribute__((simd("notinbranch"), const, nothrow))
#endif
#define FERRY_SIMD_1(name)          \
    FERRY_SIMD double name(double); \
    FERRY_SIMD float name##f(float);
#define FERRY_SIMD_2(name)                  \
    FERRY_SIMD double name(double, double); \
    FERRY_SIMD float name##f(float, float);

/* x86 has no instruction for these, so compilers call the C library, which stops vectorisation. */
#define FERRY_PLAIN_MATHS(T, f)                                                    \
    FERRY_FN T ferry_plain_fmin##f(T a, T b)                                       \
    {                                                                              \
        return ((b < a) | (a != a)) ? b : a;                                       \
    }                                                                              \
    FERRY_FN T ferry_plain_fmax##f(T a, T b)                                       \
    {                                                                              \
        return ((b > a) | (a != a)) ? b : a;                                       \
    }                                                                              \
    FERRY_FN T ferry_plain_round##f(T a)                                           \
    {                                                                              \
        const T whole = trunc##f(a);                                               \
        return copysign##f(whole + trunc##f(2 * (a == whole ? 0 : a - whole)), a); \
    }
FERRY_PLAIN_MATHS(float, f)
FERRY_PLAIN_MATHS(double, )
#define fminf ferry_plain_fminf
#define fmin ferry_plain_fmin
#define fmaxf ferry_plain_fmaxf
#define fmax ferry_plain_fmax
#define roundf ferry_plain_roundf
#define round ferry_plain_round

#define FERRY_PUN(From, To, x) \
    ((union {                  \
         From from;            \
         To to;                \
     }){ .from = (x) }         \
         .to)
#define ferry_f32_from_bits(x) FERRY_PUN(u32, float, x)
#define ferry_f32_to_bits(x) FERRY_PUN(float, u32, x)
#define ferry_f64_from_bits(x) FERRY_PUN(u64, double, x)
#define ferry_f64_to_bits(x) FERRY_PUN(double, u64, x)
