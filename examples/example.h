/* What the examples share, so that each shows only its own subject. */
#ifndef FERRY_EXAMPLE_H
#define FERRY_EXAMPLE_H

#include <stdio.h>
#include <stdlib.h>

#include <ferry/ferry.h>

#define EXIT_NO_DEVICE 77

/* The last argument of every call under TRY. */
static ferry_error error;

/* Ends the program if a call to ferry fails. */
#define TRY(call) exit_unless_ok(call)

static inline void exit_unless_ok(ferry_status status)
{
    if (status == FERRY_OK)
        return;
    bool absent = status == FERRY_E_NO_DEVICE;
    fprintf(stderr, "%s: %s\n", absent ? "skipped" : "error", error.message);
    exit(absent ? EXIT_NO_DEVICE : EXIT_FAILURE);
}

static inline void require(bool condition, const char *complaint)
{
    if (condition)
        return;
    fprintf(stderr, "error: %s\n", complaint);
    exit(EXIT_FAILURE);
}

/* Zeroed, and never NULL. */
static inline void *allocate(size_t bytes)
{
    void *memory = calloc(bytes, 1);
    require(memory != NULL, "out of memory");
    return memory;
}

/* The named device, or for NULL the first GPU if there is one and otherwise the CPU. */
static inline ferry_device *choose_device(ferry_context *context, const char *name)
{
    ferry_device *device = NULL;
    if (name || ferry_device_find(context, "gpu", &device, NULL) != FERRY_OK)
        TRY(ferry_device_find(context, name ? name : "cpu", &device, &error));
    return device;
}

/* The text of a small file, which the caller frees. */
static inline char *read_text(const char *path)
{
    const size_t capacity = 1 << 16;
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    char *text = (char *)allocate(capacity);
    require(fread(text, 1, capacity, file) < capacity && !ferror(file), "cannot read the kernel");
    fclose(file);
    return text;
}

#endif
