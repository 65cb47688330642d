/* Running a user's program: an expression or a kernel file. */
#ifndef FERRY_OPS_APPLY_H
#define FERRY_OPS_APPLY_H

#include "ferry/parts.h"
#include "kernel/wrapper.h"
#include "ops/space.h"

/* A program with its inputs. */
typedef struct ferry_formula {
    ferry_program program;
    ferry_data inputs[FERRY_MAX_INPUTS];
    ferry_layout layout; /* their broadcast shape, in the order that suits them */
    ferry_overflow overflow;
    size_t axis; /* of a row, or a stencil's first */
    /* In a slice of an expression, `i` starts at `index_origin` and takes the whole's steps. */
    bool sliced;
    uint64_t index_origin;
    int64_t index_strides[FERRY_MAX_RANK];
} ferry_formula;

/* What evaluates a formula on one chunk, for any task. */
typedef struct ferry_applier {
    const ferry_formula *formula;
    ferry_wrapping wrapping;
    ferry_wrapper_args args; /* all but the chunk's own */
    const ferry_data *outputs;
    bool checks;
} ferry_applier;

/* `outputs` has one layout for each of the program's. `first` is where the task's length starts
 * within the space's. */
ferry_status ferry_applier_init(ferry_applier *applier, const ferry_formula *formula,
                                const ferry_space *space, uint64_t first, const ferry_data *outputs,
                                ferry_error *error);
ferry_status ferry_applier_prepare(const ferry_applier *applier, ferry_device *device,
                                   void **program, ferry_error *error);

/* The program's share of a task's work. */
ferry_work ferry_applier_work(const ferry_applier *applier);

/* The chunk's ports are packed: the inputs, then the outputs. With `checks`, its result is the
 * place of a value that did not fit, plus one. */
void ferry_applier_compute(const ferry_applier *applier, const ferry_chunk *chunk);

/* What a kernel is told about a chunk, but for its buffers' offsets. */
ferry_wrapper_args ferry_applier_args(const ferry_applier *applier, const ferry_chunk *chunk);

/* Narrows an expression to a range of one axis. The caller narrows its inputs. */
void ferry_formula_slice(ferry_formula *formula, size_t axis, ferry_range range);

/* The whole job. Only an element kernel can be run in more than one part. */
ferry_status ferry_apply(const ferry_request *request, const ferry_formula *formula,
                         const ferry_data *outputs, ferry_part part, ferry_error *error);

/* Queues the clearing of the word at the start of the chunk's scratch, and makes it the result. */
ferry_status ferry_chunk_clear_flag(ferry_chunk *chunk, ferry_error *error);

#endif
