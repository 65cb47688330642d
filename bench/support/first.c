#include "support/first.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/args.h"
#include "support/fail.h"
#include "support/race.h"
#include "support/table.h"

#define ROUNDS 5

typedef struct samples {
    double up[ROUNDS], both[ROUNDS];
} samples;

static void sample(bench_first_fn *program, bool by_ferry, size_t bytes, double *up, double *both)
{
    int status;
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        program(by_ferry, bytes, up, both);
        *both += *up;
        exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status))
        bench_fail("a process that copies once has failed");
    if (WEXITSTATUS(status))
        exit(WEXITSTATUS(status));
}

void bench_first_copies(bench_first_fn *program, size_t bytes, double target)
{
    samples *all =
        mmap(NULL, 2 * sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED)
        bench_fail("cannot share memory");
    for (size_t round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < 2; i++)
            sample(program, i == 0, bytes, &all[i].up[round], &all[i].both[round]);
    char text[64];
    snprintf(text, sizeof text, "first up %s / driver", bench_size(bytes).text);
    bench_table_row(text, bytes, bench_median(all[0].up, ROUNDS), bench_median(all[1].up, ROUNDS),
                    target);
    snprintf(text, sizeof text, "first both %s / driver", bench_size(bytes).text);
    bench_table_row(text, 2 * bytes, bench_median(all[0].both, ROUNDS),
                    bench_median(all[1].both, ROUNDS), target);
    munmap(all, 2 * sizeof *all);
}
