/* What lies at the two ends of a copy. */
#ifndef EXEC_CUDA_POINTERS_H
#define EXEC_CUDA_POINTERS_H

#include "exec/cuda/call.h"

/* Whether the box goes between the host and a device. If so, this sets `box->up` and `*memory`. It
 * runs for every copy, however small, so it may go by the driver's recent answers. */
bool cuda_box_crosses(cuda_box *box, exec_memory *memory);

/* Those answers may no longer hold. */
void cuda_forget_pointers(void);

/* The same, after the program has pinned this memory. */
void cuda_note_pinned(const void *memory, size_t bytes);

/* For a box that crosses: whether it has ordinary memory that can be read at one end, and plain
 * device memory that is long enough at the other. If so, this sets `box->owner`. It asks the driver
 * afresh. */
bool cuda_box_is_sound(cuda_box *box);

#endif
