/* Programs from the system's C compiler, in processes that make life hard for it. */
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backends/cpu/compiler.h"
#include "backends/cpu/native.h"
#include "fake/scratch.h"

static path temporary, cache;
static ferry_settings settings;
static bool refuse_memory_files;

/* Stands in for the C library's, as on a system that forbids anonymous executable files. */
int __real_memfd_create(const char *name, unsigned flags); /* NOLINT */
int __wrap_memfd_create(const char *name, unsigned flags)  /* NOLINT */
{
    errno = EACCES;
    return refuse_memory_files ? -1 : __real_memfd_create(name, flags);
}

/* A program that sets x[0] to `expression`. */
static ferry_status try_build(const char *expression, ferry_native **program)
{
    char source[512];
    (void)snprintf(source, sizeof source,
                   "double absent(void);\n"
                   "FERRY_EXPORT void ferry_entry(char *const *buffers, const void *args)\n"
                   "{ double *x = (double *)buffers[0]; x[0] = %s; }\n",
                   expression);
    return ferry_native_build(&settings, source, program, &why);
}

static double run(const ferry_native *program, double a, double b)
{
    double x[] = { a, b };
    program->entry((char *[]){ (char *)x }, NULL);
    return x[0];
}

/* The second round comes from the cache. */
static void check_programs_stay_apart(void)
{
    for (int round = 0; round < 2; round++) {
        ferry_native *sum, *product;
        CHECK_OK(try_build("x[0] + x[1]", &sum));
        CHECK_OK(try_build("x[0] * x[1]", &product));
        CHECK(run(sum, 3, 4) == 7 && run(product, 3, 4) == 12);
        ferry_native_destroy(sum);
        CHECK(run(product, 5, 4) == 20);
        ferry_native_destroy(product);
        CHECK(folder_inventory(cache.text).files == 2);
    }
}

static void programs_loaded_from_memory_stay_apart(void **state)
{
    (void)state;
    check_programs_stay_apart();
}

static void programs_loaded_from_files_stay_apart(void **state)
{
    (void)state;
    refuse_memory_files = true;
    check_programs_stay_apart();
}

static void an_undefined_function_is_a_compile_error(void **state)
{
    (void)state;
    ferry_native *program;
    CHECK_FAILS(try_build("absent()", &program), FERRY_E_COMPILE);
    CHECK_SAYS("absent");
    CHECK_FAILS(try_build("undeclared()", &program), FERRY_E_COMPILE);
    CHECK_SAYS(":3:44: error: ");
    CHECK(folder_inventory(cache.text).files == 0);
}

static void build_without_exit_statuses(void)
{
    sigset_t all;
    sigfillset(&all);
    CHECK(signal(SIGCHLD, SIG_IGN) != SIG_ERR && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
    close(STDIN_FILENO);
    ferry_native *program;
    CHECK_FAILS(try_build("absent()", &program), FERRY_E_COMPILE);
    CHECK_OK(try_build("x[1]", &program));
    CHECK(run(program, 1, 2) == 2);
    ferry_native_destroy(program);
}

static void signals_may_be_ignored_and_blocked(void **state)
{
    (void)state;
    child_join(child_start(build_without_exit_statuses));
}

static void replaced_maths_agrees_with_the_c_library(void **state)
{
    (void)state;
    static const double values[] = {
        -0.0,  0.49999999999999994, 0.5,      -0.25,     -0.5, 2.5, -3.5,
        1e300, 4503599627370495.5,  INFINITY, -INFINITY, NAN
    };
    ferry_native *program;
    CHECK_OK(
        try_build("x[1] == 7 ? round(x[0]) : fmin(x[0], x[1]) - 2 * fmax(x[0], x[1])", &program));
    for (size_t i = 0; i < COUNT(values); i++) {
        const double a = values[i], rounded = run(program, a, 7);
        describe("%a", a);
        CHECK(isnan(a) ? isnan(rounded) : rounded == round(a) && !signbit(rounded) == !signbit(a));
        for (size_t k = 0; k < COUNT(values); k++) {
            const double b = values[k], want = fmin(a, b) - 2 * fmax(a, b);
            CHECK(isnan(want) ? isnan(run(program, a, b)) : run(program, a, b) == want);
        }
    }
    ferry_native_destroy(program);
}

static int setup(void **state)
{
    (void)state;
    temporary = folder_new();
    cache = folder_new();
    settings.temp_dir = temporary.text;
    settings.cache_dir = cache.text;
    refuse_memory_files = false;
    return 0;
}

/* Every test must leave the temporary folder empty. */
static int teardown(void **state)
{
    (void)state;
    folder_remove(cache.text);
    return rmdir(temporary.text);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    cpu_compiler compiler;
    settings.path = getenv("PATH");
    if (ferry_cpu_compiler_find(&settings, &compiler, &why) != FERRY_OK) {
        printf("skipped: %s\n", why.message);
        return EXIT_SKIPPED;
    }
    const struct CMUnitTest tests[] = {
        TEST(programs_loaded_from_memory_stay_apart),   TEST(programs_loaded_from_files_stay_apart),
        TEST(an_undefined_function_is_a_compile_error), TEST(signals_may_be_ignored_and_blocked),
        TEST(replaced_maths_agrees_with_the_c_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
