/* Writes .npy headers, good or bad, without the library's help. */
#ifndef FERRY_TESTS_NPY_H
#define FERRY_TESTS_NPY_H

#include "support/check.h"

/* Starts the file with a header of that major version, padded to `bytes` in all. `descr` and
 * `shape` are Python literals. */
void write_npy_header(int fd, int version, size_t bytes, const char *descr, bool fortran,
                      const char *shape);

#endif
