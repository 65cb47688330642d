/* Blurs an image with the stencil in kernels/blur.c, under a memory budget that is smaller than
 * the image. ferry gives each chunk the rows around it, so no seam shows. */
#include "example.h"

enum {
    HEIGHT = 1500,
    WIDTH = 2000
};

static int clamp(int i, int length)
{
    return i < 0 ? 0 : i < length ? i : length - 1;
}

/* Sums of so few small integers are exact in float, so the kernel must give this very value. */
static float blurred_at(const uint8_t *pixels, int y, int x)
{
    static const int weights[] = { 1, 4, 6, 4, 1 };
    int sum = 0;
    for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++)
            sum += weights[dy + 2] * weights[dx + 2] *
                   pixels[clamp(y + dy, HEIGHT) * WIDTH + clamp(x + dx, WIDTH)];
    return (float)sum / 256;
}

int main(int argc, char **argv)
{
    ferry_context *context;
    TRY(ferry_context_create(NULL, &context, &error));
    const char *device = ferry_device_id(choose_device(context, argc > 1 ? argv[1] : NULL));

    uint8_t *pixels = allocate(HEIGHT * WIDTH);
    float *blurred = allocate(HEIGHT * WIDTH * sizeof *blurred);
    for (size_t i = 0; i < HEIGHT * WIDTH; i++)
        pixels[i] = (uint8_t)(i * i % 251);

    ferry_array *input, *output;
    ferry_layout layout =
        *FERRY_LAYOUT(.dtype = FERRY_UINT8, .rank = 2, .shape = { HEIGHT, WIDTH });
    TRY(ferry_array_wrap_const(context, pixels, &layout, &input, &error));

    /* The shape and type of the result follow from the kernel and its inputs. */
    char *text = read_text(KERNELS "/blur.c");
    const ferry_source *source = FERRY_SOURCE(.text = text, .name = "blur.c");
    const ferry_arguments *arguments = FERRY_ARGUMENTS(FERRY_INPUTS(input));
    TRY(ferry_run_layout(source, arguments, 0, &layout, &error));
    TRY(ferry_array_wrap(context, blurred, &layout, &output, &error));
    TRY(ferry_run(&output, 1, source, arguments,
                  FERRY_OPTIONS(.device = device, .device_memory = 2 << 20), &error));

    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            require(blurred[y * WIDTH + x] == blurred_at(pixels, y, x), "the result is wrong");
    printf("a blur of %d x %d pixels on %s is right\n", WIDTH, HEIGHT, device);

    ferry_array_free(input);
    ferry_array_free(output);
    ferry_context_free(context);
    free(text);
    free(pixels);
    free(blurred);
    return 0;
}
