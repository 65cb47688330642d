/* When it is safe to call dl_iterate_phdr.
 *
 * It takes a lock that fork does not reset. A child that gets it locked would hang in its first
 * dlopen. Its dlsym does not need the lock, and must not come to hang on our account either. */
#ifndef EXEC_CUDA_LISTING_H
#define EXEC_CUDA_LISTING_H

#include <stdbool.h>

/* `handle` is the one that the program has just passed to dlsym. If this returns true, the other
 * must follow. */
bool cuda_listing_begin(void *handle);
void cuda_listing_end(void);

#endif
