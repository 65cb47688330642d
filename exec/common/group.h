/* A shell gives each job a process group, which is named after the job's first process. Under
 * `ferry exec` that is the command, so the library lets the program's number stand for it. */
#ifndef EXEC_COMMON_GROUP_H
#define EXEC_COMMON_GROUP_H

#include <stdlib.h>
#include <sys/types.h>

/* "PROGRAM:GROUP", set if the program would have led that group. */
#define EXEC_LEADER_VARIABLE "FERRY_EXEC_LEADER"

/* Both are 0 if there is none. */
typedef struct exec_leader {
    pid_t program, group;
} exec_leader;

static inline exec_leader exec_leader_read(void)
{
    char *rest = secure_getenv(EXEC_LEADER_VARIABLE);
    const pid_t program = rest ? (pid_t)strtol(rest, &rest, 10) : 0;
    const pid_t group = program > 1 && *rest == ':' ? (pid_t)strtol(rest + 1, NULL, 10) : 0;
    return group > 1 ? (exec_leader){ program, group } : (exec_leader){ 0 };
}

#endif
