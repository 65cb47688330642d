/* The grammar of expressions, by precedence climbing. */
#include "kernel/expression.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/processor.h"

#define MAX_DEPTH 100

typedef struct parser {
    ferry_expression *e;
    ferry_token token; /* the next one */
    unsigned depth;
} parser;

static ferry_token take(parser *p)
{
    const ferry_token token = p->token;
    p->token = ferry_token_after(token);
    return token;
}

static bool take_if(parser *p, const char *spelling)
{
    if (!ferry_token_is(p->token, spelling))
        return false;
    take(p);
    return true;
}

static ferry_status refuse_token(const parser *p, const char *expected)
{
    const ferry_token token = p->token;
    if (token.kind == FERRY_TOKEN_END)
        return ferry_expression_fail(p->e, token, "expected %s, but the expression ends", expected);
    const char *hint = "";
    if (ferry_token_is(token, "="))
        hint = "; there is no assignment, and '==' compares";
    else if (ferry_token_among(token, "and or "))
        hint = "; write '&&' or '||'";
    else if (ferry_token_is(token, "if"))
        hint = "; write 'condition ? x : y'";
    return ferry_expression_fail(p->e, token, "expected %s, not '%.*s'%s", expected,
                                 FERRY_SPELLING(token), hint);
}

static ferry_value real_literal(const ferry_expression *e, double real)
{
    return (ferry_value){ .kind = FERRY_VALUE_LITERAL, .type = e->real, .literal.real = real };
}

static ferry_value integer_literal(ferry_wide value)
{
    const uint64_t size = (uint64_t)(value < 0 ? -value : value);
    return (ferry_value){
        .kind = FERRY_VALUE_LITERAL,
        .type = value > INT64_MAX ? FERRY_UINT64 : FERRY_INT64,
        .bits = ferry_log2_floor(size) + 1,
        .literal = { (double)value, { (uint64_t)value, value < 0 ? -1 : 0 }, 1 },
    };
}

static ferry_status refuse_size(const parser *p, ferry_token token)
{
    return ferry_expression_fail(p->e, token,
                                 "this integer needs more than 64 bits; add '.0' for a real");
}

static ferry_status parse_real(const parser *p, ferry_token token, ferry_value *value)
{
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return ferry_fail_memory(p->e->error);
    char *end;
    *value = real_literal(p->e, strtod_l(token.at, &end, plain));
    freelocale(plain);
    const size_t digits = (size_t)(end - token.at);
    const bool is_real = strcspn(token.at, ".eEpP") < digits;
    end += *end == 'f' || *end == 'F';
    if (!is_real || end != token.at + token.length)
        return ferry_expression_fail(p->e, token, "'%.*s' is not a number", FERRY_SPELLING(token));
    return FERRY_OK;
}

static ferry_status parse_number(parser *p, ferry_value *value)
{
    const bool hex = p->token.at[0] == '0' && (p->token.at[1] == 'x' || p->token.at[1] == 'X');
    const size_t digits = hex ? 2 + strspn(p->token.at + 2, "0123456789abcdefABCDEF")
                              : strspn(p->token.at, "0123456789");
    /* To the preprocessor, 0xe+1 is one malformed number. */
    if (hex && (p->token.at[digits] == '+' || p->token.at[digits] == '-'))
        p->token.length = (int)digits;
    const ferry_token token = take(p);
    if (digits != (size_t)token.length || (hex && digits == 2))
        return parse_real(p, token, value);
    if (!hex && token.at[0] == '0' && digits > 1)
        return ferry_expression_fail(p->e, token,
                                     "a leading zero means octal in C, and nothing elsewhere; "
                                     "leave it out");
    uint64_t integer;
    if (!ferry_token_integer(token, &integer))
        return refuse_size(p, token);
    *value = integer_literal(integer);
    return FERRY_OK;
}

bool ferry_expression_is_constant(ferry_token name)
{
    return ferry_token_among(name, "pi inf nan true false ");
}

static ferry_value constant(const ferry_expression *e, ferry_token name)
{
    if (ferry_token_is(name, "pi"))
        return real_literal(e, M_PI);
    if (ferry_token_among(name, "inf nan "))
        return real_literal(e, ferry_token_is(name, "inf") ? INFINITY : NAN);
    ferry_value value = integer_literal(ferry_token_is(name, "true"));
    value.type = FERRY_BOOL;
    return value;
}

static ferry_value input(const ferry_expression *e, unsigned number)
{
    const ferry_dtype stored = e->inputs[number];
    ferry_value value = { .kind = FERRY_VALUE_INPUT, .type = stored, .number = number, .bits = 1 };
    if (ferry_is_real(stored)) {
        value.type = e->real;
    } else if (stored != FERRY_BOOL) {
        value.type = stored == FERRY_UINT64 ? FERRY_UINT64 : FERRY_INT64;
        value.bits = ferry_dtype_bits(stored) - (ferry_dtype_kind(stored) == 'i');
    }
    return value;
}

static ferry_value parameter(const ferry_expression *e, unsigned number)
{
    const ferry_dtype integer = ferry_param_integer_type(&e->params[number].value);
    return (ferry_value){
        .kind = FERRY_VALUE_PARAM, .type = integer ? integer : e->real, .number = number, .bits = 64
    };
}

static ferry_status look_up(const ferry_expression *e, ferry_token name, ferry_value *value)
{
    for (unsigned i = 0; i < e->param_count; i++) {
        if (ferry_token_is(name, e->params[i].name)) {
            *value = parameter(e, i);
            return FERRY_OK;
        }
    }
    const unsigned letter = name.length == 1 ? (unsigned)(name.at[0] - 'a') : FERRY_MAX_INPUTS;
    if (letter < e->input_count)
        *value = input(e, letter);
    else if (ferry_token_is(name, "i"))
        *value = (ferry_value){ .kind = FERRY_VALUE_INDEX, .type = FERRY_INT64, .bits = 63 };
    else if (ferry_expression_is_constant(name))
        *value = constant(e, name);
    else if (letter < FERRY_MAX_INPUTS)
        return ferry_expression_fail(e, name, "'%c' is input %u, but there %s only %zu", name.at[0],
                                     letter + 1, e->input_count == 1 ? "is" : "are",
                                     e->input_count);
    else if (ferry_expression_arity(name))
        return ferry_expression_fail(e, name, "'%.*s' is a function, and needs arguments",
                                     FERRY_SPELLING(name));
    else
        return ferry_expression_fail(e, name,
                                     "unknown name '%.*s'; the inputs are a to h, the index is i, "
                                     "and no parameter has this name",
                                     FERRY_SPELLING(name));
    return FERRY_OK;
}

/* A sign becomes part of a literal, so that -1 is signed in any company; and part of a parameter,
 * so that -k can take a real slot as k does. */
static ferry_status negate(const parser *p, ferry_token sign, ferry_value *value)
{
    if (value->kind == FERRY_VALUE_LITERAL && value->literal.is_integer) {
        const ferry_wide negative = -ferry_number_wide(&value->literal);
        if (negative < INT64_MIN)
            return refuse_size(p, sign);
        *value = integer_literal(negative);
    } else if (value->kind == FERRY_VALUE_PARAM && value->type != FERRY_UINT64) {
        value->negated = !value->negated;
    } else {
        return ferry_expression_apply(p->e, sign, value, 1);
    }
    return FERRY_OK;
}

/* NOLINTBEGIN(misc-no-recursion): `descend` bounds the depth. */

typedef ferry_status (*rule)(parser *, ferry_value *);

static ferry_status descend(parser *p, rule parse, ferry_value *value)
{
    if (p->depth == MAX_DEPTH)
        return ferry_expression_fail(p->e, p->token, "this is nested more than %d deep", MAX_DEPTH);
    p->depth++;
    const ferry_status status = parse(p, value);
    p->depth--;
    return status;
}

static ferry_status parse_conditional(parser *p, ferry_value *value);

static ferry_status parse_call(parser *p, ferry_token name, ferry_value *value)
{
    const unsigned arity = ferry_expression_arity(name);
    if (!arity)
        return ferry_expression_fail(p->e, name, "unknown function '%.*s'", FERRY_SPELLING(name));
    ferry_value operands[FERRY_MAX_OPERANDS];
    unsigned count = 0;
    bool more = !ferry_token_is(p->token, ")");
    for (; more && count < arity; more = take_if(p, ","))
        FERRY_TRY(descend(p, parse_conditional, &operands[count++]));
    if (!more && !take_if(p, ")"))
        return refuse_token(p, count < arity ? "','" : "')'");
    if (more || count < arity)
        return ferry_expression_fail(p->e, name, "'%.*s' takes %u argument%s", FERRY_SPELLING(name),
                                     arity, arity == 1 ? "" : "s");
    FERRY_TRY(ferry_expression_apply(p->e, name, operands, count));
    *value = operands[0];
    return FERRY_OK;
}

static ferry_status parse_operand(parser *p, ferry_value *value)
{
    if (p->token.kind == FERRY_TOKEN_NUMBER)
        return parse_number(p, value);
    if (p->token.kind == FERRY_TOKEN_NAME) {
        const ferry_token name = take(p);
        return take_if(p, "(") ? parse_call(p, name, value) : look_up(p->e, name, value);
    }
    if (ferry_token_among(p->token, "+ - ~ ! ")) {
        const ferry_token sign = take(p);
        FERRY_TRY(descend(p, parse_operand, value));
        return ferry_token_is(sign, "-") ? negate(p, sign, value)
                                         : ferry_expression_apply(p->e, sign, value, 1);
    }
    if (!take_if(p, "("))
        return refuse_token(p, "a value");
    FERRY_TRY(descend(p, parse_conditional, value));
    return take_if(p, ")") ? FERRY_OK : refuse_token(p, "')'");
}

/* Takes the operators that bind more tightly than `floor`. */
static ferry_status parse_binary(parser *p, int floor, ferry_value *value)
{
    FERRY_TRY(parse_operand(p, value));
    for (int level; (level = ferry_token_precedence(p->token)) > floor;) {
        const ferry_token symbol = take(p);
        if (strncmp(symbol.at, "**", 2) == 0)
            return ferry_expression_fail(p->e, symbol, "there is no '**'; write pow(x, y)");
        if (strncmp(symbol.at, "//", 2) == 0)
            return ferry_expression_fail(p->e, symbol,
                                         "there is no '//'; write idiv(x, y) or floor(x / y)");
        ferry_value operands[2] = { *value };
        FERRY_TRY(parse_binary(p, level, &operands[1]));
        FERRY_TRY(ferry_expression_apply(p->e, symbol, operands, 2));
        *value = operands[0];
    }
    return FERRY_OK;
}

static ferry_status parse_conditional(parser *p, ferry_value *value)
{
    FERRY_TRY(parse_binary(p, 0, value));
    const ferry_token symbol = p->token;
    if (!take_if(p, "?"))
        return FERRY_OK;
    ferry_value operands[3] = { *value };
    FERRY_TRY(descend(p, parse_conditional, &operands[1]));
    if (!take_if(p, ":"))
        return refuse_token(p, "':'");
    FERRY_TRY(descend(p, parse_conditional, &operands[2]));
    FERRY_TRY(ferry_expression_apply(p->e, symbol, operands, 3));
    *value = operands[0];
    return FERRY_OK;
}

/* NOLINTEND(misc-no-recursion) */

ferry_status ferry_expression_parse(ferry_expression *e, ferry_value *result)
{
    parser p = { .e = e, .token = ferry_token_first(e->source) };
    /* Literals round to nearest, whatever mode the application chose. */
    const uint64_t mode = ferry_float_mode_reset();
    const ferry_status status = parse_conditional(&p, result);
    ferry_float_mode_restore(mode);
    if (status == FERRY_OK && p.token.kind != FERRY_TOKEN_END)
        return refuse_token(&p, "an operator");
    return status;
}
