/* ferry's own declarations of the driver and NVRTC, against the toolkit's headers. */
#include "backends/cuda/compiler.h"
#include "backends/cuda/driver.h"
#include "support/check.h"

#include <cuda.h>
#include <nvrtc.h>

#define TEXT(token) #token
#define EXPANDED_TEXT(token) TEXT(token)
#define CHECK_SAME_TYPE(ours, theirs)                                             \
    CHECK_MSG(__builtin_types_compatible_p(__typeof__(ours), __typeof__(theirs)), \
              "%s has another type", #theirs)

static void constants_agree(void **state)
{
    (void)state;
#define CONSTANT(ours, theirs, value) CHECK((int)(ours) == (int)(theirs));
    CUDA_CONSTANTS(CONSTANT)
    CHECK(sizeof(cuda_uuid) == 16);
    CHECK(NVRTC_SUCCESS == 0);
}

static void types_agree(void **state)
{
    (void)state;
#define DRIVER_TYPE(name, ...) CHECK_SAME_TYPE(((cuda_api *)0)->name, &cu##name);
    CUDA_FUNCTIONS(DRIVER_TYPE)
#define NVRTC_TYPE(name, ...) CHECK_SAME_TYPE(((nvrtc_api *)0)->name, &nvrtc##name);
    NVRTC_FUNCTIONS(NVRTC_TYPE)
}

/* cuda.h turns each plain name into the symbol of its present ABI. */
static void symbols_are_the_versions_that_the_header_picks(void **state)
{
    (void)state;
#if CUDA_VERSION < 13000
#define cuDeviceGetUuid cuDeviceGetUuid_v2 /* optional until then */
#endif
#undef cuEventElapsedTime /* its second version would need a driver for CUDA 12.8 */
#define SYMBOL(name, symbol, ...) assert_string_equal(#symbol, EXPANDED_TEXT(cu##name));
    CUDA_FUNCTIONS(SYMBOL)
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_agree),
        cmocka_unit_test(types_agree),
        cmocka_unit_test(symbols_are_the_versions_that_the_header_picks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
