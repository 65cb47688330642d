/* A device, and what is kept warm for it between jobs: memory, queues and programs. */
#ifndef FERRY_DEVICE_DEVICE_H
#define FERRY_DEVICE_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/system.h"
#include "device/backend.h"

typedef enum ferry_block_kind {
    FERRY_BLOCK_HOST, /* pinned for its device; ordinary memory on the CPU */
    FERRY_BLOCK_DEVICE
} ferry_block_kind;

/* A working buffer. */
typedef struct ferry_block {
    struct ferry_block *next;
    ferry_device *device;
    ferry_block_kind kind;
    bool reused;
    bool registered; /* its pages are ferry's own */
    uint64_t bytes;
    char *host;
    ferry_mem mem;       /* for a host block, the back end's handle of the pinning */
    ferry_device *guest; /* another device that has pinned it too */
    void *guest_handle;
} ferry_block;

#define FERRY_CHANNEL_FENCES 6

/* A queue, with fences to mark places in it. One thread at a time uses it. */
typedef struct ferry_channel {
    struct ferry_channel *next;
    bool timed;
    ferry_queue queue;
    ferry_fence fences[FERRY_CHANNEL_FENCES];
} ferry_channel;

/* What is known of a device's kernel for the packed route. */
enum {
    FERRY_WIDENS_UNTRIED,
    FERRY_WIDENS_ORDERED, /* to be built in the background */
    FERRY_WIDENS_WELL,
    FERRY_WIDENS_WRONGLY
};

struct ferry_device {
    ferry_facts facts;
    const ferry_device_ops *ops; /* NULL for the host's own processor */
    void *self;
    const ferry_backend *backend;
    ferry_context *context;
    const ferry_settings *settings;
    void *foreign;            /* the caller's driver context that it works in, if any */
    const ferry_device *twin; /* then, the discovered device that it stands for */

    atomic_uint generation; /* of the process whose locks and driver state these are */
    atomic_bool opened;
    atomic_int widens;
    atomic_uint least_group;      /* of the programs built so far, for sizing what any may need */
    atomic_uint_least64_t copied; /* the bytes of all copies so far */
    double open_seconds;          /* what opening it took */
    pthread_mutex_t slow_lock;    /* held while starting or compiling */
    pthread_mutex_t lock;         /* guards the rest */
    ferry_block *idle, *pinned;
    uint64_t idle_bytes[2];
    ferry_channel *channels;
    struct ferry_built *programs;
    char *copy_only;
    _Atomic(struct ferry_peer *) peers; /* the sources tried so far; see peer.h */
};

ferry_status ferry_device_create(const ferry_facts *facts, const ferry_device_ops *ops, void *self,
                                 ferry_device **device, ferry_error *error);
void ferry_device_destroy(ferry_device *device);

/* False in a child that was forked after the device's driver was loaded. */
bool ferry_device_alive(ferry_device *device);

ferry_status ferry_device_start(ferry_device *device, ferry_error *error);

/* Starts the device if need be. Must succeed before the calls below. */
static inline ferry_status ferry_device_open(ferry_device *device, ferry_error *error)
{
    return device->opened && device->generation == ferry_fork_generation()
               ? FERRY_OK
               : ferry_device_start(device, error);
}

/* Why the device cannot run kernels, or NULL. */
const char *ferry_device_copy_only(ferry_device *device);

/* Whether two devices are the same silicon: one GPU under two drivers, or the CPU under OpenCL. */
bool ferry_device_same(const ferry_device *a, const ferry_device *b);

/* Give a channel back only once its queue is idle. */
ferry_status ferry_channel_take(ferry_device *device, bool timed, ferry_channel **channel,
                                ferry_error *error);
void ferry_channel_give(ferry_device *device, ferry_channel *channel, bool healthy);

/* The program whose source is `parts` joined, built on first use. The list ends with NULL, and its
 * first part alone must tell programs apart. On the CPU it is a ferry_native. */
ferry_status ferry_device_program(ferry_device *device, const char *const *parts, void **program,
                                  ferry_error *error);

/* The same under a key of the caller's, for a source that is dear to put together: look first. */
typedef struct ferry_program_key {
    const char *bytes;
    size_t length;
} ferry_program_key;

bool ferry_device_has_program(ferry_device *device, ferry_program_key key, void **program);
ferry_status ferry_device_program_as(ferry_device *device, ferry_program_key key,
                                     const char *const *parts, void **program, ferry_error *error);

/* The work-items in each group of a device's program, which may be NULL if it is yet to be built.
 */
unsigned ferry_device_group(const ferry_device *device, const void *program);

/* Queues enough groups for `items` work-items. */
ferry_status ferry_device_launch(ferry_device *device, ferry_queue queue, ferry_launch launch,
                                 uint64_t items, ferry_error *error);

void ferry_programs_destroy(ferry_device *device, bool alive);

/* A program that is yet to be built. Release it with free. */
typedef struct ferry_recipe {
    struct ferry_recipe *next;
    ferry_program_key key; /* it follows the source */
    char source[];
} ferry_recipe;

/* Until it is called with NULL, ferry_device_program on this thread builds nothing, and needs no
 * open device. It adds what it lacks to `list`, and gives a NULL program. */
void ferry_recipes_collect(ferry_recipe **list);
ferry_status ferry_recipe_build(ferry_device *device, const ferry_recipe *recipe, void **program,
                                ferry_error *error);
void ferry_recipes_free(ferry_recipe *list);

/* Sizes come in classes, so that blocks can be reused. This is the class that holds `bytes`. */
uint64_t ferry_block_size(uint64_t bytes);

/* A block of that class, or an idle one of up to `tolerated` bytes. */
ferry_status ferry_block_take(ferry_device *device, ferry_block_kind kind, uint64_t bytes,
                              uint64_t tolerated, ferry_block **block, ferry_error *error);
void ferry_block_give(ferry_block *block);

/* Whether any idle block is of that kind. */
bool ferry_blocks_any_idle(ferry_device *device, ferry_block_kind kind);

/* Pins a host block for a second device, which must outlive it. False if its driver cannot. */
bool ferry_block_share(ferry_block *block, ferry_device *guest);
/* Tries that on one of the owner's blocks. */
bool ferry_blocks_can_share(ferry_device *owner, ferry_device *guest, uint64_t bytes);

/* Frees idle blocks of a kind until at most `keep` bytes remain. True if it freed any. */
bool ferry_blocks_trim(ferry_device *device, ferry_block_kind kind, uint64_t keep);

/* The caller's own pinned memory. */
ferry_status ferry_device_pin(ferry_device *device, size_t bytes, void **memory,
                              ferry_error *error);
void ferry_device_unpin(ferry_device *device, const void *memory);
bool ferry_device_is_pinned(ferry_device *device, const void *memory, size_t bytes);

#endif
