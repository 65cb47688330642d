/* What the system's C compiler needs besides kernel/dialect.h, which comes first. This text is
 * compiled at run time. */
#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#define FERRY_EXPORT __attribute__((visibility("default")))

/* Vector and scalar maths differ in their last bits, so an element's path through a loop must not
 * depend on the chunks: FERRY_HOT_LOOP before its `for`, in a FERRY_NOINLINE function. */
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
