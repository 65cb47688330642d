/* Whether ferry expects to be quicker than the driver.
 *
 * Small copies are the driver's, and large ones ferry's. In between it depends on the machine and
 * on the program: on whether the data is in a cache, as a buffer that is used again is, and on
 * whether ferry's threads are still awake from the copy before. So the two take turns at a few
 * copies of each kind, and the winner makes the next few hundred. */
#ifndef EXEC_CUDA_WORTH_H
#define EXEC_CUDA_WORTH_H

#include "exec/cuda/call.h"

typedef enum cuda_verdict {
    CUDA_LEAVE,
    CUDA_TIME_DRIVER, /* leave it, but first wait for its turn, so that it can be timed */
    CUDA_TAKE
} cuda_verdict;

/* Whether the call is regular, and its boxes are large enough to be looked at. */
bool cuda_is_large_enough(const cuda_call *call);

/* For such a call, all of whose `bytes` are ordinary memory. It may set `call->contest`. */
EXEC_ASIDE cuda_verdict cuda_judge(cuda_call *call, uint64_t bytes);

/* Follows a call that was judged, and has succeeded. */
EXEC_ASIDE void cuda_learn(const cuda_call *call);

double cuda_now(void);

#endif
