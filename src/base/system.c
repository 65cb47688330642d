#include "base/system.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"

double ferry_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool ferry_read_small_file(const char *path, char *text, size_t capacity)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    const ssize_t got = read(fd, text, capacity - 1);
    close(fd);
    text[got > 0 ? got : 0] = '\0';
    return got > 0;
}

/* The file's number, or the ratio of its two, rounded up. "max" and -1 mean no limit. */
static uint64_t read_limit(const char *path)
{
    char text[64], *end;
    if (!ferry_read_small_file(path, text, sizeof text) || text[0] < '0' || text[0] > '9')
        return FERRY_UNKNOWN;
    const uint64_t limit = strtoull(text, &end, 10), period = strtoull(end, NULL, 10);
    return period ? ferry_ceil_div(limit, period) : limit;
}

/* The tightest limit of that name from this process's version 2 cgroup up to the root. */
static uint64_t cgroup_limit(const char *name)
{
    char groups[2048], path[PATH_MAX];
    char *group = NULL;
    if (ferry_read_small_file("/proc/self/cgroup", groups, sizeof groups))
        group = strstr(groups, "0::/");
    if (!group)
        return FERRY_UNKNOWN;
    group += 3;
    group[strcspn(group, "\n")] = '\0';
    uint64_t limit = FERRY_UNKNOWN;
    for (char *cut = group + strlen(group); cut; cut = strrchr(group, '/')) {
        *cut = '\0';
        (void)snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", group, name);
        limit = ferry_min(limit, read_limit(path));
    }
    return limit;
}

unsigned ferry_system_threads(void)
{
    cpu_set_t set;
    uint64_t threads = sched_getaffinity(0, sizeof set, &set) == 0
                           ? (uint64_t)CPU_COUNT(&set)
                           : (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    threads = ferry_min(threads, cgroup_limit("cpu.max"));
    const uint64_t quota = read_limit("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
    if (quota != FERRY_UNKNOWN) {
        const uint64_t period = read_limit("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
        if (period && period != FERRY_UNKNOWN)
            threads = ferry_min(threads, ferry_ceil_div(quota, period));
    }
    return (unsigned)ferry_clamp(threads, 1, 1024);
}

static uint64_t meminfo(const char *key)
{
    char text[512];
    const char *line = NULL;
    if (ferry_read_small_file("/proc/meminfo", text, sizeof text))
        line = strstr(text, key);
    const uint64_t bytes = line ? strtoull(line + strlen(key), NULL, 10) * 1024 : FERRY_UNKNOWN;
    const uint64_t old_style = read_limit("/sys/fs/cgroup/memory/memory.limit_in_bytes");
    return ferry_min(bytes, ferry_min(cgroup_limit("memory.max"), old_style));
}

uint64_t ferry_system_memory_total(void)
{
    return meminfo("MemTotal:");
}

uint64_t ferry_system_memory_free(void)
{
    return meminfo("MemAvailable:");
}

static atomic_uint generation;

static void note_fork(void)
{
    atomic_fetch_add(&generation, 1);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, note_fork);
    atomic_store(&generation, 1);
}

unsigned ferry_fork_generation(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!atomic_load_explicit(&generation, memory_order_relaxed))
        pthread_once(&once, watch_forks);
    return atomic_load_explicit(&generation, memory_order_relaxed);
}

void *ferry_pages_alloc(size_t bytes)
{
    const size_t huge = 2 * FERRY_MIB;
    void *memory = NULL;
    if (posix_memalign(&memory, bytes >= huge ? huge : FERRY_PAGE, bytes ? bytes : 1))
        return NULL;
    if (bytes >= huge)
        (void)madvise(memory, bytes / huge * huge, MADV_HUGEPAGE);
    return memory;
}
