#include "exec/common/group.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "exec/common/dlsym.h"
#include "exec/common/exec.h"

static exec_leader leader;

static struct {
    __typeof__(kill) *kill;
    __typeof__(setpgid) *setpgid;
    __typeof__(tcsetpgrp) *tcsetpgrp;
} next;

#define FIND(name) (__extension__(__typeof__(name) *) exec_dlsym(RTLD_NEXT, #name))
/* Another library's constructor may call before ours has run. */
#define NEXT(name) (next.name ? next.name : FIND(name))

/* At once, since a signal handler may call these, and must not look anything up. */
__attribute__((constructor)) static void start(void)
{
    const int before = errno;
    next.kill = FIND(kill);
    next.setpgid = FIND(setpgid);
    next.tcsetpgrp = FIND(tcsetpgrp);
    leader = exec_leader_read();
    errno = before;
}

static bool is_in_the_job(void)
{
    return leader.group && getpgrp() == leader.group;
}

/* The program's number means the job's group, unless it has made a group of that number. */
static pid_t meaning(pid_t group)
{
    if (group != leader.program || !is_in_the_job())
        return group;
    const int before = errno;
    const bool exists = NEXT(kill)(-group, 0) == 0 || errno != ESRCH;
    errno = before;
    return exists ? group : leader.group;
}

EXEC_EXPORT int kill(pid_t pid, int sig)
{
    return NEXT(kill)(pid == -leader.program ? -meaning(-pid) : pid, sig);
}

EXEC_EXPORT int killpg(pid_t pgrp, int sig)
{
    if (pgrp >= 0)
        return kill(-pgrp, sig);
    errno = EINVAL;
    return -1;
}

EXEC_EXPORT int tcsetpgrp(int fd, pid_t pgrp_id)
{
    return NEXT(tcsetpgrp)(fd, meaning(pgrp_id));
}

/* A leader that asks for a group of its own has it already. To move would cost it the terminal and
 * the job's signals. A shell asks by number, checks that number afterwards, and takes the terminal
 * along, so that request is met as it stands. */
EXEC_EXPORT int setpgid(pid_t pid, pid_t pgid)
{
    if ((pid ? pid : getpid()) != leader.program)
        return NEXT(setpgid)(pid, meaning(pgid));
    if (pgid || !is_in_the_job())
        return NEXT(setpgid)(pid, pgid);
    if (getsid(0) != leader.group)
        return 0;
    errno = EPERM; /* as for any leader of a session */
    return -1;
}

EXEC_EXPORT int setpgrp(void)
{
    return setpgid(0, 0);
}
