/* Jobs in the background, progress, cancelling, many callers at once, and the caller's state. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "support/question.h"
#include "support/random.h"
#include "support/rig.h"

static question float_question(uint64_t length, flavour kind)
{
    return question_new(sample_new(FERRY_VECTOR(FERRY_FLOAT32, length), kind), WHOLE, ALL_STATS);
}

static void a_job_runs_in_the_background(void **state)
{
    (void)state;
    random_restart(1);
    question q = float_question(3000, FLAVOUR_RANDOM);
    int ends[2];
    CHECK(pipe(ends) == 0 && write(ends[1], q.input.data, 8000) == 8000);
    ferry_array *array = NULL;
    CHECK_OK(ferry_array_open_fd(rig.context, ends[0], "pipe",
                                 FERRY_OPEN_OPTIONS(.raw = &q.input.layout), &array, &why));
    close(ends[0]);

    ferry_job *job = NULL;
    ferry_report *report = report_new();
    ferry_stats stats = { .struct_size = sizeof stats };
    char device[32];
    snprintf(device, sizeof device, "%s", rig.info.id);
    ferry_options options = *FERRY_OPTIONS(.device = device, .report = report, .async = &job);
    CHECK_OK(ferry_reduce(array, q.stats, &stats, &options, &why));
    /* The job needs neither its options nor the handle of its array any longer. */
    memset(device, 0, sizeof device);
    memset(&options, 0xff, sizeof options);
    ferry_array_free(array);

    sleep_ms(20);
    CHECK_MSG(!ferry_job_poll(job), "the job ended before its input did");
    CHECK(write(ends[1], q.input.data + 8000, 4000) == 4000 && close(ends[1]) == 0);
    while (!ferry_job_poll(job))
        sleep_ms(1);
    ferry_job_cancel(job);
    CHECK_OK(ferry_job_wait(job, &why));
    check_stats(&q, &stats);
    CHECK(report_device(report, rig.info.id).bytes == 12000);
    ferry_report_free(report);
    question_free(&q);
}

static void transfers_run_in_the_background(void **state)
{
    (void)state;
    const size_t piece = rig_bulk();
    ferry_job *jobs[6];
    holder *h = holder_output(rig.context, PLACE_RESIDENT,
                              FERRY_VECTOR(FERRY_UINT8, COUNT(jobs) * piece), 0);
    unsigned char *host = h->memory.data;
    pattern_fill(host, 0, h->memory.bytes);
    for (int down = 0; down < 2; down++) {
        for (size_t i = 0; i < COUNT(jobs); i++) {
            const ferry_options *options =
                FERRY_OPTIONS(.async = &jobs[i], .route = i % 2 ? FERRY_ROUTE_STAGED : 0);
            size_t at = i * piece;
            CHECK_OK(down ? ferry_download(host + at, h->array, at, piece, options, &why)
                          : ferry_upload(h->array, at, host + at, piece, options, &why));
        }
        for (size_t i = COUNT(jobs); i-- > 0;)
            CHECK_OK(ferry_job_wait(jobs[i], &why));
        check_pattern(host, 0, h->memory.bytes);
        memset(host, 0, h->memory.bytes);
    }
    holder_free(h);
}

static void errors_reach_whoever_waits(void **state)
{
    (void)state;
    static const float data[1000];
    ferry_job *job = NULL;
    ferry_stats stats = { .struct_size = sizeof stats };
    const ferry_options *options = FERRY_OPTIONS(.device = rig.info.id, .async = &job);
    holder *short_pipe = holder_input(rig.context, PLACE_PIPE, FERRY_VECTOR(FERRY_FLOAT32, 2000),
                                      data, sizeof data, 0);
    CHECK_FAILS(ferry_reduce(short_pipe->array, 0, &stats, options, &why), FERRY_E_ARGUMENT);
    CHECK(!job);
    CHECK_OK(ferry_reduce(short_pipe->array, rig_possible(FERRY_FLOAT32, ALL_STATS), &stats,
                          options, &why));
    CHECK_FAILS(ferry_job_wait(job, &why), FERRY_E_FORMAT);
    holder_free(short_pipe);
}

/* More than two threads get through in the moments that a test lets them run. */
#define ENDLESS (256 * GIB)

typedef struct watcher {
    pthread_t caller;
    int calls, calls_on_caller;
    uint64_t done;
    bool sane;
} watcher;

static int cancel_on_third_call(void *user, uint64_t done, uint64_t total)
{
    watcher *w = user;
    w->sane = w->sane && done >= w->done && done <= total && total == ENDLESS;
    w->done = done;
    w->calls_on_caller += pthread_equal(pthread_self(), w->caller) != 0;
    return ++w->calls >= 3;
}

/* Runs a job that must be cancelled, and then shows that the context is none the worse. */
static void run_endless_job(ferry_options options)
{
    void *zeros = map_zeros(ENDLESS);
    ferry_array *array = NULL;
    ferry_stats stats = { .struct_size = sizeof stats };
    options.device = rig.info.id;
    options.threads = 2;
    options.chunk_bytes = rig.effort == EFFORT_SIMULATOR ? 4 * KIB : 256 * KIB;
    options.device_memory = 64 * options.chunk_bytes;
    options.report = report_new();
    CHECK_OK(ferry_array_wrap_const(rig.context, zeros, FERRY_VECTOR(FERRY_FLOAT32, ENDLESS / 4),
                                    &array, &why));
    CHECK_FAILS(ferry_reduce(array, rig_possible(FERRY_FLOAT32, ALL_STATS), &stats, &options, &why),
                options.async ? FERRY_OK : FERRY_E_CANCELLED);
    if (options.async && !options.progress) {
        sleep_ms(10);
        CHECK(!ferry_job_poll(*options.async));
        ferry_job_cancel(*options.async);
    }
    if (options.async)
        CHECK_FAILS(ferry_job_wait(*options.async, &why), FERRY_E_CANCELLED);
    CHECK(report_info(options.report).bytes < ENDLESS);
    ferry_report_free(options.report);
    ferry_array_free(array);
    munmap(zeros, ENDLESS);

    question q = float_question(1000, FLAVOUR_RANDOM);
    ask(&q, MANNER(0));
    question_free(&q);
}

static void progress_is_told_and_can_cancel(void **state)
{
    (void)state;
    for (int async = 0; async < 2; async++) {
        ferry_job *job = NULL;
        watcher w = { .caller = pthread_self(), .sane = true };
        run_endless_job(*FERRY_OPTIONS(.progress = cancel_on_third_call, .progress_user = &w,
                                       .async = async ? &job : NULL));
        CHECK(w.sane && w.calls >= 3 && w.calls_on_caller == (async ? 0 : w.calls));
    }
}

static void a_job_can_be_cancelled(void **state)
{
    (void)state;
    ferry_job *job = NULL;
    run_endless_job(*FERRY_OPTIONS(.async = &job));
}

enum {
    CALLERS = 16,
    ROUNDS = 3
};

typedef struct caller {
    pthread_t thread;
    uint32_t index;
    ferry_context *context;
    const question *q;
    ferry_array *shared;
    ferry_stats results[ROUNDS][2];
    ferry_error error;
} caller;

/* Reduces the shared array, and a resident copy of its own. */
static ferry_status call_once(caller *c, ferry_stats results[2])
{
    ferry_device *device = NULL;
    ferry_array *own = NULL;
    const ferry_options *options =
        FERRY_OPTIONS(.device = rig.info.id, .threads = 1 + c->index % 4, .chunk_bytes = 16 * KIB,
                      .route = c->index % 2 ? FERRY_ROUTE_STAGED : FERRY_ROUTE_AUTO);
    results[0].struct_size = results[1].struct_size = sizeof *results;
    if (!ferry_device_find(c->context, rig.info.id, &device, &c->error) &&
        !ferry_reduce(c->shared, c->q->stats, &results[0], options, &c->error) &&
        !ferry_array_to_device(device, c->shared, &own, options, &c->error))
        ferry_reduce(own, c->q->stats, &results[1], NULL, &c->error);
    ferry_array_free(own);
    if (c->index % 5 == 0)
        ferry_context_trim(c->context);
    return c->error.status;
}

static void *call_repeatedly(void *user)
{
    caller *c = user;
    for (int round = 0; round < ROUNDS; round++)
        if (call_once(c, c->results[round]) != FERRY_OK)
            break;
    return NULL;
}

/* The context is new, so that they also race to load the driver and to build the kernel. */
static void many_threads_use_one_context(void **state)
{
    (void)state;
    if (rig.effort == EFFORT_SIMULATOR)
        skip_because("too slow on a simulator");
    random_restart(2);
    question q = float_question(50021, FLAVOUR_RANDOM);
    ferry_context *context = NULL;
    ferry_array *shared = NULL;
    CHECK_OK(ferry_context_create(NULL, &context, &why));
    CHECK_OK(ferry_array_wrap_const(context, q.input.data, &q.input.layout, &shared, &why));
    caller *callers = allocate(CALLERS * sizeof *callers);
    for (uint32_t i = 0; i < CALLERS; i++) {
        callers[i] = (caller){ .index = i, .context = context, .q = &q, .shared = shared };
        CHECK(pthread_create(&callers[i].thread, NULL, call_repeatedly, &callers[i]) == 0);
    }
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i].thread, NULL);
    for (int i = 0; i < CALLERS; i++) {
        CHECK_MSG(callers[i].error.status == FERRY_OK, "%s", callers[i].error.message);
        for (int j = 0; j < 2 * ROUNDS; j++)
            check_stats(&q, &callers[i].results[j / 2][j % 2]);
    }
    free(callers);
    ferry_array_free(shared);
    ferry_context_free(context);
    question_free(&q);
}

/* A library built with -ffast-math does this to every program that loads it. Threads inherit the
 * mode, so the context is made under it too. */
static void flushing_to_zero_changes_no_result(void **state)
{
    (void)state;
#if defined(__x86_64__)
    const unsigned flushing = 0x8040, exception_flags = 0x3f, normal = _mm_getcsr();
    const uint64_t lengths[] = { 100, rig_bulk() };
    random_restart(3);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        question q = float_question(lengths[i], FLAVOUR_SUBNORMALS);
        ferry_context *context = NULL;
        ferry_array *array = NULL;
        ferry_stats stats = { .struct_size = sizeof stats };
        const ferry_options *options =
            FERRY_OPTIONS(.device = rig.info.id, .threads = 3, .chunk_bytes = i * 16 * KIB);
        _mm_setcsr(normal | flushing);
        bool failed =
            ferry_context_create(NULL, &context, &why) ||
            ferry_array_wrap_const(context, q.input.data, &q.input.layout, &array, &why) ||
            ferry_reduce(array, q.stats, &stats, options, &why);
        unsigned after = _mm_getcsr();
        _mm_setcsr(normal);
        CHECK_MSG(!failed, "%s", why.message);
        CHECK((after | exception_flags) == (normal | flushing | exception_flags));
        check_stats(&q, &stats);
        ferry_array_free(array);
        ferry_context_free(context);
        question_free(&q);
    }
#else
    skip_because("the test sets the mode on x86-64 only");
#endif
}

/* Those that cmocka does not replace around each test. */
static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGABRT, SIGUSR1, SIGUSR2 };
static struct sigaction at_start[COUNT(signals)];

static void signal_handlers_are_left_alone(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(signals); i++) {
        struct sigaction now;
        CHECK(sigaction(signals[i], NULL, &now) == 0);
        CHECK_MSG(now.sa_handler == at_start[i].sa_handler, "signal %d has another", signals[i]);
    }
}

int main(void)
{
    for (size_t i = 0; i < COUNT(signals); i++)
        sigaction(signals[i], NULL, &at_start[i]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_runs_in_the_background),
        cmocka_unit_test(transfers_run_in_the_background),
        cmocka_unit_test(errors_reach_whoever_waits),
        cmocka_unit_test(progress_is_told_and_can_cancel),
        cmocka_unit_test(a_job_can_be_cancelled),
        cmocka_unit_test(many_threads_use_one_context),
        cmocka_unit_test(flushing_to_zero_changes_no_result),
        cmocka_unit_test(signal_handlers_are_left_alone),
    };
    return RUN_ON_DEVICES(tests);
}
