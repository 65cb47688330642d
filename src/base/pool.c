#include "base/pool.h"

#include <math.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/system.h"

#define MAX_THREADS 1024
/* Long enough to bridge the gap between two calls in a loop; short enough to cost nothing idle. */
#define SPIN_SECONDS 200e-6

typedef struct batch {
    struct batch *next;
    ferry_pool_fn run;
    void *argument;
    unsigned count, taken;
    atomic_uint running; /* calls on workers */
} batch;

typedef struct ferry_crew {
    pthread_mutex_t lock;
    sem_t work;
    pthread_cond_t finished;
    batch *batches;   /* those with calls left to take, oldest first */
    atomic_uint open; /* the number of those calls */
    unsigned awake;   /* idle workers that will look for work without another signal */
    unsigned asleep;
    unsigned threads, limit, generation;
    bool stopping, refused;
    pthread_t thread[MAX_THREADS];
} ferry_crew;

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* It backs off, since each attempt takes the cache line from the holder. Under a hypervisor, to
 * sleep and be woken takes longer than all of them. */
void ferry_lock(pthread_mutex_t *mutex)
{
    for (unsigned attempt = 0; attempt < 48; attempt++) {
        if (pthread_mutex_trylock(mutex) == 0)
            return;
        for (unsigned i = 0; i < (attempt < 4 ? 2U << attempt : 24); i++)
            relax();
    }
    pthread_mutex_lock(mutex);
}

void ferry_pause(double *since)
{
    const double now = ferry_now();
    if (*since == 0)
        *since = now;
    if (now - *since < SPIN_SECONDS)
        sched_yield();
    else
        nanosleep(&(struct timespec){ .tv_nsec = (long)(1e9 * fmin((now - *since) / 8, 1e-3)) },
                  NULL);
}

void ferry_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void ferry_cond_wait_for(pthread_cond_t *cond, pthread_mutex_t *mutex, double seconds)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    const long nanoseconds = until.tv_nsec + (long)(1e9 * seconds);
    until = (struct timespec){ until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000 };
    pthread_cond_timedwait(cond, mutex, &until);
}

bool ferry_thread_start(pthread_t *thread, void *(*main)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(thread, NULL, main, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

/* A thread is often woken on its waker's core, so it keeps offering that back. */
static void spin_until(const atomic_uint *value, bool zero, double deadline)
{
    for (unsigned turn = 1; (atomic_load(value) == 0) != zero && ferry_now() < deadline; turn++) {
        for (unsigned i = 0; i < 4; i++)
            relax();
        if (turn % 16 == 0)
            sched_yield();
    }
}

static void *work(void *argument);

/* Waking a thread costs the waker microseconds, so each wakes a few and those wake the rest. It
 * unlocks the crew first, or they would go straight back to sleep on that. */
static void recruit_and_unlock(ferry_crew *crew)
{
    unsigned sleepers = 0;
    for (unsigned i = 0; i < 3 && crew->open > crew->awake; i++) {
        if (crew->asleep) {
            crew->asleep--;
            sleepers++;
        } else if (crew->threads < crew->limit &&
                   ferry_thread_start(&crew->thread[crew->threads], work, crew)) {
            crew->threads++;
        } else {
            crew->refused = crew->threads < crew->limit;
            break;
        }
        crew->awake++;
    }
    pthread_mutex_unlock(&crew->lock);
    while (sleepers--)
        sem_post(&crew->work);
}

static unsigned take(ferry_crew *crew, batch *from)
{
    const unsigned index = from->taken++;
    crew->open--;
    if (from->taken == from->count) {
        batch **link = &crew->batches;
        while (*link && *link != from)
            link = &(*link)->next;
        *link = from->next;
    }
    return index;
}

static void idle(ferry_crew *crew)
{
    /* Losing the race for one job's calls is no reason to miss the next job's. */
    for (const double deadline = ferry_now() + SPIN_SECONDS;
         !crew->batches && ferry_now() < deadline;) {
        pthread_mutex_unlock(&crew->lock);
        spin_until(&crew->open, false, deadline);
        ferry_lock(&crew->lock);
    }
    if (crew->batches || crew->stopping)
        return;
    crew->awake--;
    crew->asleep++;
    pthread_mutex_unlock(&crew->lock);
    while (sem_wait(&crew->work) != 0)
        continue;
    ferry_lock(&crew->lock);
}

static void *work(void *argument)
{
    ferry_crew *crew = argument;
    pthread_setname_np(pthread_self(), "ferry");
    ferry_lock(&crew->lock);
    while (!crew->stopping) {
        batch *mine = crew->batches;
        if (!mine) {
            idle(crew);
            continue;
        }
        const unsigned index = take(crew, mine);
        mine->running++;
        crew->awake--;
        recruit_and_unlock(crew);
        mine->run(mine->argument, index);
        ferry_lock(&crew->lock);
        crew->awake++;
        if (--mine->running == 0)
            pthread_cond_broadcast(&crew->finished);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

/* A forked child has none of the threads, and their lock may be held: it abandons that crew. */
static ferry_crew *current_crew(ferry_pool *pool)
{
    const unsigned generation = ferry_fork_generation();
    ferry_crew *crew = pool->crew;
    if (crew && crew->generation == generation)
        return crew;
    ferry_crew *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return NULL;
    pthread_mutex_init(&fresh->lock, NULL);
    sem_init(&fresh->work, 0, 0);
    pthread_cond_init(&fresh->finished, NULL);
    fresh->generation = generation;
    if (atomic_compare_exchange_strong(&pool->crew, &crew, fresh))
        return fresh;
    free(fresh);
    return crew;
}

unsigned ferry_pool_run(ferry_pool *pool, unsigned count, ferry_pool_fn run, void *argument)
{
    ferry_crew *crew = count > 1 ? current_crew(pool) : NULL;
    if (!crew) {
        for (unsigned index = 0; index < count; index++)
            run(argument, index);
        return 1;
    }
    batch mine = { .run = run, .argument = argument, .count = count, .taken = 1 };
    ferry_lock(&crew->lock);
    batch **last = &crew->batches;
    while (*last)
        last = &(*last)->next;
    *last = &mine;
    crew->open += count - 1;
    if (crew->limit < count - 1)
        crew->limit = count - 1 < MAX_THREADS ? count - 1 : MAX_THREADS;
    recruit_and_unlock(crew);
    for (unsigned index = 0;;) {
        run(argument, index);
        ferry_lock(&crew->lock);
        if (mine.taken == count)
            break;
        index = take(crew, &mine);
        pthread_mutex_unlock(&crew->lock);
    }
    pthread_mutex_unlock(&crew->lock);
    spin_until(&mine.running, true, ferry_now() + SPIN_SECONDS);
    ferry_lock(&crew->lock);
    while (mine.running)
        pthread_cond_wait(&crew->finished, &crew->lock);
    const unsigned threads = crew->refused && crew->threads < count ? crew->threads + 1 : count;
    pthread_mutex_unlock(&crew->lock);
    return threads;
}

void ferry_pool_fini(ferry_pool *pool)
{
    ferry_crew *crew = pool->crew;
    if (crew && crew->generation == ferry_fork_generation()) {
        pthread_mutex_lock(&crew->lock);
        crew->stopping = true;
        pthread_mutex_unlock(&crew->lock);
        for (unsigned i = 0; i < crew->threads; i++)
            sem_post(&crew->work);
        for (unsigned i = 0; i < crew->threads; i++)
            pthread_join(crew->thread[i], NULL);
        sem_destroy(&crew->work);
        pthread_cond_destroy(&crew->finished);
        pthread_mutex_destroy(&crew->lock);
    }
    free(crew);
    pool->crew = NULL;
}
