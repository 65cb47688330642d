// The public header compiles as C++11, and its functions link from the shared library.
#include <ferry/ferry.h>

#include <cstdio>

int main()
{
    const float values[] = { 1, 2, 3.5F };
    ferry_layout layout = {};
    layout.struct_size = sizeof layout;
    layout.dtype = FERRY_FLOAT32;
    layout.rank = 1;
    layout.shape[0] = 3;
    ferry_stats stats = {};
    stats.struct_size = sizeof stats;

    ferry_error error = {};
    ferry_context *context = nullptr;
    ferry_array *array = nullptr;
    if (ferry_context_create(nullptr, &context, &error) ||
        ferry_array_wrap_const(context, values, &layout, &array, &error) ||
        ferry_reduce(array, FERRY_SUM | FERRY_SKIP_NAN, &stats, nullptr, &error))
        std::fprintf(stderr, "%s\n", error.message);

    // The structs of a kernel call can be filled in without compound literals.
    const ferry_param param = { "k", ferry_real(2) };
    ferry_arguments arguments = {};
    arguments.struct_size = sizeof arguments;
    arguments.inputs = &array;
    arguments.input_count = 1;
    arguments.params = &param;
    arguments.param_count = 1;
    if (ferry_map_layout("a > k", &arguments, &layout, &error))
        std::fprintf(stderr, "%s\n", error.message);
    ferry_array_free(array);
    ferry_context_free(context);
    return stats.sum.real == 6.5 && layout.dtype == FERRY_BOOL ? 0 : 1;
}
