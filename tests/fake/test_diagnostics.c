/* Logs in the forms of compilers that this machine may lack, turned into the one form. */
#include "backends/common/diagnostics.h"
#include "support/check.h"

static const char unit[] = "typedef int i32;" FERRY_GENERATED_LINE /* 1 and 2 */
                           "void f(float a);\n"                    /* 3 */
                           "#line 1 \"C:\\\\my (1).c\"\n"          /* 4 */
                           "void g(float a) {\r\n"                 /* 5 */
                           "\ta = nope;\n"                         /* 6 */
                           "}\n";

#define HEAD "it cannot compile the kernel:"

static const char *worded(const char *log)
{
    CHECK_FAILS(ferry_fail_compile(&why, "it", log, unit), FERRY_E_COMPILE);
    CHECK(strncmp(why.message, HEAD, strlen(HEAD)) == 0);
    return why.message + strlen(HEAD);
}

static void every_form_gives_the_users_position(void **state)
{
    (void)state;
    static const char *const logs[] = {
        "C:\\my (1).c: In function 'g':\nC:\\my (1).c:2:6: error: unknown\n",
        "C:\\my (1).c(2): error: unknown\n  \ta = nope;\n  \t    ^\n\n1 error detected\n",
        "error: C:\\my (1).c:2:6: unknown\nDevice failed to build the program\n",
        "error: C:\\my (1).c:2:6 <Spelling=/tmp/a.cl:1:17>: unknown\n",
        "input.cl:6:6: error: unknown\n        a = nope;\n            ^\n",
        "<kernel>:5:1: warning: noise\n<kernel>:5:1: note: more\n<kernel>:6:6: error: unknown\n",
        "1:6:6: fatal error: unknown\n1:3:6: note: declared in generated text",
    };
    for (size_t i = 0; i < COUNT(logs); i++)
        assert_string_equal(worded(logs[i]),
                            "\nC:\\my (1).c:2:6: error: unknown\n    \ta = nope;\n    \t    ^");
}

static void a_position_outside_the_unit_stays_as_it_is(void **state)
{
    (void)state;
    assert_string_equal(worded("math.h:6:1: error: odd"), "\nmath.h:6:1: error: odd");
    assert_string_equal(worded("<kernel>:99:1: error: odd"), "\n<kernel>:99:1: error: odd");
}

static void the_first_errors_survive_any_number_of_others(void **state)
{
    (void)state;
    ferry_text log = { 0 };
    for (int i = 0; i < 1000; i++)
        ferry_text_printf(&log, "input.cl:5:1: %s: number %d\n", i < 500 ? "warning" : "error", i);
    CHECK(strstr(worded(log.data), "\nC:\\my (1).c:1:1: error: number 500\n") ==
          why.message + strlen(HEAD));
    CHECK_SAYS("and 495 more");
    ferry_text_free(&log);
}

static void a_log_without_positions_is_passed_on(void **state)
{
    (void)state;
    assert_string_equal(worded("ptxas fatal: no f\n\n"), "\nptxas fatal: no f");
    assert_string_equal(worded(""), " it left no log");
    assert_string_equal(worded(NULL), " it left no log");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_gives_the_users_position),
        cmocka_unit_test(a_position_outside_the_unit_stays_as_it_is),
        cmocka_unit_test(the_first_errors_survive_any_number_of_others),
        cmocka_unit_test(a_log_without_positions_is_passed_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
