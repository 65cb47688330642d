/* A job that writes arrays, whose right answer is known to the bit, and which can be run in many
 * ways. */
#ifndef FERRY_TESTS_COMPUTATION_H
#define FERRY_TESTS_COMPUTATION_H

#include "support/question.h"

#define MAX_OPERANDS 2

typedef struct computation computation;

/* Makes the call under test, with `why` as its last argument. */
typedef ferry_status computation_fn(const computation *c, ferry_array *const *outputs,
                                    ferry_array *const *inputs, const ferry_options *options);

struct computation {
    char name[96];
    size_t input_count, output_count;
    sample inputs[MAX_OPERANDS], wanted[MAX_OPERANDS];
    ferry_status outcome; /* that the job must have */
    computation_fn *start;
    union {
        struct {
            const char *text;
            int axis;
            unsigned radius;
            const char *edge;
        } kernel;
        struct {
            ferry_scan_spec spec; /* its `missing` is set at the call */
            ferry_number missing;
            bool has_missing;
        } scan;
        void *other;
    } detail;
};

void computation_free(computation *c);

/* Zeros in native C order, of that type and the shape of `like`. */
sample blank_sample(ferry_dtype dtype, const ferry_layout *like);
/* Fails the test unless `data`, of that layout, has the same elements as `want`. */
void check_elements(const sample *want, const ferry_layout *layout, const void *data);

/* The arrays of one run, for a test that starts the job itself. */
typedef struct operands {
    holder *sources[MAX_OPERANDS], *sinks[MAX_OPERANDS];
    ferry_array *inputs[MAX_OPERANDS], *outputs[MAX_OPERANDS];
    ferry_layout layouts[MAX_OPERANDS]; /* of the outputs */
} operands;

operands operands_new(const computation *c, const manner *how);
void operands_check(const computation *c, const operands *o);
void operands_free(const computation *c, operands *o);

/* Each fails the test unless the job has its outcome, and then the right bits. */
void compute(const computation *c, const manner *how);
/* The first input, which must have the first output's layout, stands for both. */
void compute_in_place(const computation *c, const manner *how);
/* From and to every place, aligned or not, with many chunk sizes, threads, routes and budgets. */
void compute_every_way(const computation *c);
/* On lists of devices, and on a device that does not hold the data. */
void compute_on_every_team(const computation *c);

#endif
