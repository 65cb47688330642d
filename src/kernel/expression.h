/* An expression on its way to a program. There is no tree: each operation becomes one C statement
 * as soon as the parser has its operands. */
#ifndef FERRY_KERNEL_EXPRESSION_H
#define FERRY_KERNEL_EXPRESSION_H

#include "kernel/builtins.h"
#include "kernel/convert.h"

#define FERRY_MAX_OPERANDS 3

typedef enum ferry_value_kind {
    FERRY_VALUE_LITERAL,
    FERRY_VALUE_PARAM,
    FERRY_VALUE_INPUT,
    FERRY_VALUE_INDEX,
    FERRY_VALUE_COMPUTED
} ferry_value_kind;

/* All but a computed value are spelt only when used, and then directly in the type that is needed.
 */
typedef struct ferry_value {
    ferry_value_kind kind;
    ferry_dtype type; /* bool, int64, uint64 or the real type */
    unsigned number;  /* which parameter, input or statement */
    unsigned bits;    /* an integer lies in [-2^bits, 2^bits) */
    bool negated;     /* a parameter with a minus sign */
    ferry_number literal;
} ferry_value;

typedef struct ferry_expression {
    const char *source;
    const ferry_dtype *inputs;
    size_t input_count;
    const ferry_param *params;
    size_t param_count;
    ferry_dtype real;
    bool has_uint64; /* among the inputs */
    ferry_program *program;
    ferry_error *error;

    ferry_text body;
    unsigned statements;
    ferry_builtins builtins;
} ferry_expression;

/* expression.c */

/* Sets FERRY_E_COMPILE, with the column of `place` and a caret beneath it. */
void ferry_expression_blame(const ferry_expression *e, ferry_token place, const char *format, ...)
    FERRY_PRINTF(3, 4);
#define ferry_expression_fail(...) (ferry_expression_blame(__VA_ARGS__), FERRY_E_COMPILE)

/* Appends `value` to the body, converted to `type`, and adds the slot that this needs. */
void ferry_expression_spell(ferry_expression *e, const ferry_value *value, ferry_dtype type);

/* expression_parse.c */

ferry_status ferry_expression_parse(ferry_expression *e, ferry_value *result);
bool ferry_expression_is_constant(ferry_token name);

/* expression_operations.c */

/* How many arguments the function takes; 0 if there is none of that name. */
unsigned ferry_expression_arity(ferry_token name);

/* Applies an operator ("?" for the conditional one) or a function to the right number of operands.
 * The result replaces the first. */
ferry_status ferry_expression_apply(ferry_expression *e, ferry_token name, ferry_value *operands,
                                    unsigned count);

#endif
