/* Throw-away folders and child processes. */
#ifndef FERRY_TESTS_FAKE_SCRATCH_H
#define FERRY_TESTS_FAKE_SCRATCH_H

#include <sys/types.h>

#include "support/check.h"

typedef struct path {
    char text[1024];
} path;

path path_in(const char *folder, const char *name);

/* A new, empty and private folder. */
path folder_new(void);
void folder_remove(const char *folder);

/* The regular files at any depth. Publishing a file anew changes `identity`; reading does not. */
typedef struct inventory {
    size_t files;
    uint64_t bytes, identity;
} inventory;

inventory folder_inventory(const char *folder);

/* Runs `body` in a forked child, where a failed check ends only the child. */
pid_t child_start(void (*body)(void));
/* Fails the test unless `body` returned. */
void child_join(pid_t child);

#endif
