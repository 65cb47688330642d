/* Which processors there are, and which of them a job may use. */
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/pool.h"
#include "base/system.h"
#include "base/text.h"
#include "device/pci.h"
#include "plan/survey.h"

#define FRESH_MINUTES (24 * 60) /* after this, a list of devices may lack a new one */
#define BENCH_SECONDS 30
#define LEAST_COMPILE 10e-3 /* anything quicker came from a cache */

void ferry_planner_init(ferry_planner *planner, ferry_device *cpu, ferry_isa isa)
{
    planner->cpu = cpu;
    planner->isa = isa;
    planner->generation = ferry_fork_generation();
    pthread_mutex_init(&planner->lock, NULL);
    planner->seats[FERRY_SEAT_CPU] =
        (ferry_seat){ .listing = { .id = "cpu", .traits = FERRY_TRAIT_HOST_CORES }, .device = cpu };
    planner->seats[FERRY_SEAT_SUPPOSED].listing = (ferry_listing){
        .id = "gpu", .key = 1, .memory = 8 * FERRY_GIB, .link = 24e9F, .backend = 1, .units = 80
    };
    planner->seat_count = FERRY_SEAT_SUPPOSED + 1;
}

/* A forked child has no starter. If a lost thread held the lock, the profile may be half changed.
 */
static void survive_fork(ferry_planner *planner)
{
    static atomic_flag reviving = ATOMIC_FLAG_INIT;
    const unsigned generation = ferry_fork_generation();
    if (planner->generation == generation)
        return;
    while (atomic_flag_test_and_set(&reviving))
        continue;
    if (planner->generation != generation) {
        if (pthread_mutex_trylock(&planner->lock) == 0) {
            pthread_mutex_unlock(&planner->lock);
        } else {
            pthread_mutex_init(&planner->lock, NULL);
            planner->profile = (ferry_profile){ 0 };
        }
        planner->starting = planner->joinable = false;
        planner->generation = generation;
    }
    atomic_flag_clear(&reviving);
}

static void load(ferry_planner *planner)
{
    const ferry_facts *facts = &planner->cpu->facts;
    const ferry_inventory *inventory = &planner->profile.inventory;
    planner->loaded = true;
    (void)snprintf(planner->machine, sizeof planner->machine, "%s, %s", facts->name, facts->isa);
    ferry_profile_load(&planner->profile, planner->cpu->settings->cache_dir, planner->machine);
    for (size_t i = 0; i < inventory->count && planner->seat_count < FERRY_NO_SEAT; i++)
        if (inventory->devices[i].backend < planner->backends)
            planner->seats[planner->seat_count++].listing = inventory->devices[i];
}

void ferry_planner_lock(ferry_planner *planner)
{
    survive_fork(planner);
    ferry_lock(&planner->lock);
    if (!planner->loaded)
        load(planner);
}

void ferry_planner_unlock(ferry_planner *planner)
{
    pthread_mutex_unlock(&planner->lock);
}

bool ferry_planner_save(ferry_planner *planner)
{
    survive_fork(planner);
    ferry_lock(&planner->lock);
    const bool saved =
        ferry_profile_save(&planner->profile, planner->cpu->settings->cache_dir, planner->machine);
    ferry_planner_unlock(planner);
    return saved;
}

void ferry_planner_fini(ferry_planner *planner)
{
    if (!planner->cpu)
        return;
    survive_fork(planner);
    ferry_planner_await(planner);
    (void)ferry_planner_save(planner);
    ferry_profile_fini(&planner->profile);
}

static uint64_t hash_text(uint64_t key, const char *text)
{
    return ferry_hash(key, text, strlen(text) + 1);
}

/* Packets take about an eighth of what the lanes carry. An idle card's present speed says little.
 */
static float link_guess(const ferry_facts *facts)
{
    const ferry_pci pci = ferry_pci_query(facts->pci_address);
    return pci.width < 1 ? 0
                         : (float)(0.85e9 * pci.width * ferry_pci_lane_gbps(pci.max_generation));
}

static ferry_listing listing_of(const ferry_device *device, size_t backend)
{
    const ferry_facts *facts = &device->facts;
    const char *place = *facts->uuid ? facts->uuid : facts->pci_address;
    ferry_listing listing = {
        .key = hash_text(hash_text(hash_text(backend, facts->name), facts->driver), place),
        .hardware = *place ? hash_text(0, place) : 0,
        .memory = facts->memory_total,
        .link = link_guess(facts),
        .backend = (uint32_t)backend,
        .units = facts->compute_units > 0 ? (uint32_t)facts->compute_units : 1,
        .traits = (facts->kind == FERRY_KIND_CPU ? FERRY_TRAIT_HOST_CORES : 0U) |
                  (facts->shared_memory ? FERRY_TRAIT_SHARED_MEMORY : 0U) |
                  (facts->slow_calls ? FERRY_TRAIT_SLOW_CALLS : 0U),
    };
    (void)snprintf(listing.id, sizeof listing.id, "%s", facts->id);
    return listing;
}

/* A remembered seat of the same name stays in its place, whatever device now bears the name. */
static void take_seat(ferry_planner *planner, ferry_device *device, const ferry_listing *listing)
{
    unsigned at = FERRY_SEAT_SUPPOSED + 1;
    while (at < planner->seat_count &&
           (planner->seats[at].device || strcmp(planner->seats[at].listing.id, listing->id) != 0))
        at++;
    if (at == FERRY_NO_SEAT)
        return;
    planner->seat_count += at == planner->seat_count;
    planner->seats[at].listing = *listing;
    planner->seats[at].device = device;
    planner->seats[at].gone = false;
}

static void take_inventory(ferry_planner *planner, size_t backend)
{
    ferry_inventory now = { 0 }, *stored = &planner->profile.inventory;
    memcpy(now.listed, stored->listed, sizeof now.listed);
    for (unsigned i = FERRY_SEAT_SUPPOSED + 1; i < planner->seat_count; i++) {
        const ferry_seat *seat = &planner->seats[i];
        if (!seat->gone && !(seat->device && seat->device->twin))
            now.devices[now.count++] = seat->listing;
    }
    now.listed[backend] = ferry_minutes_now();
    *stored = now;
    planner->profile.dirty = true;
}

void ferry_planner_meet(ferry_planner *planner, size_t backend, ferry_device *const *devices,
                        size_t count, double seconds)
{
    ferry_listing listings[FERRY_MOST_PROCESSORS];
    count = ferry_min(count, FERRY_MOST_PROCESSORS);
    for (size_t i = 0; i < count; i++)
        listings[i] = listing_of(devices[i], backend);
    ferry_planner_lock(planner);
    for (unsigned i = FERRY_SEAT_SUPPOSED + 1; i < planner->seat_count; i++)
        if (planner->seats[i].listing.backend == backend)
            planner->seats[i].gone = true;
    for (size_t i = 0; i < count; i++)
        take_seat(planner, devices[i], &listings[i]);
    planner->met[backend] = true;
    planner->has_devices = planner->has_devices || count;
    take_inventory(planner, backend);
    if (count)
        ferry_profile_add(&planner->profile, ferry_topic_key(FERRY_TOPIC_DISCOVER, backend, 0),
                          seconds);
    ferry_planner_unlock(planner);
}

/* A list with no GPU is not trusted at all: its process may merely not have been shown one. */
static bool listed_lately(const ferry_planner *planner, size_t backend)
{
    const ferry_inventory *inventory = &planner->profile.inventory;
    bool some = false;
    for (size_t i = 0; i < inventory->count; i++)
        some = some || !(inventory->devices[i].traits & FERRY_TRAIT_HOST_CORES);
    return planner->met[backend] ||
           (some && inventory->listed[backend] &&
            ferry_minutes_now() - inventory->listed[backend] < FRESH_MINUTES);
}

void ferry_planner_list(ferry_planner *planner, bool afresh)
{
    for (size_t backend = 1; backend < planner->backends; backend++) {
        ferry_planner_lock(planner);
        const bool due = afresh || !listed_lately(planner, backend);
        ferry_planner_unlock(planner);
        if (due)
            planner->discover(planner->cpu->context, backend);
    }
}

/* A device in the caller's own driver context gets a seat like its twin's. */
unsigned ferry_seat_of(ferry_planner *planner, const ferry_device *device)
{
    unsigned twin = FERRY_NO_SEAT;
    for (unsigned i = 0; device && i < planner->seat_count; i++) {
        if (planner->seats[i].device == device)
            return i;
        twin = device->twin && planner->seats[i].device == device->twin ? i : twin;
    }
    if (twin == FERRY_NO_SEAT || planner->seat_count == FERRY_NO_SEAT)
        return FERRY_NO_SEAT;
    planner->seats[planner->seat_count] =
        (ferry_seat){ .listing = planner->seats[twin].listing, .device = (ferry_device *)device };
    return planner->seat_count++;
}

ferry_members ferry_planner_team(ferry_planner *planner, ferry_device *const *devices, size_t count)
{
    ferry_members team = 0;
    bool seated = true;
    ferry_planner_lock(planner);
    for (size_t i = 0; i < count && seated; i++) {
        const unsigned seat = ferry_seat_of(planner, devices[i]);
        seated = seat != FERRY_NO_SEAT;
        team |= seated ? FERRY_TEAM_OF(seat) : 0;
    }
    ferry_planner_unlock(planner);
    return seated ? team : 0;
}

ferry_series *ferry_seat_kernel(ferry_planner *planner, unsigned seat, uint64_t work, bool make)
{
    const ferry_seat *own = &planner->seats[seat];
    const bool attached = own->device && own->device->twin;
    const uint64_t key =
        ferry_topic_key(FERRY_TOPIC_LOAD, own->listing.key + (attached ? seat : 0), work);
    /* Two like devices share their timings, but each loads its own kernels. */
    const uint64_t each = ferry_hash(key, own->listing.id, strlen(own->listing.id));
    return make ? ferry_profile_make(&planner->profile, each)
                : ferry_profile_find(&planner->profile, each);
}

void ferry_seat_examine(ferry_planner *planner, unsigned index)
{
    ferry_seat *seat = &planner->seats[index];
    if (!seat->examined && seat->device->opened && !seat->device->twin)
        ferry_profile_add(&planner->profile,
                          ferry_topic_key(FERRY_TOPIC_OPEN, seat->listing.key, 0),
                          seat->device->open_seconds);
    seat->examined = true;
}

void ferry_planner_built(ferry_planner *planner, unsigned seat, uint64_t work, double seconds)
{
    ferry_planner_lock(planner);
    const ferry_series *before = ferry_seat_kernel(planner, seat, work, false);
    const bool again = before && before->count;
    if (!again && seconds >= LEAST_COMPILE)
        ferry_profile_add(&planner->profile,
                          ferry_topic_key(FERRY_TOPIC_COMPILE, planner->seats[seat].listing.key, 0),
                          seconds);
    ferry_series *kernel = ferry_seat_kernel(planner, seat, work, true);
    if (kernel) {
        kernel->marks = (kernel->marks & FERRY_MARK_CHANGED) | FERRY_MARK_BUILT;
        /* The next process will find it in the cache. */
        ferry_profile_add(&planner->profile, kernel->key,
                          again || seconds < LEAST_COMPILE ? seconds : LEAST_COMPILE / 2);
    }
    ferry_planner_unlock(planner);
}

void ferry_planner_refused(ferry_planner *planner, unsigned seat, uint64_t work,
                           const ferry_error *why)
{
    ferry_planner_lock(planner);
    ferry_seat *own = &planner->seats[seat];
    (void)snprintf(own->trouble, sizeof own->trouble, "%.399s", why->message);
    const bool lasting = why->status == FERRY_E_UNSUPPORTED || why->status == FERRY_E_COMPILE;
    ferry_series *kernel = lasting ? ferry_seat_kernel(planner, seat, work, true) : NULL;
    if (kernel)
        kernel->marks |= FERRY_MARK_UNFIT;
    else
        own->benched_until = ferry_now() + BENCH_SECONDS;
    own->forgone = 0;
    ferry_planner_unlock(planner);
}

void ferry_planner_trouble(ferry_planner *planner, unsigned seat, ferry_error *error)
{
    ferry_planner_lock(planner);
    ferry_error_set(error, FERRY_E_DEVICE, "%s", planner->seats[seat].trouble);
    ferry_planner_unlock(planner);
}

static bool is_open(const ferry_seat *seat)
{
    return seat->device && seat->device->opened;
}

/* As devices are listed; the order of seats depends on what a process met first. */
static bool precedes(const ferry_listing *a, const ferry_listing *b)
{
    return a->backend != b->backend ? a->backend < b->backend : strverscmp(a->id, b->id) < 0;
}

static bool is_gpu(const ferry_seat *seat)
{
    return !seat->gone && !(seat->listing.traits & FERRY_TRAIT_HOST_CORES) &&
           !(seat->device && seat->device->twin);
}

/* A GPU has its turn among those of the first driver that lists it. */
bool ferry_seat_is_taken(const ferry_planner *planner, unsigned index, const ferry_demand *demand)
{
    const ferry_seat *first = &planner->seats[FERRY_SEAT_SUPPOSED + 1];
    const ferry_seat *end = &planner->seats[planner->seat_count], *own = &planner->seats[index];
    if (demand->processes < 2 || own < first || !is_gpu(own))
        return false;
    const ferry_listing *gpu = &own->listing;
    for (const ferry_seat *seat = first; seat < end && gpu->hardware; seat++)
        if (is_gpu(seat) && seat->listing.hardware == gpu->hardware &&
            precedes(&seat->listing, gpu))
            gpu = &seat->listing;
    unsigned before = 0, after = 0;
    for (const ferry_seat *seat = first; seat < end; seat++) {
        if (!is_gpu(seat) || seat->listing.backend != gpu->backend)
            continue;
        before += precedes(&seat->listing, gpu);
        after += precedes(gpu, &seat->listing);
    }
    const uint64_t shares = ferry_min(before + 1 + after, demand->processes);
    return before % shares != demand->process % shares;
}

static bool usable(ferry_planner *planner, unsigned index, const ferry_demand *demand)
{
    ferry_seat *seat = &planner->seats[index];
    const bool home = demand->home && seat->device == demand->home;
    if (seat->gone || seat->copy_only || (seat->device && !ferry_device_alive(seat->device)))
        return false;
    if (index && !home &&
        (seat->listing.traits & FERRY_TRAIT_HOST_CORES || (seat->device && seat->device->twin) ||
         ferry_seat_is_taken(planner, index, demand)))
        return false;
    if (seat->benched_until > 0 && ferry_now() >= seat->benched_until)
        seat->benched_until = 0;
    const ferry_series *kernel = ferry_seat_kernel(planner, index, demand->work, false);
    return (home || seat->benched_until == 0) && !(kernel && kernel->marks & FERRY_MARK_UNFIT);
}

/* Of one GPU's drivers: the one that holds the data, then one that is up, then the first. */
static unsigned rank(const ferry_seat *seat, const ferry_demand *demand)
{
    return (demand->home && seat->device == demand->home ? 2U * FERRY_MOST_BACKENDS : 0U) +
           (is_open(seat) ? FERRY_MOST_BACKENDS : 0U) + FERRY_MOST_BACKENDS - seat->listing.backend;
}

ferry_members ferry_seats_available(ferry_planner *planner, const ferry_demand *demand)
{
    ferry_members team = usable(planner, FERRY_SEAT_CPU, demand) ? FERRY_TEAM_CPU : 0;
    bool certain = false, all_listed = true;
    for (unsigned i = FERRY_SEAT_SUPPOSED + 1; i < planner->seat_count; i++) {
        const ferry_seat *seat = &planner->seats[i];
        bool best = usable(planner, i, demand);
        certain = certain || (best && listed_lately(planner, seat->listing.backend));
        FERRY_EACH_MEMBER (k, best && seat->listing.hardware ? team : 0) {
            if (planner->seats[k].listing.hardware != seat->listing.hardware)
                continue;
            best = rank(seat, demand) > rank(&planner->seats[k], demand);
            team &= best ? ~FERRY_TEAM_OF(k) : team;
        }
        team |= best ? FERRY_TEAM_OF(i) : 0;
    }
    for (size_t backend = 1; backend < planner->backends && !certain; backend++)
        all_listed = all_listed && listed_lately(planner, backend);
    if (!all_listed && planner->seats[FERRY_SEAT_SUPPOSED].benched_until == 0)
        team |= FERRY_TEAM_OF(FERRY_SEAT_SUPPOSED);
    return team;
}
