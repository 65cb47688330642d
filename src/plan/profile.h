/* The machine profile: recent timings by key, and the devices last seen. It lives in the cache
 * folder, and docs/planner.md gives the format. Nothing here fails a job: what cannot be read is
 * not known, and what cannot be kept is measured again. Callers do the locking. */
#ifndef FERRY_PLAN_PROFILE_H
#define FERRY_PLAN_PROFILE_H

#include "plan/model.h"

#define FERRY_SAMPLES 5
#define FERRY_MOST_TIMINGS 2048
#define FERRY_MOST_BACKENDS 4

/* What only this process knows of a timing. */
enum {
    FERRY_MARK_CHANGED = 1 << 0,
    FERRY_MARK_BUILT = 1 << 1,  /* the kernel that it is about is loaded */
    FERRY_MARK_UNFIT = 1 << 2,  /* or cannot be */
    FERRY_MARK_MISSED = 1 << 3, /* or a job would have been quicker with it */
    FERRY_MARK_RUN = 1 << 4,    /* it is past its first launch, which is slow */
    FERRY_MARK_WOKEN = 1 << 5   /* the team that it is about has had a job that did not count */
};

typedef struct ferry_series {
    uint64_t key;
    float samples[FERRY_SAMPLES]; /* seconds, the newest first */
    uint32_t used;                /* in minutes since 1970 */
    uint16_t count, doubt;
    uint32_t marks;
} ferry_series;

enum {
    FERRY_TRAIT_HOST_CORES = 1 << 0, /* it runs on the CPU's own cores */
    FERRY_TRAIT_SHARED_MEMORY = 1 << 1,
    FERRY_TRAIT_SLOW_CALLS = 1 << 2
};

/* What the planner needs to know of a device without loading its driver. */
typedef struct ferry_listing {
    char id[24];
    uint64_t key;      /* of the device and its driver; all of its timings depend on this */
    uint64_t hardware; /* the same under every driver; 0 if unknown */
    uint64_t memory;
    float link; /* bytes a second that it should carry; 0 if unknown */
    uint32_t backend, units, traits;
} ferry_listing;

typedef struct ferry_inventory {
    uint32_t listed[FERRY_MOST_BACKENDS]; /* when each back end was last asked, in minutes */
    uint64_t count;
    ferry_listing devices[FERRY_MOST_PROCESSORS];
} ferry_inventory;

/* Starts as all zeros. */
typedef struct ferry_profile {
    ferry_series *timings; /* by key */
    size_t count, capacity;
    bool dirty; /* it holds something worth saving */
    ferry_inventory inventory;
} ferry_profile;

uint32_t ferry_minutes_now(void);

/* `machine` names the host's processor, since machines may share a folder. `dir` may be NULL. */
void ferry_profile_load(ferry_profile *profile, const char *dir, const char *machine);

/* Adds what other processes have saved meanwhile, and replaces the file in one step. */
bool ferry_profile_save(ferry_profile *profile, const char *dir, const char *machine);
void ferry_profile_fini(ferry_profile *profile);

/* Pointers to timings last until the next one is made. */
ferry_series *ferry_profile_find(const ferry_profile *profile, uint64_t key);
ferry_series *ferry_profile_make(ferry_profile *profile, uint64_t key); /* NULL without memory */

/* The timing with samples whose key is nearest, within `reach` below and above. */
ferry_series *ferry_profile_near(const ferry_profile *profile, uint64_t key, uint64_t below,
                                 uint64_t above);

void ferry_profile_add(ferry_profile *profile, uint64_t key, double seconds);

/* The median, or the lower of two: timings go wrong by being slow. */
double ferry_series_median(const ferry_series *timing);

/* The key's median, or else `guess`. A lone sample is believed up to a few times the guess. */
ferry_cost ferry_profile_cost(const ferry_profile *profile, uint64_t key, double guess);

#endif
