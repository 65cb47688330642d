/* Each pixel depends on the previous one in its row. The kernel, kernels/smooth.c, describes one
 * step; ferry runs the steps of a row in order, and the rows in parallel. */
#include <math.h>

#include "example.h"

enum {
    HEIGHT = 1080,
    WIDTH = 1920
};

static void check_row(const uint8_t *pixels, const float *smooth, double alpha)
{
    double level = pixels[0];
    for (size_t x = 0; x < WIDTH; x++) {
        level += alpha * (pixels[x] - level);
        require(fabs(smooth[x] - level) < 1e-3, "the result is wrong");
    }
}

int main(int argc, char **argv)
{
    ferry_context *context;
    TRY(ferry_context_create(NULL, &context, &error));
    const char *device = ferry_device_id(choose_device(context, argc > 1 ? argv[1] : NULL));

    uint8_t *pixels = allocate(HEIGHT * WIDTH);
    float *smooth = allocate(HEIGHT * WIDTH * sizeof *smooth);
    for (size_t i = 0; i < HEIGHT * WIDTH; i++)
        pixels[i] = (uint8_t)(i * i % 251);

    /* The kernel asks for floats, and ferry converts the bytes as it loads them. */
    ferry_array *input, *output;
    ferry_layout layout =
        *FERRY_LAYOUT(.dtype = FERRY_UINT8, .rank = 2, .shape = { HEIGHT, WIDTH });
    TRY(ferry_array_wrap_const(context, pixels, &layout, &input, &error));
    layout.dtype = FERRY_FLOAT32;
    TRY(ferry_array_wrap(context, smooth, &layout, &output, &error));

    /* The kernel is compiled once, whatever the parameter's value. */
    char *text = read_text(KERNELS "/smooth.c");
    const double alphas[] = { 0.5, 0.125 };
    for (size_t i = 0; i < 2; i++) {
        TRY(ferry_run(
            &output, 1, FERRY_SOURCE(.text = text, .name = "smooth.c"),
            FERRY_ARGUMENTS(FERRY_INPUTS(input), FERRY_PARAMS({ "alpha", ferry_real(alphas[i]) })),
            FERRY_OPTIONS(.device = device), &error));
        for (size_t y = 0; y < HEIGHT; y++)
            check_row(pixels + y * WIDTH, smooth + y * WIDTH, alphas[i]);
        printf("%d rows smoothed with alpha %g on %s are right\n", HEIGHT, alphas[i], device);
    }

    ferry_array_free(input);
    ferry_array_free(output);
    ferry_context_free(context);
    free(text);
    free(pixels);
    free(smooth);
    return 0;
}
