/* From an expression to a program: its types, its slots and the function around its statements. */
#include "kernel/expression.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"

#define MAX_LENGTH 16384
#define EXCERPT 100 /* characters of the expression in a message */

void ferry_expression_blame(const ferry_expression *e, ferry_token place, const char *format, ...)
{
    char cause[512], excerpt[EXCERPT + 1];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    const int offset = (int)(place.at - e->source);
    const int start = offset < EXCERPT - 10 ? 0 : offset - EXCERPT / 2;
    const bool cut = snprintf(excerpt, sizeof excerpt, "%s", e->source + start) > EXCERPT;
    for (char *c = excerpt; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = ' ';
    ferry_error_set(e->error, FERRY_E_COMPILE, "column %d of the expression: %s\n%s%s%s\n%*s",
                    offset + 1, cause, start ? " ..." : "    ", excerpt, cut ? "..." : "",
                    offset - start + 5, "^");
}

static ferry_slot *add_slot(ferry_program *program, ferry_role role, ferry_dtype type,
                            unsigned *count, const char *name)
{
    ferry_slot *slot = &program->slots[program->slot_count++];
    *slot = (ferry_slot){ .role = role, .type = type, .number = (*count)++ };
    (void)snprintf(slot->name, sizeof slot->name, "%s", name);
    program->doubles |= type == FERRY_FLOAT64;
    return slot;
}

/* `type` is the real type or the parameter's own, so a parameter has two slots at most. */
static unsigned param_slot(ferry_program *program, const ferry_param *param, ferry_dtype type)
{
    for (unsigned i = 0; i < program->slot_count; i++) {
        const ferry_slot *slot = &program->slots[i];
        if (slot->role == FERRY_ROLE_PARAM && slot->type == type &&
            strcmp(slot->name, param->name) == 0)
            return i;
    }
    add_slot(program, FERRY_ROLE_PARAM, type, &program->params, param->name);
    return program->slot_count - 1;
}

void ferry_program_rebind(ferry_program *program, const ferry_param *params, size_t param_count)
{
    for (const ferry_slot *slot = program->slots; slot < program->slots + program->slot_count;
         slot++)
        for (size_t i = 0; i < param_count && slot->role == FERRY_ROLE_PARAM; i++)
            if (strcmp(slot->name, params[i].name) == 0)
                program->words[slot->number] = ferry_is_real(slot->type)
                                                   ? ferry_real_bits(&params[i].value, slot->type)
                                                   : params[i].value.integer.low;
}

static unsigned index_slot(ferry_program *program)
{
    if (!program->indices)
        add_slot(program, FERRY_ROLE_INDEX, FERRY_INT64, &program->indices, "i");
    unsigned i = 0;
    while (program->slots[i].role != FERRY_ROLE_INDEX)
        i++;
    return i;
}

static void spell_literal(ferry_text *text, const ferry_number *number, ferry_dtype type)
{
    if (ferry_is_real(type))
        ferry_text_printf(text, "ferry_f%u_from_bits(0x%" PRIx64 "%s)", ferry_dtype_bits(type),
                          ferry_real_bits(number, type), type == FERRY_FLOAT64 ? "UL" : "U");
    else
        ferry_text_add(text, ferry_integer_constant(ferry_number_wide(number), type).text);
}

void ferry_expression_spell(ferry_expression *e, const ferry_value *value, ferry_dtype type)
{
    ferry_text *text = &e->body;
    const ferry_dtype own = ferry_is_real(type) ? type : value->type;
    e->program->doubles |= own == FERRY_FLOAT64;
    ferry_text_printf(text, "((%s)(", ferry_c_type(type));
    switch (value->kind) {
    case FERRY_VALUE_LITERAL:
        spell_literal(text, &value->literal, own);
        break;
    case FERRY_VALUE_PARAM:
        if (value->negated)
            ferry_text_add(text, ferry_is_real(own) ? "-" : "0U - (u64)");
        ferry_text_printf(text, "s%u", param_slot(e->program, &e->params[value->number], own));
        break;
    case FERRY_VALUE_INPUT:
        /* rusticl 22 narrows the least of an int8 and a constant to 8 bits, and then crashes on it.
         * It does not see through this spelling of the sign extension. */
        if (e->inputs[value->number] == FERRY_INT8)
            ferry_text_printf(text, "((i32)(u8)s%u ^ 128) - 128", value->number);
        else
            ferry_text_printf(text, "s%u", value->number);
        break;
    case FERRY_VALUE_INDEX:
        ferry_text_printf(text, "s%u", index_slot(e->program));
        break;
    case FERRY_VALUE_COMPUTED:
        ferry_text_printf(text, "t%u", value->number);
        break;
    }
    ferry_text_add(text, "))");
}

/* NumPy's result_type. bfloat16 stands beside float16, and the two together need float32. */
static ferry_dtype common_type(const ferry_dtype *types, size_t count)
{
    uint64_t signed_size = 0, unsigned_size = 0, real_size = 0;
    ferry_dtype half = FERRY_DTYPE_NONE;
    for (size_t i = 0; i < count; i++) {
        const uint64_t size = ferry_dtype_size(types[i]);
        const char kind = ferry_dtype_kind(types[i]);
        if (kind == 'i') {
            signed_size = ferry_max(signed_size, size);
        } else if (kind == 'u') {
            unsigned_size = ferry_max(unsigned_size, size);
        } else if (kind == 'f') {
            real_size = ferry_max(real_size, size == 2 && half && half != types[i] ? 4 : size);
            half = size == 2 ? types[i] : half;
        }
    }
    if (real_size) {
        const uint64_t size = ferry_clamp(2 * ferry_max(signed_size, unsigned_size), real_size, 8);
        return size == 2 ? half : ferry_dtype_from_code('f', size);
    }
    if (!signed_size)
        return unsigned_size ? ferry_dtype_from_code('u', unsigned_size) : FERRY_BOOL;
    if (unsigned_size == 8)
        return FERRY_FLOAT64;
    return ferry_dtype_from_code('i', ferry_max(signed_size, 2 * unsigned_size));
}

static ferry_status check_names(const ferry_expression *e)
{
    FERRY_TRY(ferry_params_check(e->params, e->param_count, e->error));
    for (size_t i = 0; i < e->param_count; i++) {
        const char *name = e->params[i].name, *owner = NULL;
        const ferry_token token = ferry_token_first(name);
        if (!name[1] && name[0] >= 'a' && name[0] < 'a' + (int)e->input_count)
            owner = "an input";
        else if (ferry_token_is(token, "i"))
            owner = "the index";
        else if (ferry_expression_is_constant(token))
            owner = "a constant";
        else if (ferry_expression_arity(token))
            owner = "a function";
        if (owner)
            return ferry_fail(e->error, FERRY_E_ARGUMENT,
                              "'%s' cannot name a parameter, because it names %s", name, owner);
    }
    return FERRY_OK;
}

static ferry_status check_all_used(const ferry_expression *e)
{
    for (size_t i = 0; i < e->param_count; i++) {
        ferry_token token = ferry_token_first(e->source);
        while (token.kind != FERRY_TOKEN_END && !ferry_token_is(token, e->params[i].name))
            token = ferry_token_after(token);
        if (token.kind == FERRY_TOKEN_END)
            return ferry_fail(e->error, FERRY_E_ARGUMENT,
                              "the expression does not use the parameter '%s'", e->params[i].name);
    }
    return FERRY_OK;
}

/* The inputs take the first slots. */
static void declare_inputs(ferry_expression *e)
{
    ferry_program *program = e->program;
    bool floating = false;
    for (size_t i = 0; i < e->input_count; i++) {
        const char name[] = { (char)('a' + i), '\0' };
        add_slot(program, FERRY_ROLE_INPUT, ferry_unpacked(e->inputs[i]), &program->inputs, name);
        floating |= ferry_is_real(e->inputs[i]);
        e->has_uint64 |= e->inputs[i] == FERRY_UINT64;
    }
    e->real = floating && !program->doubles ? FERRY_FLOAT32 : FERRY_FLOAT64;
}

static void define_kernel(ferry_expression *e, const ferry_value *result)
{
    ferry_program *program = e->program;
    ferry_text_add(&e->body, "    *result = ");
    ferry_expression_spell(e, result, result->type);
    add_slot(program, FERRY_ROLE_OUTPUT, result->type, &program->outputs, "result");

    ferry_builtins_emit(&e->builtins, NULL, NULL, &program->text);
    ferry_text_add(&program->text, "FERRY_FN void ferry_kernel(");
    for (unsigned i = 0; i + 1 < program->slot_count; i++)
        ferry_text_printf(&program->text, "%s s%u, ", ferry_c_type(program->slots[i].type), i);
    ferry_text_printf(&program->text, "%s *result)\n{\n%s;\n}\n", ferry_c_type(result->type),
                      e->body.failed ? "" : e->body.data);

    const bool comparison = result->type == FERRY_BOOL && result->kind != FERRY_VALUE_INPUT;
    program->result = comparison || ferry_is_real(result->type)
                          ? result->type
                          : common_type(e->inputs, e->input_count);
    program->inexact = e->builtins.inexact;
}

static ferry_status translate(ferry_expression *e)
{
    ferry_value result;
    FERRY_TRY(check_names(e));
    declare_inputs(e);
    FERRY_TRY(ferry_expression_parse(e, &result));
    FERRY_TRY(check_all_used(e));
    define_kernel(e, &result);
    ferry_program_rebind(e->program, e->params, e->param_count);
    return e->body.failed ? ferry_fail_memory(e->error) : ferry_program_seal(e->program, e->error);
}

ferry_status ferry_program_from_expression(ferry_program *program, const char *expression,
                                           const ferry_dtype *inputs, size_t input_count,
                                           const ferry_param *params, size_t param_count,
                                           ferry_error *error)
{
    *program = (ferry_program){ .shape = FERRY_SHAPE_ELEMENT };
    if (!expression)
        return ferry_fail(error, FERRY_E_ARGUMENT, "the expression is NULL");
    if (input_count < 1 || input_count > FERRY_MAX_INPUTS)
        return ferry_fail(error, FERRY_E_ARGUMENT, "an expression takes 1 to %d inputs, not %zu",
                          FERRY_MAX_INPUTS, input_count);
    if (strnlen(expression, MAX_LENGTH + 1) > MAX_LENGTH)
        return ferry_fail(error, FERRY_E_COMPILE,
                          "the expression is longer than %d characters; use a kernel file",
                          MAX_LENGTH);
    ferry_expression e = { .source = expression,
                           .inputs = inputs,
                           .input_count = input_count,
                           .params = params,
                           .param_count = param_count,
                           .program = program,
                           .error = error };
    const ferry_status status = translate(&e);
    ferry_text_free(&e.body);
    return status;
}
