#include "ops/compare/pair.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "plan/demand.h"

_Static_assert((int)SAMPLE_BOOL == FERRY_BOOL && (int)SAMPLE_UINT64 == FERRY_UINT64 &&
                   (int)SAMPLE_FLOAT64 == FERRY_FLOAT64,
               "sample.h repeats the numbers of the types");

extern const char ferry_halves_source[], ferry_sample_source[], ferry_gap_source[];

static const char *const ordinals[] = { "first", "second" };

FERRY_PRINTF(2, 3) static void note(ferry_pair *pair, const char *format, ...)
{
    char words[FERRY_NOTE_CHARS];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    const size_t used = strlen(pair->note);
    if (snprintf(pair->note + used, sizeof pair->note - used, "%s%s", used ? "; " : "", words) < 0)
        pair->note[used] = '\0';
}

static uint32_t colours_of(const ferry_pixels *pixels)
{
    return pixels->channels - pixels->alpha;
}

static ferry_phrase size_phrase(const ferry_pixels *pixels, bool with_colours)
{
    if (pixels->rank < 2 || pixels->rank > 3)
        return ferry_shape_phrase(&pixels->data.layout);
    char pages[32] = "", colours[20] = "";
    if (pixels->pages != 1)
        (void)snprintf(pages, sizeof pages, "%" PRIu64 " pages of ", pixels->pages);
    if (with_colours)
        (void)snprintf(colours, sizeof colours, "x%" PRIu32, pixels->channels);
    ferry_phrase phrase;
    (void)snprintf(phrase.text, sizeof phrase.text, "%s%" PRIu64 "x%" PRIu64 "%s", pages,
                   pixels->width, pixels->height, colours);
    return phrase;
}

static bool shapes_agree(ferry_pair *pair)
{
    const ferry_pixels *a = &pair->pixels[0], *b = &pair->pixels[1];
    if (!pair->as_images) {
        if (ferry_layout_same_shape(&a->data.layout, &b->data.layout))
            return true;
        note(pair, "the shapes differ: %s and %s", ferry_shape_phrase(&a->data.layout).text,
             ferry_shape_phrase(&b->data.layout).text);
        return false;
    }
    const bool mixable =
        colours_of(a) == colours_of(b) || (uint64_t)colours_of(a) * colours_of(b) == 3;
    if (mixable && a->pages == b->pages && a->height == b->height && a->width == b->width)
        return true;
    note(pair, "the shapes differ: %s and %s", size_phrase(a, !mixable).text,
         size_phrase(b, !mixable).text);
    return false;
}

static bool is_real(ferry_dtype dtype)
{
    return dtype >= FERRY_FLOAT16;
}

static ferry_wide highest(ferry_dtype dtype)
{
    const size_t bits = 8 * ferry_dtype_size(dtype) - (ferry_dtype_kind(dtype) == 'i');
    return dtype == FERRY_BOOL || is_real(dtype) ? 1 : ((ferry_wide)1 << bits) - 1;
}

static ferry_wide lowest(ferry_dtype dtype)
{
    return ferry_dtype_kind(dtype) == 'i' ? -highest(dtype) - 1 : 0;
}

/* Settles the common peak, and how the side with another gets there. */
static void match_peaks(ferry_pair *pair)
{
    double peak[2];
    ferry_dtype dtype[2];
    for (unsigned k = 0; k < 2; k++) {
        const ferry_data *data = &pair->pixels[k].data;
        dtype[k] = data->layout.dtype;
        peak[k] = data->image.channels ? data->image.peak : 0;
    }
    const bool mixed = is_real(dtype[0]) != is_real(dtype[1]);
    pair->real = is_real(dtype[0]) || is_real(dtype[1]);
    pair->peak = fmax(peak[0], peak[1]);
    if (pair->peak == 0)
        pair->peak = fmax((double)highest(dtype[0]), (double)highest(dtype[1]));
    if (peak[0] == 0 || peak[1] == 0 || peak[0] == peak[1])
        return;
    const unsigned k = mixed ? is_real(dtype[0]) : peak[1] < peak[0];
    ferry_side *side = &pair->side[k];
    pair->peak = peak[!k];
    const double factor = pair->peak / peak[k];
    if (!pair->real && factor == floor(factor) && factor * peak[k] == pair->peak &&
        factor * (double)highest(dtype[k]) < 0x1p53) {
        side->factor = (u64)factor;
    } else {
        pair->real = true;
        side->from = ferry_f64_to_bits(peak[k]);
        side->to = ferry_f64_to_bits(pair->peak);
        /* So an image equals the float32 one that was made from it by a division. */
        side->single = mixed && dtype[!k] != FERRY_FLOAT64 && ferry_dtype_size(dtype[k]) <= 2;
    }
    if (side->factor == 257 && dtype[k] == FERRY_UINT8)
        note(pair, "the %s image was widened from 8 to 16 bits (x257)", ordinals[k]);
    else
        note(pair, "the %s image was scaled from a peak of %.10g to %.10g", ordinals[k], peak[k],
             pair->peak);
}

static void match_channels(ferry_pair *pair, unsigned k)
{
    ferry_side *side = &pair->side[k];
    if (side->colours < pair->colours)
        note(pair, "the %s image was converted from grey to RGB", ordinals[k]);
    if (pair->channels == pair->colours || pair->pixels[k].alpha)
        return;
    note(pair, "the %s image has no alpha and was taken as opaque", ordinals[k]);
    /* An integer alpha is opaque at the peak, or as near as the other side's type can come. */
    const ferry_side *other = &pair->side[!k];
    const ferry_wide most = highest((ferry_dtype)other->dtype) * other->factor;
    if (pair->real)
        side->opaque = ferry_f64_to_bits(pair->peak);
    else
        side->opaque = pair->peak < (double)most ? (u64)ceil(pair->peak) : (u64)most;
}

static void choose_type(ferry_pair *pair)
{
    ferry_wide low = 0, high = 0;
    bool single = true;
    for (const ferry_side *side = pair->side; side < pair->side + 2; side++) {
        const ferry_dtype dtype = (ferry_dtype)side->dtype;
        const ferry_wide least = lowest(dtype) * side->factor, most = highest(dtype) * side->factor;
        low = least < low ? least : low;
        high = most > high ? most : high;
        if (side->from ? !side->single : dtype == FERRY_FLOAT64 || most > UINT16_MAX)
            single = false;
    }
    if (pair->real) {
        pair->dtype = single && (float)pair->peak == pair->peak ? FERRY_FLOAT32 : FERRY_FLOAT64;
        pair->rounds = high > UINT32_MAX && !pair->side[0].from && !pair->side[1].from;
        return;
    }
    static const ferry_dtype types[] = { FERRY_UINT8,  FERRY_INT8,  FERRY_UINT16, FERRY_INT16,
                                         FERRY_UINT32, FERRY_INT32, FERRY_UINT64, FERRY_INT64 };
    pair->dtype = FERRY_FLOAT64;
    for (size_t i = FERRY_COUNT_OF(types); i--;)
        if (lowest(types[i]) <= low && high <= highest(types[i]))
            pair->dtype = types[i];
    pair->rounds = pair->dtype == FERRY_FLOAT64;
}

ferry_status ferry_pair_init(ferry_pair *pair, const ferry_data *a, const ferry_data *b,
                             bool as_images, ferry_error *error)
{
    const ferry_data *const data[] = { a, b };
    *pair = (ferry_pair){ .as_images = as_images || a->image.channels || b->image.channels };
    ferry_pixels *pixels = pair->pixels;
    if (pair->as_images) {
        const unsigned lead = !a->image.channels && b->image.channels;
        ferry_pixels_of_image(&pixels[lead], data[lead], NULL);
        ferry_pixels_of_image(&pixels[!lead], data[!lead], &pixels[lead]);
    } else {
        ferry_pixels_of_axes(&pixels[0], a, false);
        ferry_pixels_of_axes(&pixels[1], b, false);
    }
    if (!(pair->same_shape = shapes_agree(pair)))
        return FERRY_OK;
    const uint32_t most = (uint32_t)ferry_max(pixels[0].channels, pixels[1].channels);
    if (most > FERRY_MOST_CHANNELS)
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "an image may have %d channels, not %" PRIu32
                          "; compare these as plain arrays",
                          FERRY_MOST_CHANNELS, most);
    pair->pages = pixels->pages;
    pair->height = pixels->height;
    pair->width = pixels->width;
    pair->colours = (uint32_t)ferry_max(colours_of(&pixels[0]), colours_of(&pixels[1]));
    pair->channels = pair->colours + (pixels[0].alpha || pixels[1].alpha);
    for (unsigned k = 0; k < 2; k++) {
        const ferry_layout *layout = &data[k]->layout;
        pair->side[k] = (ferry_side){ .dtype = layout->dtype,
                                      .swapped = layout->flags & FERRY_BYTE_SWAPPED &&
                                                 ferry_dtype_size(layout->dtype) > 1,
                                      .channels = pixels[k].channels,
                                      .colours = colours_of(&pixels[k]),
                                      .common_colours = pair->colours,
                                      .factor = 1 };
    }
    match_peaks(pair);
    match_channels(pair, 0);
    match_channels(pair, 1);
    choose_type(pair);
    for (unsigned k = 0; k < 2; k++) {
        const ferry_side *side = &pair->side[k];
        pair->converts[k] = side->dtype != pair->dtype || side->swapped || side->factor != 1 ||
                            side->from || side->channels != pair->channels;
    }
    return FERRY_OK;
}

void ferry_pair_source(const ferry_pair *pair, ferry_text *text)
{
    ferry_text_add(text, ferry_halves_source);
    ferry_text_add(text, ferry_sample_source);
    ferry_text_add(text, ferry_gap_source);
    ferry_text_printf(text,
                      "#define PAIR_CHANNELS %" PRIu32 "U\n#define PAIR_COLOURS %" PRIu32 "U\n"
                      "#define PAIR_REAL %d\n#define PAIR_DTYPE %d\n"
                      "#define PAIR_A ferry_side_0()\n#define PAIR_B ferry_side_1()\n",
                      pair->channels, pair->colours, pair->real, (int)pair->dtype);
    for (unsigned k = 0; k < 2; k++) {
        const ferry_side *s = &pair->side[k];
        ferry_text_printf(text,
                          "FERRY_FN ferry_side ferry_side_%u(void)\n{\n"
                          "    const ferry_side side = { %u, %u, %u, %u, %u, %u, %" PRIu64
                          "UL, %" PRIu64 "UL, %" PRIu64 "UL, %" PRIu64 "UL };\n"
                          "    return side;\n}\n",
                          k, s->dtype, s->swapped, s->channels, s->colours, s->common_colours,
                          s->single, s->factor, s->from, s->to, s->opaque);
    }
}

ferry_judge ferry_pair_judge(const ferry_pair *pair, double atol, double rtol)
{
    return (
        ferry_judge){ pair->side[0],
                      pair->side[1],
                      pair->real,
                      rtol != 0,
                      { ferry_f64_to_bits(atol), ferry_f64_to_bits(rtol), ferry_whole_gap(atol) } };
}

uint64_t ferry_pair_variant(const ferry_pair *pair)
{
    uint64_t words[2 * sizeof(ferry_side) / sizeof(uint64_t)], variant = 0;
    memcpy(words, pair->side, sizeof words);
    for (size_t i = 0; i < FERRY_COUNT_OF(words); i++)
        variant = ferry_key_add(variant, words[i]);
    return variant;
}
