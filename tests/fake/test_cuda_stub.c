/* The toolkit's stub of the driver has every real symbol, and refuses to start. */
#include "fake/scratch.h"

static void look_for_a_device(void)
{
    ferry_context *context;
    ferry_device *device;
    CHECK_OK(ferry_context_create(NULL, &context, &why));
    CHECK_FAILS(ferry_device_find(context, "cuda:0", &device, &why), FERRY_E_NO_DEVICE);
    CHECK_SAYS("CUDA error 34");
    CHECK_SAYS("install the NVIDIA driver");
    ferry_context_free(context);
}

static void the_stub_is_named_in_parent_and_child(void **state)
{
    (void)state;
    look_for_a_device();
    child_join(child_start(look_for_a_device));
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(the_stub_is_named_in_parent_and_child) };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
