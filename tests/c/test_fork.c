/* Fork, before and after the first use of a driver. Neither may hang. */
#include <sys/wait.h>
#include <unistd.h>

#include "support/random.h"
#include "support/rig.h"

enum {
    LENGTH = 3001,
    PATIENCE_SECONDS = 300
};

static unsigned char data[LENGTH];

/* Uses several threads and no assertion, so that a child may call it. FERRY_E_OVERFLOW stands for a
 * wrong answer. */
static ferry_status sum_on(ferry_context *context, const char *device)
{
    uint64_t want = 0;
    for (size_t i = 0; i < LENGTH; i++)
        want += data[i];
    ferry_array *array = NULL;
    ferry_stats stats = { .struct_size = sizeof stats };
    const ferry_options *options =
        FERRY_OPTIONS(.device = device, .threads = 4, .chunk_bytes = KIB);
    ferry_status status =
        ferry_array_wrap_const(context, data, FERRY_VECTOR(FERRY_UINT8, LENGTH), &array, &why);
    if (status == FERRY_OK)
        status = ferry_reduce(array, FERRY_SUM, &stats, options, &why);
    ferry_array_free(array);
    return status == FERRY_OK && stats.sum.integer.low != want ? FERRY_E_OVERFLOW : status;
}

/* The child's exit status, or 128 plus the signal that ended it. */
static int in_child(int (*body)(void *), void *user)
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        int result = body(user);
        fflush(NULL);
        _exit(result);
    }
    int status = 0;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void a_child_forked_early_uses_any_device(void **state)
{
    (void)state;
    CHECK_OK(sum_on(rig.context, rig.info.id));
}

static int run_early_child(void *user)
{
    (void)user;
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_child_forked_early_uses_any_device) };
    return RUN_ON_DEVICES(tests);
}

/* Returns the number of the first step that went wrong. */
static int run_late_child(void *resident)
{
    ferry_status expected = rig.is_cpu ? FERRY_OK : FERRY_E_DEVICE;
    ferry_context *fresh = NULL;
    if (sum_on(rig.context, "cpu") != FERRY_OK)
        return 1;
    if (sum_on(rig.context, rig.info.id) != expected)
        return 2;
    if (ferry_upload(resident, 0, data, LENGTH, NULL, &why) != expected)
        return 3;
    if (ferry_context_create(NULL, &fresh, &why) != FERRY_OK || sum_on(fresh, "cpu") != FERRY_OK)
        return 4;
    if (sum_on(fresh, rig.info.id) != expected)
        return 5;
    ferry_context_free(fresh);
    ferry_array_free(resident);
    ferry_context_free(rig.context);
    return 0;
}

static void a_child_forked_late_keeps_only_the_cpu(void **state)
{
    (void)state;
    ferry_array *resident = NULL;
    CHECK_OK(ferry_array_alloc(rig.device, FERRY_VECTOR(FERRY_UINT8, LENGTH), &resident, &why));
    CHECK_OK(sum_on(rig.context, rig.info.id));
    int status = in_child(run_late_child, resident);
    CHECK_MSG(status == 0, "the child ended with %d: %s", status,
              status < 128 ? "a step" : "a signal");
    CHECK_OK(sum_on(rig.context, rig.info.id));
    CHECK_OK(ferry_upload(resident, 0, data, LENGTH, NULL, &why));
    ferry_array_free(resident);
}

int main(void)
{
    if (!rig_open())
        return EXIT_SKIPPED;
    /* The early child inherits a context whose worker threads it does not have. */
    pattern_fill(data, 0, LENGTH);
    CHECK_OK(sum_on(rig.context, "cpu"));
    int early = in_child(run_early_child, NULL);

    const struct CMUnitTest tests[] = { cmocka_unit_test(a_child_forked_late_keeps_only_the_cpu) };
    int late = RUN_ON_DEVICES(tests);
    return early == late ? late : EXIT_FAILURE;
}
