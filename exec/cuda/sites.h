/* What ferry holds in the program's contexts, and giving it up before one of them ends. */
#ifndef EXEC_CUDA_SITES_H
#define EXEC_CUDA_SITES_H

#include "exec/cuda/slabs.h"

/* One of the program's contexts. */
typedef struct cuda_site {
    ferry_context *ferry;
    cu_context context;
    unsigned long long id; /* which, unlike the handle, is never used again */
    int device;
    bool primary;
    cuda_slabs slabs;
} cuda_site;

/* The site of the current context, which lasts until cuda_site_leave. NULL if ferry should keep out
 * of it: its GPU has no link to cross or is short of memory, or some context is just ending. */
cuda_site *cuda_site_enter(cu_context current);
void cuda_site_leave(void);

/* Whether this process must leave every copy to the driver: for now, while any stream captures a
 * graph, or for good, in a child that was forked after ferry had started. */
bool cuda_stands_aside(void);
EXEC_ASIDE bool cuda_is_capturing(cu_stream stream);
void cuda_count_captures(int change);

/* The program is about to end a context: this one (NULL for any), or the device's primary one. The
 * driver's call is followed by cuda_ending_over. */
void cuda_context_ends(cu_context context);
void cuda_primary_ends(int device);
void cuda_primary_released(int device);
void cuda_ending_over(void);

void cuda_primary_retained(int device);

#endif
