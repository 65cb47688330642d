/* Streaming through the caller's own function. It queues plain copies, which every back end has and
 * none must compile; the examples stream through real kernels. */
#include <stdatomic.h>

#include "support/kernels.h"
#include "support/loader.h"
#include "support/random.h"
#include "support/rig.h"

#define WORD sizeof(uint32_t)

static int (*opencl_copy)(void *queue, void *from, void *to, size_t from_offset, size_t to_offset,
                          size_t bytes, uint32_t wait_count, const void *waits, void *event);
static int (*cuda_copy)(uintptr_t to, uintptr_t from, size_t bytes, void *stream);

/* What the function is to do, and what it saw. It runs on any thread, so it asserts nothing. */
typedef struct shifter {
    uint64_t length, granule, halo;
    void *own; /* a buffer of `length` words, which stands in for a missing input or output */
    uint64_t cancel_at;
    bool dawdles;
    atomic_int inside;
    uint64_t calls, covered;
    const char *fault;
} shifter;

static void queue_copy(shifter *s, void *queue, void *to, uint64_t to_index, void *from,
                       uint64_t from_index, uint64_t count)
{
    size_t to_offset = to_index * WORD, from_offset = from_index * WORD, bytes = count * WORD;
    if (!bytes)
        return;
    if (rig.is_cpu)
        memcpy((char *)to + to_offset, (char *)from + from_offset, bytes);
    else if (cuda_copy
                 ? cuda_copy((uintptr_t)to + to_offset, (uintptr_t)from + from_offset, bytes, queue)
                 : opencl_copy(queue, from, to, from_offset, to_offset, bytes, 0, NULL, NULL))
        s->fault = "the driver refused a copy";
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static const char *fault_of(const shifter *s, const ferry_stream_chunk *chunk, bool has_inputs)
{
    uint64_t end = chunk->first + chunk->count;
    if (chunk->device != rig.device || !chunk->queue != rig.is_cpu)
        return "a chunk has the wrong device or queue";
    if (!chunk->count || end > s->length)
        return "a chunk is empty or out of range";
    if (s->granule && chunk->first % s->granule)
        return "a chunk starts inside a granule";
    if (has_inputs && (chunk->input_first != chunk->first - least(s->halo, chunk->first) ||
                       chunk->input_first + chunk->input_count != least(end + s->halo, s->length)))
        return "a chunk has the wrong halo";
    return NULL;
}

/* Output 0 is input 0 from `halo` places earlier, and output 1 is input 1 from as many later. Where
 * there is no such element, each keeps its own. */
static void queue_shifts(shifter *s, const ferry_stream_chunk *chunk)
{
    uint64_t first = chunk->first, count = chunk->count, own = first - chunk->input_first;
    for (size_t i = 0; i < 2; i++)
        queue_copy(s, chunk->queue, chunk->outputs[i], 0, chunk->inputs[i], own, count);
    uint64_t kept = least(count, s->halo - least(s->halo, first));
    queue_copy(s, chunk->queue, chunk->outputs[0], kept, chunk->inputs[0], own + kept - s->halo,
               count - kept);
    uint64_t after = s->length - first;
    queue_copy(s, chunk->queue, chunk->outputs[1], 0, chunk->inputs[1], own + s->halo,
               least(count, after - least(after, s->halo)));
}

static int on_chunk(void *user, const ferry_stream_chunk *chunk)
{
    const computation *c = user;
    shifter *s = c->detail.other;
    const char *fault = fault_of(s, chunk, c->input_count > 0);
    if (atomic_fetch_add(&s->inside, 1))
        fault = "two calls ran at once";
    if (s->dawdles)
        sleep_ms(1);
    if (fault)
        s->fault = fault;
    else if (!c->output_count)
        queue_copy(s, chunk->queue, s->own, chunk->first, chunk->inputs[0], 0, chunk->count);
    else if (!c->input_count)
        queue_copy(s, chunk->queue, chunk->outputs[0], 0, s->own, chunk->first, chunk->count);
    else
        queue_shifts(s, chunk);
    s->covered += chunk->count;
    bool cancels = ++s->calls == s->cancel_at;
    atomic_fetch_sub(&s->inside, 1);
    return cancels;
}

static ferry_status start(const computation *c, ferry_array *const *outputs,
                          ferry_array *const *inputs, const ferry_options *options)
{
    shifter *s = c->detail.other;
    s->calls = s->covered = 0;
    ferry_array *arrays[2][MAX_OPERANDS];
    memcpy(arrays[0], inputs, sizeof arrays[0]);
    memcpy(arrays[1], outputs, sizeof arrays[1]);
    ferry_stream_spec spec =
        *FERRY_STREAM_SPEC(.device = rig.device, .inputs = arrays[0], .input_count = c->input_count,
                           .outputs = arrays[1], .output_count = c->output_count,
                           .granule = s->granule, .halo = s->halo, .callback = on_chunk,
                           .user = (void *)c);
    ferry_status status = ferry_stream(&spec, options, &why);
    explicit_bzero(&spec, sizeof spec);
    explicit_bzero(arrays, sizeof arrays);
    if (status == FERRY_OK && options->async)
        status = ferry_job_wait(*options->async, &why);
    CHECK_MSG(!s->fault, "%s", s->fault);
    CHECK(status != FERRY_OK || s->covered == s->length);
    return status;
}

static computation stream_computation(shifter *s)
{
    cuda_copy = NULL;
    if (strcmp(rig.info.backend, "cuda") == 0)
        *(void **)&cuda_copy = load_symbol("libcuda.so.1", "cuMemcpyDtoDAsync_v2");
    else if (!rig.is_cpu)
        *(void **)&opencl_copy = load_symbol("libOpenCL.so.1", "clEnqueueCopyBuffer");

    computation c = { .input_count = 2, .output_count = 2, .start = start, .detail.other = s };
    snprintf(c.name, sizeof c.name, "stream with granule %zu and halo %zu", (size_t)s->granule,
             (size_t)s->halo);
    random_restart(s->length);
    for (size_t i = 0; i < 2; i++) {
        c.inputs[i] = noise(GRID(s->length));
        c.wanted[i] = sample_restored(&c.inputs[i], 0);
    }
    if (s->halo < s->length) {
        size_t shift = s->halo * WORD, moved = s->length * WORD - shift;
        memcpy(c.wanted[0].data + shift, c.inputs[0].data, moved);
        memcpy(c.wanted[1].data, c.inputs[1].data + shift, moved);
    }
    return c;
}

static void any_place_chunk_size_and_budget(void **state)
{
    (void)state;
    shifter shifters[] = { { .length = rig_bulk() },
                           { .length = rig_bulk(), .granule = 37, .halo = 5 } };
    for (size_t i = 0; i < COUNT(shifters); i++) {
        computation c = stream_computation(&shifters[i]);
        compute_every_way(&c);
        computation_free(&c);
    }
}

static void awkward_granules_and_halos(void **state)
{
    (void)state;
    static const uint64_t lengths[] = { 0, 1, 1000, 5003 };
    static const uint64_t granules[] = { 1, 3, 1000, 9000 }, halos[] = { 0, 1, 700, 6000 };
    static const place places[] = { PLACE_MEMORY, PLACE_RESIDENT, PLACE_FILE, PLACE_PIPE };
    for (size_t i = 0; i < 4 * 4 * 4; i += rig.effort == EFFORT_SIMULATOR ? 5 : 1) {
        shifter s = { .length = lengths[i / 16],
                      .granule = granules[i / 4 % 4],
                      .halo = halos[i % 4] };
        computation c = stream_computation(&s);
        for (size_t j = 0; j < COUNT(places); j++)
            compute(&c, MANNER(.source = places[j], .sink = places[j],
                               .options = { .chunk_bytes = 4 * KIB }));
        computation_free(&c);
    }
}

static void calls_come_one_at_a_time(void **state)
{
    (void)state;
    ferry_job *job = NULL;
    shifter s = { .length = 20000, .dawdles = true };
    computation c = stream_computation(&s);
    for (int async = 0; async < 2; async++) {
        compute(&c,
                MANNER(.options = {
                           .chunk_bytes = 4 * KIB, .threads = 8, .async = async ? &job : NULL }));
        CHECK(s.calls >= 16);
    }
    computation_free(&c);
}

static void a_halo_rules_out_working_in_place(void **state)
{
    (void)state;
    shifter s = { .length = 5003, .halo = 1 };
    computation c = stream_computation(&s);
    operands o = operands_new(&c, MANNER(0));
    ferry_array *outputs[] = { o.outputs[0], o.inputs[1] };
    CHECK_FAILS(start(&c, outputs, o.inputs, FERRY_OPTIONS(.threads = 1)), FERRY_E_ARGUMENT);
    CHECK(s.calls == 0);
    operands_free(&c, &o);
    computation_free(&c);
}

static void the_function_can_cancel(void **state)
{
    (void)state;
    shifter s = { .length = 100000, .cancel_at = 3 };
    computation c = stream_computation(&s);
    c.outcome = FERRY_E_CANCELLED;
    for (place where = 0; where < PLACE_COUNT; where++) {
        compute(&c, MANNER(.source = where, .sink = where,
                           .options = { .chunk_bytes = 4 * KIB, .threads = 3 }));
        CHECK(s.calls >= s.cancel_at && s.covered < s.length);
    }
    s.cancel_at = 0;
    c.outcome = FERRY_OK;
    compute(&c, MANNER(0));
    computation_free(&c);
}

/* The function's work has finished when the call returns, even if ferry has nothing to fetch. */
static void inputs_or_outputs_may_be_absent(void **state)
{
    (void)state;
    shifter s = { .length = rig_bulk() };
    computation c = stream_computation(&s);
    const ferry_layout *layout = &c.inputs[0].layout;
    for (place where = 0; where < PLACE_COUNT; where++) {
        const manner *how = MANNER(.source = where, .sink = where,
                                   .options = { .chunk_bytes = byte_count(layout) / 7 });
        holder *own = holder_output(rig.context, PLACE_RESIDENT, layout, 0);
        ferry_array_info info = { .struct_size = sizeof info };
        CHECK_OK(ferry_array_get_info(own->array, &info, &why));
        s.own = info.handle;
        c.input_count = 1;
        c.output_count = 0;
        compute(&c, how);
        check_elements(&c.inputs[0], layout, holder_collect(own));
        c.input_count = 0;
        c.output_count = 1;
        compute(&c, how);
        holder_free(own);
    }
    computation_free(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_place_chunk_size_and_budget),
        cmocka_unit_test(awkward_granules_and_halos),
        cmocka_unit_test(calls_come_one_at_a_time),
        cmocka_unit_test(a_halo_rules_out_working_in_place),
        cmocka_unit_test(the_function_can_cancel),
        cmocka_unit_test(inputs_or_outputs_may_be_absent),
    };
    return RUN_ON_DEVICES(tests);
}
