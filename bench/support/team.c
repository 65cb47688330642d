#include "support/team.h"

#include "support/fail.h"

#include <pthread.h>
#include <sched.h>

static struct {
    unsigned size;
    _Atomic unsigned seated;
    pthread_t threads[BENCH_TEAM_MAX];
    /* Everyone meets here before and after a task, which also publishes the fields below. */
    pthread_barrier_t gate;
    void (*task)(void *, bench_share); /* NULL: leave */
    void *state;
    size_t count;
} team;

static void do_share(unsigned member)
{
    bench_share share = { .begin = team.count * member / team.size,
                          .end = team.count * (member + 1) / team.size,
                          .member = member };
    team.task(team.state, share);
    pthread_barrier_wait(&team.gate);
}

static void *serve(void *unused)
{
    (void)unused;
    unsigned member = ++team.seated;
    for (;;) {
        pthread_barrier_wait(&team.gate);
        if (!team.task)
            return NULL;
        do_share(member);
    }
}

void bench_team_start(unsigned members)
{
    if (!members) {
        cpu_set_t cpus;
        if (sched_getaffinity(0, sizeof cpus, &cpus))
            bench_fail("cannot read the affinity mask");
        members = (unsigned)CPU_COUNT(&cpus);
    }
    team.size = members < BENCH_TEAM_MAX ? members : BENCH_TEAM_MAX;
    pthread_barrier_init(&team.gate, NULL, team.size);
    team.seated = 0;
    for (unsigned member = 1; member < team.size; member++)
        if (pthread_create(&team.threads[member], NULL, serve, NULL))
            bench_fail("cannot start %u threads", team.size);
}

void bench_team_stop(void)
{
    team.task = NULL;
    pthread_barrier_wait(&team.gate);
    for (unsigned member = 1; member < team.size; member++)
        pthread_join(team.threads[member], NULL);
    pthread_barrier_destroy(&team.gate);
}

unsigned bench_team_size(void)
{
    return team.size;
}

void bench_team_run(size_t count, void (*task)(void *state, bench_share share), void *state)
{
    team.task = task;
    team.state = state;
    team.count = count;
    pthread_barrier_wait(&team.gate);
    do_share(0);
}
