/* A context on the fake driver, and the parts that a CUDA program would bring to it. */
#ifndef FERRY_TESTS_FAKE_FIXTURE_H
#define FERRY_TESTS_FAKE_FIXTURE_H

#include "fake/libcuda/fake_cuda.h"
#include "fake/scratch.h"
#include "support/random.h"

#define CHECK_CUDA(call) CHECK_MSG((call) == CUDA_OK, "%s failed: %s", #call, fake_misuse())
#define GUARD 128
#define GUARD_BYTE 0xa5

extern ferry_context *context;
extern ferry_report *report;

/* Resets the driver to `machine` and makes a context that keeps kernels in `cache_dir`. */
void fixture_open(fake_machine machine, const char *cache_dir);
/* Frees the context, and fails the test if the driver saw a misuse or anything is left in it. */
void fixture_close(void);

/* A test between fixture_open, on the default machine and with no cache, and fixture_close. */
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)
int fixture_setup(void **state);
int fixture_teardown(void **state);

/* Skips the test without it. */
void need_nvrtc(void);

ferry_device *device_named(const char *name);
/* Up to 4 MiB of read-only zeros on the host, or else an array on `device`. */
ferry_array *zeros(const ferry_layout *layout, const char *device);
ferry_array *bytes_on(const char *device, size_t bytes);
/* What a CUDA array holds right now, whatever is still queued. */
unsigned char *contents_of(const ferry_array *array);

/* From `report`. */
uint64_t routes_taken(void);
size_t warnings_given(void);

/* Checks that `data` holds `bytes` of the pattern from `offset`, between GUARD guard bytes. */
void check_guarded(const unsigned char *data, uint64_t offset, size_t bytes);

/* A program's own stream and memory on a primary context, which is current only while it works. */
typedef struct caller {
    int device;
    cuda_context context;
    cuda_stream stream;
    cuda_pointer memory;
} caller;

caller caller_new(int device, size_t bytes);
void caller_free(caller *c);
/* Queues an upload on its stream, to happen only when the stream is waited for. */
void caller_queue_upload(const caller *c, const void *from, size_t bytes);
ferry_status caller_wrap(cuda_pointer memory, cuda_stream stream, size_t bytes,
                         ferry_array **array);

#endif
