/* FERRY_OPEN_SPOOL gives a pipe of unknown length a shape. */
#include <pthread.h>
#include <unistd.h>

#include "support/random.h"
#include "support/rig.h"

#define ROWS_OF_3 FERRY_LAYOUT(.dtype = FERRY_UINT16, .rank = 2, .shape = { FERRY_UNKNOWN, 3 })

typedef struct feeder {
    int fd;
    size_t bytes;
    unsigned char *data;
} feeder;

static void *feed(void *user)
{
    feeder *f = user;
    bool whole = write(f->fd, f->data, f->bytes) == (ssize_t)f->bytes;
    close(f->fd);
    return whole ? f : NULL;
}

/* Opens a pipe that carries the pattern. Unless it is spooled, all must fit in the pipe. */
static ferry_status open_pipe(ferry_context *context, size_t bytes, uint64_t flags,
                              ferry_array **array)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    feeder f = { ends[1], bytes, allocate(bytes) };
    pattern_fill(f.data, 0, bytes);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, feed, &f) == 0);
    ferry_status status =
        ferry_array_open_fd(context, ends[0], "pipe",
                            FERRY_OPEN_OPTIONS(.raw = ROWS_OF_3, .flags = flags), array, &why);
    void *fed = NULL;
    CHECK(pthread_join(thread, &fed) == 0 && fed);
    close(ends[0]);
    free(f.data);
    return status;
}

static void a_spooled_pipe_is_like_a_file(void **state)
{
    (void)state;
    static const size_t row_counts[] = { 0, 1, 1000003 };
    for (size_t i = 0; i < COUNT(row_counts); i++) {
        size_t bytes = row_counts[i] * 6;
        ferry_array *array = NULL, *copy = NULL;
        ferry_layout layout = { .struct_size = sizeof layout };
        ferry_array_info info = { .struct_size = sizeof info };
        CHECK_OK(open_pipe(rig.context, bytes, FERRY_OPEN_SPOOL, &array));
        CHECK_OK(ferry_array_get_layout(array, &layout, &why));
        CHECK_OK(ferry_array_get_info(array, &info, &why));
        CHECK(layout.shape[0] == row_counts[i] && info.bytes == bytes && !info.sequential);

        void *data = allocate(bytes);
        CHECK_OK(ferry_array_wrap(rig.context, data, &layout, &copy, &why));
        for (int pass = 0; pass < 2; pass++) {
            memset(data, 0, bytes);
            CHECK_OK(ferry_map(copy, "a", FERRY_ARGUMENTS(FERRY_INPUTS(array)), NULL, &why));
            check_pattern(data, 0, bytes);
        }
        ferry_array_free(copy);
        ferry_array_free(array);
        free(data);
    }
}

static void without_it_the_shape_is_missed(void **state)
{
    (void)state;
    ferry_array *array = NULL;
    ferry_layout layout = { .struct_size = sizeof layout };
    CHECK_OK(open_pipe(rig.context, 60, 0, &array));
    CHECK_FAILS(ferry_map_layout("a", FERRY_ARGUMENTS(FERRY_INPUTS(array)), &layout, &why),
                FERRY_E_UNSUPPORTED);
    CHECK_FAILS(ferry_scan_layout(array, NULL, &layout, &why), FERRY_E_UNSUPPORTED);
    ferry_array_free(array);
}

static void a_partial_row_or_an_unknown_flag_is_refused(void **state)
{
    (void)state;
    ferry_array *array = NULL;
    CHECK_FAILS(open_pipe(rig.context, 62, FERRY_OPEN_SPOOL, &array), FERRY_E_FORMAT);
    CHECK_FAILS(open_pipe(rig.context, 60, (uint64_t)1 << 40, &array), FERRY_E_ARGUMENT);
    CHECK(!array);
}

static void the_spool_is_nameless_and_in_tmpdir(void **state)
{
    (void)state;
    char before[512], folder[600];
    snprintf(before, sizeof before, "%s", scratch_root());
    snprintf(folder, sizeof folder, "%s/ferry-test-XXXXXX", before);
    /* A context reads its settings when it is created. */
    ferry_context *context = NULL;
    CHECK(mkdtemp(folder) && setenv("TMPDIR", folder, 1) == 0);
    CHECK_OK(ferry_context_create(NULL, &context, &why));
    CHECK(setenv("TMPDIR", before, 1) == 0);

    ferry_array *array = NULL, *homeless = NULL;
    CHECK_OK(open_pipe(context, 60, FERRY_OPEN_SPOOL, &array));
    CHECK_MSG(rmdir(folder) == 0, "the spool has a name in %s", folder);
    CHECK_FAILS(open_pipe(context, 60, FERRY_OPEN_SPOOL, &homeless), FERRY_E_IO);
    CHECK_SAYS(folder);

    char data[60];
    CHECK_OK(ferry_download(data, array, 0, sizeof data, NULL, &why));
    check_pattern(data, 0, sizeof data);
    ferry_array_free(array);
    ferry_context_free(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spooled_pipe_is_like_a_file),
        cmocka_unit_test(without_it_the_shape_is_missed),
        cmocka_unit_test(a_partial_row_or_an_unknown_flag_is_refused),
        cmocka_unit_test(the_spool_is_nameless_and_in_tmpdir),
    };
    return RUN_ON_CPU(tests);
}
