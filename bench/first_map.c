/* Prints the seconds that a process's first ferry_map takes, on a tiny array; map.c runs it.
 *
 * It is a program of its own so that nothing a kernel needs, such as libmvec, is loaded already. */
#include "support/fail.h"
#include "support/pattern.h"
#include "support/race.h"

#include <math.h>
#include <stdio.h>

enum {
    COUNT = 64
};

int main(void)
{
    float input[COUNT];
    float output[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        input[i] = (float)(bench_hash(i) % 1000) / 1000;
        output[i] = NAN;
    }
    ferry_error error;
    ferry_context *context;
    ferry_array *from;
    ferry_array *to;
    const ferry_layout *layout = FERRY_VECTOR(FERRY_FLOAT32, COUNT);
    bench_require(ferry_context_create(NULL, &context, &error), &error);
    bench_require(ferry_array_wrap(context, input, layout, &from, &error), &error);
    bench_require(ferry_array_wrap(context, output, layout, &to, &error), &error);

    double start = bench_now();
    ferry_status status = ferry_map(to, "sin(a)*exp(a)", FERRY_ARGUMENTS(FERRY_INPUTS(from)),
                                    FERRY_OPTIONS(.device = "cpu"), &error);
    double seconds = bench_now() - start;
    bench_require(status, &error);
    for (size_t i = 0; i < COUNT; i++)
        if (!(fabsf(output[i] - sinf(input[i]) * expf(input[i])) <= 1e-5f))
            bench_fail("element %zu is %g, from %g", i, output[i], input[i]);

    printf("%.9f\n", seconds);
    ferry_array_free(to);
    ferry_array_free(from);
    ferry_context_free(context);
    return 0;
}
