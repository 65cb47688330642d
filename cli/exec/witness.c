#include "witness.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WATCH = 0, /* any other request is a signal's number */
    WATCH_EVERY_MS = 100,
    ASKED_WITHIN_MS = 100,
    ANSWER_WITHIN_MS = 2000
};

/* Whether the letter for its state in /proc is one of `states`. */
static bool is_in_state(pid_t pid, const char *states)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return false;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *name_end = strrchr(text, ')');
    return name_end && name_end[1] && name_end[2] && strchr(states, name_end[2]);
}

static bool is_stopped(pid_t pid)
{
    return is_in_state(pid, "Tt");
}

static bool take_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return sigtimedwait(&set, NULL, &(struct timespec){ 0 }) == number;
}

static bool has_input(int socket, int milliseconds)
{
    return poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, milliseconds) > 0;
}

/* A signal to all that are called ferry must not look like a group's, and `pkill -f` must match the
 * witness when it matches the command by the program's words. So the witness shows those words, but
 * after a name of its own, or it would pass for a second run of the program. */
static void change_name(char *const *words)
{
    prctl(PR_SET_NAME, "signal-witness");
    char *at = program_invocation_name, *end = at;
    snprintf(at, (size_t)(*words - at), "witness");
    at += strlen(at) + 1;
    for (; *words; words++) {
        const size_t bytes = strlen(*words) + 1;
        end = *words + bytes;
        at = (char *)memmove(at, *words, bytes) + bytes;
    }
    memset(at, 0, (size_t)(end - at));
}

/* Meanwhile it forgets any signal that the command did not get, which would otherwise make the
 * command's next one look like a group's. A command that has one runs until it has asked. */
static void await_request(int socket, int signals, pid_t command)
{
    struct pollfd either[] = { { .fd = socket, .events = POLLIN },
                               { .fd = signals, .events = POLLIN } };
    for (sigset_t had; poll(either, 2, -1) > 0 && !sigpending(&had);) {
        if (has_input(socket, ASKED_WITHIN_MS))
            return;
        if (is_in_state(command, "S") && !has_input(socket, 0))
            while (sigtimedwait(&had, NULL, &(struct timespec){ 0 }) > 0)
                ;
    }
}

/* It ends when the command's end of the socket closes. */
static _Noreturn void serve(int socket, pid_t command, pid_t program)
{
    sigset_t all;
    sigfillset(&all);
    const int signals = signalfd(-1, &all, 0);
    for (int request;;) {
        await_request(socket, signals, command);
        if (recv(socket, &request, sizeof request, 0) != sizeof request)
            _exit(0);
        if (request != WATCH) {
            const int answer = take_signal(request) ? request : -request;
            send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
            continue;
        }
        while (!has_input(socket, WATCH_EVERY_MS))
            if (!is_stopped(program) && is_stopped(command))
                kill(command, SIGCONT);
    }
}

cli_witness cli_witness_start(pid_t program, char *const *words)
{
    const pid_t command = getpid();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return (cli_witness){ -1, -1 };
    const pid_t pid = fork();
    close(ends[pid != 0]);
    if (!pid) {
        change_name(words);
        serve(ends[1], command, program);
    }
    return (cli_witness){ pid, ends[0] };
}

static bool ask(const cli_witness *witness, int number)
{
    int answer = 0;
    if (send(witness->socket, &number, sizeof number, MSG_NOSIGNAL) < 0)
        return false;
    while (answer != number && answer != -number)
        if (!has_input(witness->socket, ANSWER_WITHIN_MS) ||
            recv(witness->socket, &answer, sizeof answer, 0) != sizeof answer)
            return false;
    return answer == number;
}

bool cli_witness_saw(const cli_witness *witness, int number)
{
    if (witness->pid < 0)
        return false;
    /* This changes nothing, but it waits until the kernel has signalled all of a group. */
    setpgid(witness->pid, getpgrp());
    /* The group was stopped, and the command alone was continued. */
    if (is_stopped(witness->pid) && !kill(witness->pid, SIGCONT))
        (void)ask(witness, SIGCONT);
    return ask(witness, number);
}

void cli_witness_watch(const cli_witness *witness)
{
    send(witness->socket, &(int){ WATCH }, sizeof(int), MSG_NOSIGNAL);
}

void cli_witness_end(const cli_witness *witness)
{
    if (witness->pid > 0 && !kill(witness->pid, SIGKILL))
        waitpid(witness->pid, NULL, 0);
    close(witness->socket);
}
