/* The names that C, CUDA and OpenCL disagree about: C's maths functions, which devices spell and
 * type differently, and words that C leaves free but a device's compiler has taken. */
#ifndef FERRY_KERNEL_BUILTINS_H
#define FERRY_KERNEL_BUILTINS_H

#include "base/text.h"
#include "kernel/token.h"

typedef struct ferry_maths {
    const char *name;    /* of the double version */
    const char *form;    /* its signature, as language.kernel calls it */
    unsigned arity;      /* 0 unless it takes only reals and gives one */
    bool inexact;        /* its last bits differ between devices */
    const char *builtin; /* what devices call it; NULL for the same */
} ferry_maths;

/* Finds both "sin" and "sinf"; NULL for anything else. */
const ferry_maths *ferry_maths_find(ferry_token name);

/* The names that one program uses. Starts as all zeros. */
typedef struct ferry_builtins {
    uint64_t maths;
    bool taken[128];
    bool inexact;
} ferry_builtins;

/* Notes a name, which may be any identifier. */
void ferry_builtins_use(ferry_builtins *used, ferry_token name);

/* Appends the definitions that give those names C's meaning, except where `is_macro` (which may be
 * NULL) says that the program defines the name itself. */
void ferry_builtins_emit(const ferry_builtins *used, bool (*is_macro)(void *, ferry_token),
                         void *user, ferry_text *text);

#endif
