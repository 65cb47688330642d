/* A reduction whose right answer is known to the bit, and which can be asked in many ways. */
#ifndef FERRY_TESTS_QUESTION_H
#define FERRY_TESTS_QUESTION_H

#include "support/holder.h"
#include "support/reference.h"

/* In place of a set of axes: use ferry_reduce. */
#define WHOLE UINT32_MAX

typedef struct question {
    sample input;
    uint32_t reduced; /* a bit for each axis, or WHOLE */
    uint32_t stats;   /* perhaps with FERRY_SKIP_NAN */
    uint64_t outputs;
    answer *answers;
} question;

/* Takes over `input`, and drops the statistics that rig.device cannot give. The reference supplies
 * the answers. Where it is only close, the baseline CPU is checked against it and fixes the bits.
 */
question question_new(sample input, uint32_t reduced, uint32_t stats);
void question_free(question *q);

/* One way of asking. Zeros mean aligned memory and default options on rig.device. */
typedef struct manner {
    place source, sink;
    size_t skew;
    bool other_order; /* outputs in the order that the input does not have */
    bool widened;     /* outputs of the widest type allowed */
    ferry_options options;
} manner;

#define MANNER(...) (&(manner){ __VA_ARGS__ })

/* Fails the test unless the job succeeds with the right bits. */
void ask(const question *q, const manner *how);
/* The same, but a failed job is returned, with its message in `why`. */
ferry_status try_asking(const question *q, const manner *how);

/* Checks the result of a WHOLE question that was asked some other way. */
void check_stats(const question *q, const ferry_stats *got);

#endif
