/* Expressions, kernels and scans in the background: several at once, traced, and cancelled. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/kernels.h"
#include "support/random.h"
#include "support/rig.h"
#include "support/scans.h"

enum {
    KINDS = 5
};

/* These are the variants that the tests of kernels and scans compile too. */
static computation computation_of_kind(size_t kind)
{
    const ferry_layout *layout = GRID(rig_bulk() / 148, 37);
    ferry_layout gappy = *layout;
    ferry_number missing = ferry_integer(-1);
    gappy.dtype = FERRY_INT16;
    random_restart(kind);
    switch (kind) {
    case 0:
        return map_computation(layout, layout);
    case 1:
        return element_computation(layout, layout);
    case 2:
        return row_computation(noise(layout), -1);
    case 3:
        return stencil_computation(noise(layout), -2, 2, "reflect");
    default:
        return scan_computation(sample_new(&gappy, FLAVOUR_TIES), FERRY_SCAN_FFILL, FLAT, &missing);
    }
}

/* The caller frees the text. */
static char *text_of(ferry_trace *trace)
{
    char path[512];
    snprintf(path, sizeof path, "%s/ferry-trace-%d.json", scratch_root(), (int)getpid());
    CHECK_OK(ferry_trace_write(trace, path, &why));
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0 && unlink(path) == 0);
    size_t bytes = (size_t)lseek(fd, 0, SEEK_END);
    char *text = allocate(bytes + 1);
    read_at(fd, 0, text, bytes);
    close(fd);
    CHECK(strlen(text) == bytes && strstr(text, "\"traceEvents\""));
    return text;
}

static size_t occurrences(const char *text, const char *word)
{
    size_t count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

/* Each job is there once. The command's tests parse a trace in full. */
static void check_trace(ferry_trace *trace)
{
    char *text = text_of(trace);
    CHECK(rig.is_cpu || strstr(text, rig.info.id));
    CHECK(occurrences(text, "\"map\"") == 1 && occurrences(text, "\"scan\"") == 1);
    CHECK(occurrences(text, "\"run\"") == 3);
    free(text);
}

/* Each computation wipes its arguments as soon as the call returns, and here the options and the
 * handles of the inputs go too. */
static void run_all_at_once(place where)
{
    computation c[KINDS];
    operands o[KINDS];
    ferry_job *jobs[KINDS];
    ferry_trace *trace = NULL;
    CHECK_OK(ferry_trace_create(&trace, &why));
    for (size_t i = 0; i < KINDS; i++) {
        c[i] = computation_of_kind(i);
        o[i] = operands_new(&c[i], MANNER(.source = where, .sink = where));
    }
    for (size_t i = 0; i < KINDS; i++) {
        ferry_options options = *FERRY_OPTIONS(.device = rig.info.id, .async = &jobs[i],
                                               .chunk_bytes = rig_bulk() / 5, .trace = trace);
        CHECK_OK(c[i].start(&c[i], o[i].outputs, o[i].inputs, &options));
        explicit_bzero(&options, sizeof options);
        for (size_t j = 0; j < c[i].input_count; j++) {
            ferry_array_free(o[i].inputs[j]);
            o[i].sources[j]->array = NULL;
        }
    }
    /* A trace may be written while jobs add to it. */
    free(text_of(trace));
    for (size_t i = KINDS; i-- > 0;) {
        describe("%s in %s", c[i].name, place_name(where));
        CHECK_OK(ferry_job_wait(jobs[i], &why));
        for (size_t j = 0; j < c[i].output_count; j++)
            check_elements(&c[i].wanted[j], &o[i].layouts[j], holder_collect(o[i].sinks[j]));
        operands_free(&c[i], &o[i]);
        computation_free(&c[i]);
    }
    check_trace(trace);
    ferry_trace_free(trace);
}

static void different_kernels_run_at_once_into_one_trace(void **state)
{
    (void)state;
    run_all_at_once(PLACE_RESIDENT);
    run_all_at_once(PLACE_MEMORY);
    run_all_at_once(PLACE_PIPE);
}

/* Far more rows than a job gets through before it is cancelled. */
#define ENDLESS_ROWS ((uint64_t)1 << 30)

static void cancel_endless(const computation *c)
{
    const size_t bytes = ENDLESS_ROWS * 37 * sizeof(uint32_t);
    void *zeros = map_zeros(bytes);
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    ferry_array *inputs[MAX_OPERANDS] = { 0 }, *outputs[MAX_OPERANDS] = { 0 };
    for (size_t i = 0; i < MAX_OPERANDS; i++) {
        ferry_layout in = c->inputs[i].layout, out = c->wanted[i].layout;
        in.shape[0] = out.shape[0] = ENDLESS_ROWS;
        if (i < c->input_count)
            CHECK_OK(ferry_array_wrap_const(rig.context, zeros, &in, &inputs[i], &why));
        if (i < c->output_count)
            CHECK_OK(ferry_array_create_fd(rig.context, null, "null", FERRY_FORMAT_RAW, &out,
                                           &outputs[i], &why));
    }
    ferry_job *job = NULL;
    uint64_t chunk = rig.effort == EFFORT_SIMULATOR ? 2 * KIB : 256 * KIB;
    CHECK_OK(c->start(
        c, outputs, inputs,
        FERRY_OPTIONS(.device = rig.info.id, .threads = 2, .chunk_bytes = chunk, .async = &job)));
    sleep_ms(10);
    CHECK(!ferry_job_poll(job));
    ferry_job_cancel(job);
    CHECK_FAILS(ferry_job_wait(job, &why), FERRY_E_CANCELLED);
    CHECK(ferry_array_publish(outputs[0], &why) < 0);
    for (size_t i = 0; i < MAX_OPERANDS; i++) {
        ferry_array_free(inputs[i]);
        ferry_array_free(outputs[i]);
    }
    close(null);
    munmap(zeros, bytes);
}

static void any_job_can_be_cancelled(void **state)
{
    (void)state;
    for (size_t kind = 0; kind < KINDS; kind++) {
        computation c = computation_of_kind(kind);
        describe("%s", c.name);
        cancel_endless(&c);
        compute(&c, MANNER(0));
        computation_free(&c);
    }
}

static void errors_reach_whoever_waits(void **state)
{
    (void)state;
    for (size_t kind = 0; kind < KINDS; kind++) {
        computation c = computation_of_kind(kind);
        describe("%s", c.name);
        operands o = operands_new(&c, MANNER(0));
        holder *short_pipe = holder_input(rig.context, PLACE_PIPE, &c.inputs[0].layout,
                                          c.inputs[0].data, byte_count(&c.inputs[0].layout) / 2, 0);
        o.inputs[0] = short_pipe->array;
        ferry_job *job = NULL;
        CHECK_OK(c.start(
            &c, o.outputs, o.inputs,
            FERRY_OPTIONS(.device = rig.info.id, .chunk_bytes = rig_bulk() / 9, .async = &job)));
        CHECK_FAILS(ferry_job_wait(job, &why), FERRY_E_FORMAT);
        holder_free(short_pipe);
        operands_free(&c, &o);
        computation_free(&c);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(different_kernels_run_at_once_into_one_trace),
        cmocka_unit_test(any_job_can_be_cancelled),
        cmocka_unit_test(errors_reach_whoever_waits),
    };
    return RUN_ON_DEVICES(tests);
}
