#include "exec/cuda/listing.h"

#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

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

/* The wait has a limit, since a lister may need the forking thread. */
static void before_fork(void)
{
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
    inherited_count = count;
    listers = forks = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    (void)pthread_atfork(before_fork, in_parent, in_child);
}

static bool may_be_locked(const void *handle)
{
    const size_t count = inherited_count;
    for (size_t i = 0; i < count; i++)
        if (handle == RTLD_DEFAULT || handle == inherited[i])
            return true;
    if (count)
        inherited_count = 0;
    return false;
}

bool cuda_listing_begin(const void *handle)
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
