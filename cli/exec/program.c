#include "program.h"

#include "exec/common/group.h"
#include "process.h"
#include "witness.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
};

static bool is_on_path(const char *name)
{
    const char *folder = getenv("PATH");
    for (size_t length; folder; folder = folder[length] ? folder + length + 1 : NULL) {
        char path[PATH_MAX];
        length = strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s%s%s", (int)length, folder, length ? "/" : "", name);
        if (!access(path, F_OK))
            return true;
    }
    return false;
}

static const char *what_is_missing(const char *name)
{
    const bool is_path = !*name || strchr(name, '/');
    if (is_path ? !access(name, F_OK) : is_on_path(name))
        return "its interpreter is missing";
    return is_path ? strerror(ENOENT) : "no such program is on the PATH";
}

/* Returns only if it fails, with the exit status. */
static int try_exec(char *const *words)
{
    cli_process_undo_start();
    execvp(words[0], words);
    const int cause = errno;
    ferry_error error;
    cli_error_set(&error, FERRY_E_IO, "cannot run '%.1000s': %s", words[0],
                  cause == ENOENT ? what_is_missing(words[0]) : strerror(cause));
    cli_print_error(&error);
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

void cli_program_become(char *const *words)
{
    _exit(try_exec(words));
}

/* What waiting changes, and the program must have as it was. */
typedef struct signal_state {
    sigset_t mask;
    struct sigaction on_child;
} signal_state;

static void restore(const signal_state *state)
{
    sigaction(SIGCHLD, &state->on_child, NULL);
    sigprocmask(SIG_SETMASK, &state->mask, NULL);
}

/* Whether it leads this process's group, or does so in the place of an outer command. */
static bool leads(pid_t command)
{
    const exec_leader outer = exec_leader_read();
    return getpgrp() == (outer.program == command ? outer.group : command);
}

static void take_the_lead(void)
{
    char value[32];
    snprintf(value, sizeof value, "%d:%d", getpid(), getpgrp());
    (void)setenv(EXEC_LEADER_VARIABLE, value, 1);
}

/* A byte goes to `failure` if exec fails. */
static _Noreturn void be_child(char *const *words, pid_t parent, const signal_state *state,
                               int failure)
{
    /* SIGKILL cannot be passed on. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
    if (leads(parent))
        take_the_lead();
    restore(state);
    const int status = try_exec(words);
    _exit(write(failure, "", 1) == 1 ? status : EXIT_CANNOT_RUN);
}

/* An inherited descriptor is one that exec would keep. Standard streams get a stand-in. */
static void give_up_descriptors(int kept)
{
    const int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    DIR *list = opendir("/proc/self/fd");
    for (const struct dirent *entry; list && (entry = readdir(list));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        if (*entry->d_name == '.' || fd == STDERR_FILENO || fd == kept || fcntl(fd, F_GETFD))
            continue;
        if (fd < STDERR_FILENO)
            dup2(null, fd);
        else
            close(fd);
    }
    if (list)
        closedir(list);
    close(null);
}

/* Lets a signal have its default effect on this process. */
static void suffer(int number)
{
    sigset_t only, before;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

/* A stop signal wipes out a pending SIGCONT, also the witness's. */
static bool is_overtaken(int number)
{
    sigset_t pending;
    return number == SIGCONT && !sigpending(&pending) &&
           (sigismember(&pending, SIGTSTP) || sigismember(&pending, SIGTTIN) ||
            sigismember(&pending, SIGTTOU));
}

static void pass_on(const siginfo_t *info, pid_t program, const cli_witness *witness)
{
    const int number = info->si_signo;
    const bool sent = info->si_code <= 0; /* by a process, and not by the kernel */
    if (sent ? info->si_pid == witness->pid : number == SIGCHLD)
        return;
    const bool to_group = cli_witness_saw(witness, number);
    if ((to_group && getpgid(program) == getpgrp()) || is_overtaken(number))
        return;
    /* A leader that has moved to a group of its own has taken the job along. */
    if (to_group && leads(getpid()) && getpgid(program) == program) {
        kill(-program, number);
        return;
    }
    /* What the program sends to its parent is meant for the command's. */
    const pid_t target = !to_group && sent && info->si_pid == program ? getppid() : program;
    if (target > 0 && info->si_code == SI_QUEUE)
        sigqueue(target, number, info->si_value);
    else if (target > 0)
        kill(target, number);
}

/* Other children are reaped too, as the first process of a container must. A stop is followed only
 * once all signals have been passed on, since one of them may end it. */
static int supervise(pid_t program, char *const *words, const sigset_t *all)
{
    cli_witness witness = cli_witness_start(program, words);
    for (int stopped_by = 0;;) {
        int status;
        siginfo_t info;
        const pid_t changed = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED);
        if (changed > 0 && (WIFSTOPPED(status) || WIFCONTINUED(status))) {
            if (changed == program)
                stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
        } else if (changed == program) {
            cli_witness_end(&witness);
            return status;
        } else if (changed > 0) {
            if (changed == witness.pid)
                witness.pid = -1;
        } else if (sigtimedwait(all, &info, stopped_by ? &(struct timespec){ 0 } : NULL) > 0) {
            pass_on(&info, program, &witness);
        } else if (stopped_by) {
            cli_witness_watch(&witness);
            suffer(stopped_by);
            stopped_by = 0;
        }
    }
}

ferry_status cli_program_run(char *const *words, int kept, cli_ending *ending, ferry_error *error)
{
    int failure[2];
    if (pipe2(failure, O_CLOEXEC | O_NONBLOCK))
        return CLI_FAIL(error, FERRY_E_IO, "cannot start a process: %s", strerror(errno));
    sigset_t all;
    signal_state state;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &state.mask);
    sigaction(SIGCHLD, &(struct sigaction){ .sa_flags = 0 }, &state.on_child);

    const pid_t parent = getpid(), program = fork();
    const int cause = errno;
    if (!program)
        be_child(words, parent, &state, failure[1]);
    close(failure[1]);
    if (program > 0) {
        give_up_descriptors(kept);
        ending->status = supervise(program, words, &all);
        ending->started = read(failure[0], &(char){ 0 }, 1) != 1;
    }
    close(failure[0]);
    /* What is still pending was the program's, and must not cost the summary. */
    while (sigtimedwait(&all, NULL, &(struct timespec){ 0 }) > 0)
        ;
    restore(&state);
    return program > 0 ? FERRY_OK
                       : CLI_FAIL(error, FERRY_E_IO, "cannot start a process: %s", strerror(cause));
}

void cli_program_end_alike(int status)
{
    if (WIFEXITED(status))
        cli_process_exit(WEXITSTATUS(status));
    fflush(stderr);
    prctl(PR_SET_DUMPABLE, 0); /* a core of the command would replace the program's */
    suffer(WTERMSIG(status));
    _exit(128 + WTERMSIG(status)); /* the first process of a container survives its own signals */
}
