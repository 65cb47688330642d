/* C's tokens, for expressions and for kernel files. Comments are the caller's business. */
#ifndef FERRY_KERNEL_TOKEN_H
#define FERRY_KERNEL_TOKEN_H

#include "ferry/status.h"

typedef enum ferry_token_kind {
    FERRY_TOKEN_END,
    FERRY_TOKEN_NAME,
    FERRY_TOKEN_NUMBER, /* as loosely as the preprocessor reads one: "1x2" is a single token */
    FERRY_TOKEN_QUOTED,
    FERRY_TOKEN_SYMBOL /* an operator, or any other character */
} ferry_token_kind;

typedef struct ferry_token {
    const char *at;
    int length;
    ferry_token_kind kind;
} ferry_token;

/* The arguments for "%.*s". A message has no room for a very long token. */
#define FERRY_SPELLING(token) ((token).length < 64 ? (token).length : 64), (token).at

/* The first token at or after `at`, in a string. */
ferry_token ferry_token_first(const char *at);

static inline ferry_token ferry_token_after(ferry_token token)
{
    return ferry_token_first(token.at + token.length);
}

bool ferry_token_is(ferry_token token, const char *spelling);
bool ferry_token_equal(ferry_token a, ferry_token b);

/* `list` has a space after each of its words. */
bool ferry_token_among(ferry_token token, const char *list);

/* How tightly a binary operator binds, from 1 for "||" upwards; 0 for any other token. */
int ferry_token_precedence(ferry_token token);

/* Reads the decimal, octal or hexadecimal digits at the start of a number. Returns how many
 * characters they take, or 0 if the value needs more than 64 bits. */
int ferry_token_integer(ferry_token token, uint64_t *value);

/* Whether the whole of `text` is one identifier. */
bool ferry_is_identifier(const char *text);

#endif
