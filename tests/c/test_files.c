/* Reading files and pipes, and writing files that appear whole or not at all. */
#include <fcntl.h>
#include <unistd.h>

#include "support/holder.h"
#include "support/npy.h"
#include "support/rig.h"

static const int16_t six[] = { 1, 2, 3, 4, 5, 6 };

/* Opens the file and sums it; an error may come from either step. Closes `fd`. */
static ferry_status sum_file(int fd, const ferry_open_options *options, ferry_layout *layout,
                             double *sum)
{
    ferry_array *array = NULL;
    ferry_stats stats = { .struct_size = sizeof stats };
    *layout = (ferry_layout){ .struct_size = sizeof *layout };
    ferry_status status = ferry_array_open_fd(rig.context, fd, "the-name", options, &array, &why);
    close(fd);
    if (status == FERRY_OK && (status = ferry_array_get_layout(array, layout, &why)) == FERRY_OK)
        status = ferry_reduce(array, FERRY_SUM, &stats, NULL, &why);
    ferry_array_free(array);
    *sum = stats.sum.real;
    return status;
}

/* The same small contents in a pipe. Closes `fd`. */
static int piped(int fd)
{
    char contents[4096];
    int ends[2];
    ssize_t bytes = pread(fd, contents, sizeof contents, 0);
    CHECK(bytes >= 0 && pipe(ends) == 0 && write(ends[1], contents, (size_t)bytes) == bytes);
    close(ends[1]);
    close(fd);
    return ends[0];
}

static int npy_file(int version, size_t header, const char *descr, const char *shape, size_t bytes)
{
    int fd = scratch_file();
    write_npy_header(fd, version, header, descr, version == 2, shape);
    write_at(fd, header, six, bytes);
    return fd;
}

static void npy_of_any_version_and_shape(void **state)
{
    (void)state;
    static const struct {
        int version;
        size_t header;
        const char *descr, *shape;
        size_t rank, bytes;
        uint32_t flags;
        double sum;
    } cases[] = {
        { 1, 128, "'<i2'", "(6,)", 1, 12, 0, 21 },
        { 1, 512, "'<i2'", "(2, 3)", 2, 12, 0, 21 },
        { 1, 80, "'>i2'", "(3, 2)", 2, 12, FERRY_BYTE_SWAPPED, 21 * 256 },
        { 2, 128, "'<i2'", "(2, 3)", 2, 12, FERRY_FORTRAN_ORDER, 21 },
        { 3, 128, "'<i2'", "(6,)", 1, 12, 0, 21 },
        { 1, 128, "'<i2'", "()", 0, 2, 0, 1 },
        { 1, 128, "'<i2'", "(4, 0)", 2, 0, 0, 0 },
    };
    for (size_t i = 0; i < 2 * COUNT(cases); i++) {
        ferry_layout layout;
        double sum;
        size_t c = i / 2;
        describe("case %zu in a %s", c, i % 2 ? "pipe" : "file");
        int fd = npy_file(cases[c].version, cases[c].header, cases[c].descr, cases[c].shape,
                          cases[c].bytes);
        CHECK_OK(sum_file(i % 2 ? piped(fd) : fd, NULL, &layout, &sum));
        CHECK(layout.dtype == FERRY_INT16 && layout.rank == cases[c].rank);
        CHECK(layout.flags == cases[c].flags && sum == cases[c].sum);
    }
}

static void npy_of_other_types_names_the_type(void **state)
{
    (void)state;
    static const char *const types[][2] = { { "'|O'", "object" },
                                            { "[('a', '<i2'), ('b', '<i2')]", "record" },
                                            { "'<U3'", "string" },
                                            { "'<c8'", "complex" } };
    for (size_t i = 0; i < COUNT(types); i++) {
        ferry_layout layout;
        double sum;
        CHECK(sum_file(npy_file(1, 128, types[i][0], "(1,)", 12), NULL, &layout, &sum) < 0);
        CHECK_SAYS(types[i][1]);
    }
}

static void npy_cut_short_anywhere(void **state)
{
    (void)state;
    for (off_t length = 0; length < 2 * (128 + 12); length++) {
        ferry_layout layout;
        double sum;
        describe("%d bytes in a %s", (int)length / 2, length % 2 ? "pipe" : "file");
        int fd = npy_file(1, 128, "'<i2'", "(6,)", 12);
        CHECK(ftruncate(fd, length / 2) == 0);
        CHECK_FAILS(sum_file(length % 2 ? piped(fd) : fd, NULL, &layout, &sum), FERRY_E_FORMAT);
        CHECK_SAYS("the-name");
    }
}

static void raw_data_must_match_its_description(void **state)
{
    (void)state;
    const struct {
        const ferry_layout *layout;
        uint64_t offset;
        double sum; /* negative: refused */
    } cases[] = {
        { FERRY_VECTOR(FERRY_INT16, FERRY_UNKNOWN), 0, 21 },
        { FERRY_VECTOR(FERRY_INT16, FERRY_UNKNOWN), 4, 18 },
        { FERRY_VECTOR(FERRY_INT16, FERRY_UNKNOWN), 12, 0 },
        { FERRY_LAYOUT(.dtype = FERRY_INT16, .rank = 2, .shape = { FERRY_UNKNOWN, 3 }), 0, 21 },
        { FERRY_LAYOUT(.dtype = FERRY_INT16, .rank = 2, .shape = { FERRY_UNKNOWN, 4 }), 0, -1 },
        { FERRY_VECTOR(FERRY_INT64, FERRY_UNKNOWN), 0, -1 },
        { FERRY_VECTOR(FERRY_INT16, 5), 0, -1 },
        { FERRY_VECTOR(FERRY_INT16, 7), 0, -1 },
        { NULL, 0, -1 },
    };
    for (size_t i = 0; i < 2 * COUNT(cases); i++) {
        ferry_layout layout;
        double sum;
        size_t c = i / 2;
        describe("case %zu in a %s", c, i % 2 ? "pipe" : "file");
        int fd = scratch_file();
        write_at(fd, 0, six, sizeof six);
        CHECK_FAILS(sum_file(i % 2 ? piped(fd) : fd,
                             FERRY_OPEN_OPTIONS(.raw = cases[c].layout, .offset = cases[c].offset),
                             &layout, &sum),
                    cases[c].sum < 0 ? FERRY_E_FORMAT : FERRY_OK);
        CHECK(cases[c].sum < 0 || sum == cases[c].sum);
    }
}

static void a_pipe_is_read_once(void **state)
{
    (void)state;
    ferry_stats stats = { .struct_size = sizeof stats };
    ferry_array_info info = { .struct_size = sizeof info };
    holder *h = holder_input(rig.context, PLACE_PIPE, FERRY_VECTOR(FERRY_INT16, FERRY_UNKNOWN), six,
                             sizeof six, 0);
    CHECK_OK(ferry_array_get_info(h->array, &info, &why));
    CHECK(info.sequential && !info.device && !info.segments && info.format == FERRY_FORMAT_RAW);
    CHECK_OK(ferry_reduce(h->array, FERRY_SUM, &stats, NULL, &why));
    CHECK(ferry_reduce(h->array, FERRY_SUM, &stats, NULL, &why) < 0);
    holder_free(h);
}

static void a_file_that_shrinks_is_an_error(void **state)
{
    (void)state;
    ferry_array *array = NULL;
    ferry_stats stats = { .struct_size = sizeof stats };
    int fd = scratch_file();
    CHECK(ftruncate(fd, 8 * MIB) == 0);
    CHECK_OK(ferry_array_open_fd(rig.context, fd, "the-name",
                                 FERRY_OPEN_OPTIONS(.raw = FERRY_VECTOR(FERRY_UINT8, 8 * MIB)),
                                 &array, &why));
    CHECK(ftruncate(fd, 3 * MIB) == 0 && close(fd) == 0);
    CHECK(ferry_reduce(array, FERRY_SUM, &stats, NULL, &why) < 0);
    CHECK_SAYS("the-name");
    ferry_array_free(array);
}

/* A folder with one .npy file of `six`. */
static char folder[1024], path[1100];

static ferry_array *start_output(uint64_t length)
{
    ferry_array *array = NULL;
    CHECK_OK(ferry_array_create(rig.context, path, FERRY_FORMAT_NPY,
                                FERRY_VECTOR(FERRY_INT16, length), &array, &why));
    return array;
}

static double sum_at_path(void)
{
    ferry_layout layout;
    double sum;
    CHECK_OK(sum_file(open(path, O_RDONLY | O_CLOEXEC), NULL, &layout, &sum));
    return sum;
}

static int make_folder(void **state)
{
    (void)state;
    snprintf(folder, sizeof folder, "%s/ferry-test-XXXXXX", scratch_root());
    CHECK(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/out.npy", folder);
    ferry_array *output = start_output(6);
    CHECK_OK(ferry_upload(output, 0, six, sizeof six, NULL, &why));
    CHECK_MSG(access(path, F_OK) != 0, "the file appeared before it was published");
    CHECK_OK(ferry_array_publish(output, &why));
    ferry_array_free(output);
    return 0;
}

/* Fails if anything else was left in the folder. */
static int remove_folder(void **state)
{
    (void)state;
    return unlink(path) || rmdir(folder);
}

static void an_unpublished_output_leaves_no_trace(void **state)
{
    (void)state;
    ferry_array *output = start_output(2);
    CHECK_OK(ferry_upload(output, 0, six, 4, NULL, &why));
    CHECK(sum_at_path() == 21);
    ferry_array_free(output);
    CHECK(sum_at_path() == 21);
}

static void an_output_that_no_job_wrote_is_not_published(void **state)
{
    (void)state;
    ferry_array *output = start_output(2);
    CHECK_FAILS(ferry_array_publish(output, &why), FERRY_E_ARGUMENT);
    ferry_array_free(output);
    CHECK(sum_at_path() == 21);
}

static void an_expression_cannot_skip_part_of_a_pipe(void **state)
{
    (void)state;
    holder *pipe = holder_input(rig.context, PLACE_PIPE, FERRY_VECTOR(FERRY_INT16, 6), six, 12, 0);
    ferry_array *expression = NULL;
    ferry_partial *partial = NULL;
    CHECK_OK(
        ferry_array_expression("a", FERRY_ARGUMENTS(FERRY_INPUTS(pipe->array)), &expression, &why));
    CHECK_FAILS(ferry_reduce_partial(expression, FERRY_SUM, 3, 3, 0, &partial, NULL, &why),
                FERRY_E_UNSUPPORTED);
    ferry_array_free(expression);
    holder_free(pipe);
}

static void the_output_of_a_failed_job_is_not_published(void **state)
{
    (void)state;
    ferry_array *output = start_output(100);
    holder *cut = holder_input(rig.context, PLACE_PIPE, FERRY_VECTOR(FERRY_INT16, 100), six, 12, 0);
    CHECK_FAILS(ferry_copy(output, 0, cut->array, 0, 200, NULL, &why), FERRY_E_FORMAT);
    CHECK(ferry_array_publish(output, &why) < 0);
    ferry_array_free(output);
    holder_free(cut);
    CHECK(sum_at_path() == 21);
}

static void an_output_may_replace_its_input(void **state)
{
    (void)state;
    ferry_array *input = NULL, *output = start_output(2);
    CHECK_OK(ferry_array_open(rig.context, path, NULL, &input, &why));
    CHECK_OK(ferry_copy(output, 0, input, 8, 4, NULL, &why));
    CHECK_OK(ferry_array_publish(output, &why));
    CHECK(sum_at_path() == 5 + 6);
    ferry_array_free(output);
    ferry_array_free(input);
}

static void paths_that_cannot_work(void **state)
{
    (void)state;
    char missing[1200];
    ferry_array *array = NULL;
    const ferry_layout *layout = FERRY_VECTOR(FERRY_INT16, 6);
    snprintf(missing, sizeof missing, "%s/nowhere/x.npy", folder);
    CHECK_FAILS(ferry_array_open(rig.context, missing, NULL, &array, &why), FERRY_E_IO);
    CHECK_SAYS(missing);
    CHECK_FAILS(ferry_array_open(rig.context, folder, NULL, &array, &why), FERRY_E_IO);
    CHECK_FAILS(ferry_array_create(rig.context, missing, FERRY_FORMAT_NPY, layout, &array, &why),
                FERRY_E_IO);
    CHECK_FAILS(ferry_array_create(rig.context, folder, FERRY_FORMAT_NPY, layout, &array, &why),
                FERRY_E_IO);
    CHECK(!array);
}

/* SIGPIPE would end this program. */
static void a_closed_pipe_is_an_error(void **state)
{
    (void)state;
    int ends[2];
    ferry_array *output = NULL;
    CHECK(pipe(ends) == 0);
    CHECK_OK(ferry_array_create_fd(rig.context, ends[1], "the-name", FERRY_FORMAT_RAW,
                                   FERRY_VECTOR(FERRY_INT16, 6), &output, &why));
    CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
    CHECK_FAILS(ferry_upload(output, 0, six, sizeof six, NULL, &why), FERRY_E_IO);
    CHECK(ferry_array_publish(output, &why) < 0);
    ferry_array_free(output);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(npy_of_any_version_and_shape),
        cmocka_unit_test(npy_of_other_types_names_the_type),
        cmocka_unit_test(npy_cut_short_anywhere),
        cmocka_unit_test(raw_data_must_match_its_description),
        cmocka_unit_test(a_pipe_is_read_once),
        cmocka_unit_test(a_file_that_shrinks_is_an_error),
        IN_FOLDER(an_unpublished_output_leaves_no_trace),
        IN_FOLDER(an_output_that_no_job_wrote_is_not_published),
        cmocka_unit_test(an_expression_cannot_skip_part_of_a_pipe),
        IN_FOLDER(the_output_of_a_failed_job_is_not_published),
        IN_FOLDER(an_output_may_replace_its_input),
        IN_FOLDER(paths_that_cannot_work),
        cmocka_unit_test(a_closed_pipe_is_an_error),
    };
    return RUN_ON_CPU(tests);
}
