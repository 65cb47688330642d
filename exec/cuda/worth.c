#include "exec/cuda/worth.h"

#include <math.h>
#include <pthread.h>
#include <time.h>

enum {
    LEAST_BYTES = 1 << 20,
    OCTAVES = 3, /* above those, ferry is sure to win */
    TURNS = 3,   /* for each side */
    REST = 32,   /* the copies that are left alone after one found its stream busy */
    FIRST_TERM = 256,
    LONGEST_TERM = 4096
};

/* The start is of threads and pinned slots. */
#define START_PRICE ((uint64_t)64 << 20)
/* How long ferry's threads stay awake. */
#define SOON_SECONDS 200e-6
/* For the checks that come before the clock starts, and for keeping the cores busy. */
#define HANDICAP_SECONDS 25e-6
#define HANDICAP 1.1

/* The driver has its turns. Then ferry has one to wake up, and its own. */
typedef struct cuda_contest {
    unsigned played;
    double driver[TURNS], ferry[1 + TURNS]; /* seconds for a byte */
    bool ferry_won;
    unsigned resting;
    unsigned term, left; /* the copies until the next round */
} cuda_contest;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cuda_contest contests[OCTAVES][EXEC_DIRECTIONS][2 /* flat */][2 /* soon */][2 /* again */];
static cu_pointer last_host[EXEC_DIRECTIONS];
static _Atomic uint64_t seen_bytes;
static double last_end;

double cuda_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

bool cuda_is_large_enough(const cuda_call *call)
{
    if (!call->regular)
        return false;
    uint64_t bytes = 0;
    for (size_t i = 0; i < call->count; i++)
        bytes += cuda_box_bytes(&call->boxes[i]);
    const uint64_t forced = exec_forced_bytes(), least = forced ? forced : LEAST_BYTES;
    return bytes >= least && bytes / call->count >= least;
}

static cuda_verdict next_turn(cuda_contest *contest)
{
    if (contest->resting) {
        contest->resting--;
        return CUDA_LEAVE;
    }
    if (contest->left) {
        contest->left--;
        return contest->ferry_won ? CUDA_TAKE : CUDA_LEAVE;
    }
    return contest->played < TURNS ? CUDA_TIME_DRIVER : CUDA_TAKE;
}

/* An observer can hold no contest, and goes by the upper sizes. */
cuda_verdict cuda_judge(cuda_call *call, uint64_t bytes)
{
    if (exec_forced_bytes())
        return CUDA_TAKE;
    const int octave = 63 - __builtin_clzll(bytes / call->count / LEAST_BYTES);
    const exec_direction direction = call->boxes->up ? EXEC_UP : EXEC_DOWN;
    cuda_verdict verdict = octave < OCTAVES / 2 ? CUDA_LEAVE : CUDA_TAKE;
    pthread_mutex_lock(&lock);
    if (octave < OCTAVES && !exec_observing()) {
        const bool soon = cuda_now() - last_end < SOON_SECONDS;
        const cu_pointer host = cuda_host_end(call->boxes)->address;
        const bool again = host == last_host[direction];
        last_host[direction] = host;
        call->contest = &contests[octave][direction][cuda_box_is_flat(call->boxes)][soon][again];
        verdict = next_turn(call->contest);
    }
    if (!exec_start_pays(&seen_bytes, START_PRICE, direction, bytes) && verdict == CUDA_TAKE)
        verdict = CUDA_LEAVE;
    pthread_mutex_unlock(&lock);
    return verdict;
}

static double median(const double three[TURNS])
{
    return fmax(fmin(three[0], three[1]), fmin(fmax(three[0], three[1]), three[2]));
}

static void play(cuda_contest *contest, bool by_ferry, double seconds, double bytes)
{
    if (contest->left || by_ferry != (contest->played >= TURNS))
        return;
    if (by_ferry)
        contest->ferry[contest->played - TURNS] = (seconds + HANDICAP_SECONDS) * HANDICAP / bytes;
    else
        contest->driver[contest->played] = seconds / bytes;
    if (++contest->played <= 2 * TURNS)
        return;
    const bool ferry_won = median(contest->ferry + 1) < median(contest->driver);
    const unsigned term = contest->term && ferry_won == contest->ferry_won
                              ? contest->term * (contest->term < LONGEST_TERM ? 2 : 1)
                              : FIRST_TERM;
    *contest = (cuda_contest){ .ferry_won = ferry_won, .term = term, .left = term };
}

void cuda_learn(const cuda_call *call)
{
    const uint64_t bytes =
        call->bytes[EXEC_UP][EXEC_ORDINARY] + call->bytes[EXEC_DOWN][EXEC_ORDINARY];
    pthread_mutex_lock(&lock);
    last_end = cuda_now();
    if (call->contest && call->began)
        play(call->contest, call->way == EXEC_BY_FERRY, last_end - call->began, (double)bytes);
    else if (call->contest && call->tried)
        call->contest->resting = REST;
    pthread_mutex_unlock(&lock);
}
