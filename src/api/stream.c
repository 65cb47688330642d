/* Checking the arguments of ferry_stream. */
#include <inttypes.h>

#include "api/internal.h"
#include "ops/callback.h"

typedef struct stream_call {
    ferry_call call;
    ferry_stream_spec spec;
} stream_call;

static ferry_status run(ferry_call *call, ferry_error *error)
{
    ferry_data operands[FERRY_MAX_OPERANDS];
    for (size_t k = 0; k < call->array_count; k++)
        operands[k] = call->arrays[k]->data;
    return ferry_callback_run(&call->request, &((stream_call *)call)->spec, operands, error);
}

ferry_status ferry_stream(const ferry_stream_spec *spec, const ferry_options *options,
                          ferry_error *error)
{
    stream_call stream;
    ferry_call *call = &stream.call;
    const ferry_stream_spec *own = &stream.spec;
    FERRY_TRY(ferry_struct_in(&stream.spec, sizeof *own, spec, "ferry_stream_spec", error));
    FERRY_REQUIRE(own->device && own->callback, error);
    if (own->input_count > FERRY_MAX_INPUTS || own->output_count > FERRY_MAX_OUTPUTS ||
        !(own->input_count + own->output_count) || (own->input_count && !own->inputs) ||
        (own->output_count && !own->outputs))
        return ferry_fail(error, FERRY_E_ARGUMENT,
                          "a stream needs an array, and takes at most %d inputs and %d outputs",
                          FERRY_MAX_INPUTS, FERRY_MAX_OUTPUTS);
    FERRY_TRY(ferry_call_init(call, own->device->context, options, error));
    for (size_t k = 0; k < own->input_count; k++) {
        FERRY_TRY(ferry_array_check_input(own->inputs[k], error));
        FERRY_TRY(ferry_call_use(call, own->inputs[k], false, error));
    }
    for (size_t k = 0; k < own->output_count; k++)
        FERRY_TRY(ferry_call_write(call, own->outputs[k], !own->halo, error));
    const uint64_t count = ferry_layout_count(&call->arrays[0]->data.layout);
    for (size_t k = 1; k < call->array_count; k++) {
        const uint64_t other = ferry_layout_count(&call->arrays[k]->data.layout);
        if (other != count)
            return ferry_fail(error, FERRY_E_ARGUMENT,
                              "the arrays must be equally long, but one has %" PRIu64
                              " elements and another %" PRIu64,
                              count, other);
    }
    call->request.optional = false;
    call->request.device_count = 1;
    call->request.devices[0] = own->device;
    call->name = "stream";
    call->run = run;
    return ferry_call_submit(call, sizeof stream, error);
}
