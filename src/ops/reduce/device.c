/* Launching the reduction kernels of reduce.kernel. */
#include <stdio.h>

#include "base/arith.h"
#include "ops/reduce/chunk.h"

extern const char ferry_record_source[], ferry_element_source[], ferry_reduce_source[];

ferry_status ferry_reduce_device_program(const ferry_reducer *reducer, ferry_device *device,
                                         void **program, ferry_error *error)
{
    const u32 needs = reducer->spec.needs;
    if (!device->facts.doubles && (needs & NEED_MOMENTS || (needs & NEED_SUM && needs & NEED_REAL)))
        return ferry_fail(error, FERRY_E_UNSUPPORTED,
                          "%s has no 64-bit floating point (doubles), which float sums, means and "
                          "variances need; use another --device",
                          device->facts.id);
    char defines[160];
    (void)snprintf(defines, sizeof defines,
                   "#define FERRY_ELEM %d\n#define NEEDS %uU\n#define WORDS %u\n"
                   "#define SWAPPED %d\n#define NUMBERING_RANK %d\n",
                   (int)reducer->spec.dtype, needs, reducer->spec.words, reducer->swapped,
                   (int)reducer->numbering.rank);
    const char *const parts[] = { defines, ferry_record_source, ferry_element_source,
                                  ferry_reduce_source, NULL };
    return ferry_device_program(device, parts, program, error);
}

/* The scratch buffer has two halves, and each round of merging goes from one to the other. */
static uint64_t records_bytes(const ferry_reducer *reducer, const uint64_t count[FERRY_DIMS],
                              uint64_t parts)
{
    return count[FERRY_OUTER] * parts * count[FERRY_INNER] * reducer->spec.words * sizeof(u64);
}

static uint64_t first_half(const ferry_reducer *reducer, const uint64_t count[FERRY_DIMS])
{
    return records_bytes(reducer, count, ferry_ceil_div(count[FERRY_LENGTH], TILE));
}

uint64_t ferry_reduce_device_scratch(const ferry_reducer *reducer, const uint64_t count[FERRY_DIMS])
{
    const uint64_t tiles = ferry_ceil_div(count[FERRY_LENGTH], TILE);
    const uint64_t merged = tiles > 1 ? ferry_ceil_div(tiles, MERGE_FAN_IN) : 0;
    return first_half(reducer, count) + records_bytes(reducer, count, merged);
}

ferry_status ferry_reduce_device(const ferry_reducer *reducer, ferry_chunk *chunk,
                                 const ferry_port *port, ferry_error *error)
{
    const uint64_t *count = chunk->box.count;
    const uint64_t tiles = ferry_ceil_div(count[FERRY_LENGTH], TILE);
    const bool runs = count[FERRY_INNER] == 1 && port->pitch[FERRY_LENGTH] == 1 &&
                      count[FERRY_LENGTH] >= FERRY_SHORT_SEQUENCE;
    ferry_reduce_args args = {
        .from = port->span.offset,
        .outer = count[FERRY_OUTER],
        .length = count[FERRY_LENGTH],
        .inner = count[FERRY_INNER],
        .outer_pitch = port->pitch[FERRY_OUTER],
        .length_pitch = port->pitch[FERRY_LENGTH],
        .first = reducer->origin + chunk->box.first[FERRY_LENGTH],
        .team = runs ? ferry_min(8 * ferry_pow2_ceil(tiles), chunk->device->facts.group_size) : 1,
        .numbering = reducer->numbering,
    };
    args.parts = runs ? ferry_ceil_div(tiles, args.team / 8) : tiles;
    ferry_mem buffers[] = { port->span.mem, chunk->scratch->mem };
    ferry_launch launch = { .kernel = runs ? "reduce_runs" : "reduce_columns",
                            .buffers = buffers,
                            .buffer_count = 2,
                            .args = &args,
                            .args_bytes = sizeof args };
    for (;;) {
        FERRY_TRY(ferry_chunk_launch(chunk, launch,
                                     args.outer * args.parts * args.inner * args.team, error));
        if (args.parts == 1)
            break;
        launch.kernel = "reduce_merge";
        buffers[0] = chunk->scratch->mem;
        args.from = args.to;
        args.to = args.from ? 0 : first_half(reducer, count);
        args.length = args.parts;
        args.parts = ferry_ceil_div(args.length, MERGE_FAN_IN);
        args.team = 1;
    }
    chunk->result_bytes = records_bytes(reducer, count, 1);
    chunk->result_at = (ferry_span){ chunk->scratch->mem, args.to };
    return FERRY_OK;
}
