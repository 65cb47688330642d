/* The type of each operation, and the C that computes it. That C cannot trap, is defined for every
 * value, and has no branch that a vectoriser cannot turn into a selection. */
#include "kernel/expression.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"

typedef enum typing {
    NUMERIC, /* in the operands' common type */
    BITWISE, /* the same, but bools stay bools */
    CHOICE,  /* a condition, then as BITWISE */
    TEST,    /* in the common type, giving a bool */
    LOGICAL  /* on truth values */
} typing;

/* The bits that an integer result needs. */
typedef enum growth {
    WIDEST, /* those of the widest operand */
    ONE_MORE,
    SUMMED,
    ANY
} growth;

/* In the patterns, $0 to $2 are the operands. $T is the type of the operation, $U the unsigned type
 * of its size, $B its highest bit, and $F the suffix of its maths functions. $<, $> and $= compare
 * the first two operands by value, even if only one is signed. */
typedef struct operation {
    const char *name;
    unsigned arity;
    typing typing;
    growth growth;
    const char *real;             /* NULL: reals are refused */
    const char *integer;          /* NULL: integers become reals */
    const char *unsigned_integer; /* NULL: the same as `integer` */
} operation;

/* clang-format off */
static const operation operations[] = {
    { "+", 1, NUMERIC, WIDEST, "$0", "$0", NULL },
    { "-", 1, NUMERIC, ONE_MORE, "-$0", "0U - ($U)$0", NULL },
    { "~", 1, NUMERIC, WIDEST, NULL, "~$0", NULL },
    { "+", 2, NUMERIC, ONE_MORE, "$0 + $1", "($U)$0 + ($U)$1", NULL },
    { "-", 2, NUMERIC, ONE_MORE, "$0 - $1", "($U)$0 - ($U)$1", NULL },
    { "*", 2, NUMERIC, SUMMED, "$0 * $1", "($U)$0 * ($U)$1", NULL },
    { "/", 2, NUMERIC, ANY, "$0 / $1", NULL, NULL },
    { "%", 2, NUMERIC, WIDEST, "$1 == 0 ? 0 : fmod$F($0, $1)",
      "$0 % (($U)$1 + 1 < 2 ? 1 : $1)", "$0 % ($1 == 0 ? 1 : $1)" },
    { "idiv", 2, NUMERIC, ONE_MORE, "$1 == 0 ? 0 : trunc$F($0 / $1)",
      "($U)$1 + 1 < 2 ? ($T)(($U)$0 * ($U)$1) : $0 / (($U)$1 + 1 < 2 ? 1 : $1)",
      "$1 == 0 ? 0 : $0 / ($1 == 0 ? 1 : $1)" },
    { "<<", 2, NUMERIC, ANY, NULL, "($U)$1 <= $B ? ($U)$0 << ($1 & $B) : 0", NULL },
    { ">>", 2, NUMERIC, WIDEST, NULL, "$0 >> (($U)$1 <= $B ? $1 : $B)",
      "$1 <= $B ? $0 >> ($1 & $B) : 0" },
    { "&", 2, BITWISE, WIDEST, NULL, "$0 & $1", NULL },
    { "|", 2, BITWISE, WIDEST, NULL, "$0 | $1", NULL },
    { "^", 2, BITWISE, WIDEST, NULL, "$0 ^ $1", NULL },
    { "<", 2, TEST, WIDEST, "$0 < $1", "$<", NULL },
    { ">", 2, TEST, WIDEST, "$0 > $1", "$>", NULL },
    { "<=", 2, TEST, WIDEST, "$0 <= $1", "!$>", NULL },
    { ">=", 2, TEST, WIDEST, "$0 >= $1", "!$<", NULL },
    { "==", 2, TEST, WIDEST, "$0 == $1", "$=", NULL },
    { "!=", 2, TEST, WIDEST, "$0 != $1", "!$=", NULL },
    { "!", 1, LOGICAL, WIDEST, NULL, "!$0", NULL },
    { "&&", 2, LOGICAL, WIDEST, NULL, "$0 & $1", NULL },
    { "||", 2, LOGICAL, WIDEST, NULL, "$0 | $1", NULL },
    { "?", 3, CHOICE, WIDEST, "$0 ? $1 : $2", "$0 ? $1 : $2", NULL },
    { "where", 3, CHOICE, WIDEST, "$0 ? $1 : $2", "$0 ? $1 : $2", NULL },
    { "min", 2, NUMERIC, WIDEST, "($0 != $0) | ($0 < $1) ? $0 : $1", "$< ? $0 : $1", NULL },
    { "max", 2, NUMERIC, WIDEST, "($0 != $0) | ($0 > $1) ? $0 : $1", "$> ? $0 : $1", NULL },
    { "fmin", 2, NUMERIC, ANY, "($1 != $1) | ($0 < $1) ? $0 : $1", NULL, NULL },
    { "fmax", 2, NUMERIC, ANY, "($1 != $1) | ($0 > $1) ? $0 : $1", NULL, NULL },
    { "abs", 1, NUMERIC, ONE_MORE, "fabs$F($0)", "($U)($0 ^ ($0 >> $B)) - ($U)($0 >> $B)", "$0" },
    { "floor", 1, NUMERIC, WIDEST, "floor$F($0)", "$0", NULL },
    { "ceil", 1, NUMERIC, WIDEST, "ceil$F($0)", "$0", NULL },
    { "trunc", 1, NUMERIC, WIDEST, "trunc$F($0)", "$0", NULL },
    { "round", 1, NUMERIC, WIDEST, "round$F($0)", "$0", NULL },
    { "rint", 1, NUMERIC, WIDEST, "rint$F($0)", "$0", NULL },
    { "nearbyint", 1, NUMERIC, WIDEST, "rint$F($0)", "$0", NULL },
    { "ldexp", 2, NUMERIC, ANY,
      "$1 != $1 ? $1 : ldexp$F($0, (int)($1 > 9999 ? 9999 : $1 > -9999 ? $1 : -9999))", NULL, NULL },
    { "isnan", 1, TEST, WIDEST, "$0 != $0", "false", NULL },
    { "isinf", 1, TEST, WIDEST, "fabs$F($0) == INFINITY", "false", NULL },
    { "isfinite", 1, TEST, WIDEST, "fabs$F($0) < INFINITY", "true", NULL },
    { "signbit", 1, TEST, WIDEST, "copysign$F(1, $0) < 0", "$0 < 0", "false" },
};
/* clang-format on */

static const operation *find_operation(ferry_token name, unsigned arity)
{
    for (size_t i = 0; i < FERRY_COUNT_OF(operations); i++)
        if (ferry_token_is(name, operations[i].name) && (!arity || arity == operations[i].arity))
            return &operations[i];
    return NULL;
}

unsigned ferry_expression_arity(ferry_token name)
{
    if (ferry_token_is(name, "clamp"))
        return 3;
    const operation *op = find_operation(name, 0);
    const ferry_maths *function = ferry_maths_find(name);
    return op ? op->arity : function ? function->arity : 0;
}

/* An operation on its operands. */
typedef struct statement {
    const operation *op;
    const ferry_value *operands;
    ferry_dtype type; /* that the operands are converted to */
    unsigned bits;
} statement;

static unsigned result_bits(growth rule, unsigned widest, unsigned sum)
{
    const unsigned bits[] = {
        [WIDEST] = widest, [ONE_MORE] = widest + 1, [SUMMED] = sum + 1, [ANY] = 64
    };
    return bits[rule] < 64 ? bits[rule] : 64;
}

static statement assign_types(const ferry_expression *e, const operation *op,
                              const ferry_value *operands)
{
    bool real = !op->integer, is_unsigned = false, bools = true;
    unsigned widest = 0, sum = 0;
    for (unsigned i = op->typing == CHOICE; i < op->arity; i++) {
        real |= ferry_is_real(operands[i].type);
        is_unsigned |= operands[i].type == FERRY_UINT64;
        bools &= operands[i].type == FERRY_BOOL;
        widest = operands[i].bits > widest ? operands[i].bits : widest;
        sum += operands[i].bits;
    }
    statement s = { op, operands, FERRY_INT64, result_bits(op->growth, widest, sum) };
    if (op->typing == LOGICAL || (bools && (op->typing == BITWISE || op->typing == CHOICE))) {
        s.type = FERRY_BOOL;
        s.bits = 1;
    } else if (real) {
        s.type = e->real;
    } else if (is_unsigned && (e->has_uint64 || op->typing == TEST)) {
        /* Without a uint64 input, a large literal wraps like any other integer. */
        s.type = FERRY_UINT64;
    } else if (s.bits < 32) {
        /* It cannot overflow, and few vector units multiply or convert 64-bit integers. */
        s.type = FERRY_INT32;
    }
    return s;
}

static void spell_operand(ferry_expression *e, const statement *s, unsigned i)
{
    const bool condition = s->op->typing == CHOICE && i == 0;
    ferry_expression_spell(e, &s->operands[i], condition ? FERRY_BOOL : s->type);
}

/* `relation` is '<', '>' or '='. */
static void spell_comparison(ferry_expression *e, const statement *s, char relation)
{
    const bool left_unsigned = s->operands[0].type == FERRY_UINT64;
    const bool mixed = left_unsigned != (s->operands[1].type == FERRY_UINT64);
    const ferry_dtype type = mixed ? FERRY_UINT64 : s->type;
    ferry_text_add(&e->body, "((");
    ferry_expression_spell(e, &s->operands[0], type);
    ferry_text_add(&e->body, relation == '=' ? " == " : relation == '<' ? " < " : " > ");
    ferry_expression_spell(e, &s->operands[1], type);
    if (mixed) {
        /* A negative operand is below every unsigned one. */
        const bool holds_if_negative = relation == (left_unsigned ? '>' : '<');
        ferry_text_add(&e->body, holds_if_negative ? ") | (0 > " : ") & (0 <= ");
        const ferry_value *other = &s->operands[left_unsigned];
        ferry_expression_spell(e, other, other->bits < 32 ? FERRY_INT32 : FERRY_INT64);
    }
    ferry_text_add(&e->body, "))");
}

static void expand(ferry_expression *e, const statement *s, const char *pattern)
{
    const unsigned width = ferry_dtype_bits(s->type);
    for (const char *mark; (mark = strchr(pattern, '$')); pattern = mark + 2) {
        ferry_text_append(&e->body, pattern, (size_t)(mark - pattern));
        switch (mark[1]) {
        case 'T':
            ferry_text_add(&e->body, ferry_c_type(s->type));
            break;
        case 'U':
            ferry_text_printf(&e->body, "u%u", width);
            break;
        case 'B':
            ferry_text_printf(&e->body, "%u", width - 1);
            break;
        case 'F':
            ferry_text_add(&e->body, s->type == FERRY_FLOAT32 ? "f" : "");
            break;
        case '<':
        case '>':
        case '=':
            spell_comparison(e, s, mark[1]);
            break;
        default:
            spell_operand(e, s, (unsigned)(mark[1] - '0'));
        }
    }
    ferry_text_add(&e->body, pattern);
}

static ferry_status refuse_reals(const ferry_expression *e, ferry_token name)
{
    const char *hint = ferry_token_is(name, "^")   ? "; for a power, write pow(x, y)"
                       : ferry_token_is(name, "~") ? "; for 'not', write '!'"
                       : ferry_token_among(name, "& | ")
                           ? "; to join conditions, write '&&' or '||'"
                           : "";
    return ferry_expression_fail(e, name, "'%.*s' takes integers, not reals%s",
                                 FERRY_SPELLING(name), hint);
}

static ferry_status emit(ferry_expression *e, const operation *op, ferry_token name,
                         ferry_value *operands)
{
    const statement s = assign_types(e, op, operands);
    const char *pattern = ferry_is_real(s.type)                            ? op->real
                          : s.type == FERRY_UINT64 && op->unsigned_integer ? op->unsigned_integer
                                                                           : op->integer;
    if (!pattern)
        return refuse_reals(e, name);
    for (ferry_token t = ferry_token_first(pattern); t.length; t = ferry_token_after(t))
        ferry_builtins_use(&e->builtins, t);

    const ferry_dtype type = op->typing == TEST ? FERRY_BOOL : s.type;
    const unsigned number = e->statements++;
    ferry_text_printf(&e->body, "    const %s t%u = (%s)(", ferry_c_type(type), number,
                      ferry_c_type(type));
    expand(e, &s, pattern);
    ferry_text_add(&e->body, ");\n");
    operands[0] = (ferry_value){ .kind = FERRY_VALUE_COMPUTED,
                                 .type = type == FERRY_INT32 ? FERRY_INT64 : type,
                                 .number = number,
                                 .bits = type == FERRY_BOOL ? 1 : s.bits };
    return FERRY_OK;
}

/* min(max(x, low), high), wholly in reals if any operand is one. */
static ferry_status emit_clamp(ferry_expression *e, ferry_token name, ferry_value *operands)
{
    operation larger = *find_operation(ferry_token_first("max"), 2);
    if (ferry_is_real(operands[2].type))
        larger.integer = NULL;
    FERRY_TRY(emit(e, &larger, name, operands));
    operands[1] = operands[2];
    return emit(e, find_operation(ferry_token_first("min"), 2), name, operands);
}

ferry_status ferry_expression_apply(ferry_expression *e, ferry_token name, ferry_value *operands,
                                    unsigned count)
{
    if (ferry_token_is(name, "clamp"))
        return emit_clamp(e, name, operands);
    const operation *op = find_operation(name, count);
    if (op)
        return emit(e, op, name, operands);
    static const char *const lists[] = { "$0", "$0, $1", "$0, $1, $2" };
    char pattern[32];
    (void)snprintf(pattern, sizeof pattern, "%s$F(%s)", ferry_maths_find(name)->name,
                   lists[count - 1]);
    const operation call = { .arity = count, .typing = NUMERIC, .growth = ANY, .real = pattern };
    return emit(e, &call, name, operands);
}
