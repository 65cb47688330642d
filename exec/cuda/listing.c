#include "exec/cuda/listing.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#if __GLIBC_PREREQ(2, 32)
#include <sys/single_threaded.h>
#define HAS_THREADS (!__libc_single_threaded)
#else
#define HAS_THREADS true
#endif

enum {
    NAP_MICROSECONDS = 50,
    MOST_NAPS = 20000,
    MOST_INHERITED = 4096
};

static atomic_uint listers, forks;

/* The objects that a child was born with, until it has shown by loading another that the lock is
 * free. A handle is its object's link_map. */
static const void *inherited[MOST_INHERITED];
static atomic_size_t inherited_count;
static atomic_bool had_threads; /* otherwise, nobody can have had the lock */

/* The wait has a limit, since a lister may need the forking thread. */
static void before_fork(void)
{
    had_threads = HAS_THREADS;
    forks++;
    for (int naps = 0; listers && naps < MOST_NAPS; naps++)
        usleep(NAP_MICROSECONDS);
}

static void in_parent(void)
{
    forks--;
}

static void in_child(void)
{
    size_t count = 0;
    for (const struct link_map *map = _r_debug.r_map; map && count < MOST_INHERITED;
         map = map->l_next)
        inherited[count++] = map;
    inherited_count = had_threads || inherited_count ? count : 0;
    listers = forks = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    (void)pthread_atfork(before_fork, in_parent, in_child);
}

static bool may_be_locked(void *handle)
{
    const size_t count = inherited_count;
    if (!count)
        return false;
    Lmid_t space; /* the list is of the first namespace alone */
    if (handle == RTLD_DEFAULT || dlinfo(handle, RTLD_DI_LMID, &space) || space != LM_ID_BASE)
        return true;
    for (size_t i = 0; i < count; i++)
        if (handle == inherited[i])
            return true;
    inherited_count = 0;
    return false;
}

bool cuda_listing_begin(void *handle)
{
    if (forks || may_be_locked(handle))
        return false;
    listers++;
    if (!forks)
        return true;
    listers--;
    return false;
}

void cuda_listing_end(void)
{
    listers--;
}
