/* The state of one running task, shared by the window and the lanes.
 *
 * A task runs as one or more legs, each on one team of processors. A leg ends early when a better
 * team has been found or a device has failed, and the next goes on from there. */
#ifndef FERRY_STREAM_RUN_H
#define FERRY_STREAM_RUN_H

#include "base/system.h"
#include "stream/fit.h"
#include "stream/trace.h"

/* A chunk from its claim to its commit. */
typedef struct ferry_entry {
    ferry_box box, reach; /* as in ferry_chunk */
    uint64_t number;
    bool done;
    bool orphan; /* its leg ended before it did, so it is to be claimed again */
    struct ferry_tally *tally;
    double claimed_at;
    ferry_block *result_block;
    ferry_block *held[FERRY_MAX_OPERANDS]; /* the packed data of operands that are held */
    uint64_t small_result[FERRY_SMALL_RESULT / 8];
} ferry_entry;

/* What one device has done in this leg. */
typedef struct ferry_tally {
    bool started, on_device;
    bool withdrawn; /* some of its lanes have stopped taking chunks */
    atomic_uint routes;
    atomic_bool broken;
    atomic_uint_least64_t bytes, memory; /* claimed, and taken */
    uint64_t finished;                   /* elements */
    double expected;                     /* elements a second, in a team; 0 if nobody knows */
    double started_at;
    double turnaround; /* from a chunk's claim to its end, lately */
    double kernel;     /* seconds for an element, by the device's clock */
} ferry_tally;

/* Both marks hold a batch's number plus one. */
typedef struct ferry_relay_slot {
    _Alignas(64) ferry_block *block;
    atomic_uint_least64_t ready;  /* that batch may use the slot */
    atomic_uint_least64_t fenced; /* it may once the slot's fence has passed; nobody waits yet */
    atomic_uint_least64_t done;   /* bytes of the batch that threads have moved */
    /* In a packed upload: */
    size_t blocks, used; /* what has been handed out, of records and of the room after them */
    ferry_mem to;
    atomic_uint writers; /* threads that are filling it, and one more while it is the open slot */
} ferry_relay_slot;

#define FERRY_EARLY_PARTS 3

typedef struct ferry_relay {
    bool up;
    unsigned slot_count;
    ferry_channel *channel;
    ferry_track *track;
    ferry_block *inbox; /* on the device, if it is a packed upload */
    pthread_mutex_t inbox_lock;
    _Alignas(64) pthread_mutex_t lock; /* guards the handing out of the open batch's room */
    atomic_uint_least64_t open;
    atomic_uint_least64_t early[FERRY_EARLY_PARTS]; /* bytes done of the first batch's parts */
    ferry_relay_slot slots[FERRY_CHANNEL_FENCES];
} ferry_relay;

/* Emptying a slot, filling it, or the one and then the other. */
typedef struct ferry_haul {
    char *slot, *out;
    const char *in;
    size_t out_bytes, in_bytes;
    const ferry_view *view; /* that `out` belongs to, if any */
    struct ferry_haul *next;
    atomic_size_t taken, done;
} ferry_haul;

/* Those with pieces left to take. */
typedef struct ferry_hauls {
    _Alignas(64) pthread_mutex_t lock;
    _Atomic(ferry_haul *) oldest;
    ferry_haul *newest;
    atomic_uint lanes; /* threads that may yet add one */
} ferry_hauls;

#define FERRY_FEWER_THREADS "the job ran with fewer threads"
#define FERRY_SMALLER_RING "the job ran with a smaller staging ring"
#define FERRY_UNPINNED_RING "the job staged through unpinned memory"

/* What the planner learns from: how long the threads spend on each kind of step. */
typedef enum ferry_step_kind {
    FERRY_STEP_COMPUTE,
    FERRY_STEP_COPY,
    FERRY_STEP_FILES,
    FERRY_STEP_SERIAL,
    FERRY_STEP_OTHER,
    FERRY_STEP_KINDS
} ferry_step_kind;

/* Every chunk writes the last two groups of fields, so each group has its own cache lines. */
typedef struct ferry_run {
    const ferry_request *request;
    ferry_task *task;
    const uint64_t *space;
    ferry_trace *trace;
    ferry_block *state;
    ferry_entry *window;
    unsigned window_size;
    unsigned spent; /* the operands that it has claimed, if they are sequential */
    bool resilient; /* a device may fail without failing the job */
    bool timed;
    bool pliant;   /* a chunk may be cut shorter than the rest */
    bool reshaped; /* the chunks have had another shape before */
    bool commits;  /* there is something to do in order */
    atomic_bool failed, exhausted;
    atomic_bool stopping;  /* the leg is to end */
    atomic_bool broken;    /* because a device has failed */
    atomic_bool allocated; /* in this leg, a block was new */
    atomic_uint orphans;
    atomic_uint idlers, idle_epoch; /* the last workers rest until the planner's epoch is another */
    _Atomic float quickest; /* the CPU's least seconds for an element of a chunk; 0 at first */
    atomic_uint_least64_t host_memory;
    /* These belong to the job's own thread. */
    double next_progress;
    struct ferry_steering *steering; /* NULL unless the leg is to be reviewed */

    _Alignas(64) atomic_uint_least64_t nanoseconds[FERRY_STEP_KINDS];
    atomic_uint_least64_t turn;

    _Alignas(64) pthread_mutex_t lock; /* guards what follows, and the report's warnings */
    unsigned waiting, unstarted;
    bool reading, committing;
    uint64_t claimed, committed;
    uint64_t cursor[FERRY_DIMS];
    uint64_t elements;   /* that have been cut */
    uint64_t leg_chunks; /* finished in this leg */
    atomic_uint_least64_t bytes_done;
    uint64_t next_orphan; /* none before it is one */
    pthread_cond_t changed;
    ferry_entry lone_entry; /* so that a job of one chunk runs without the allocator */
    ferry_error *error;     /* the caller's; it gets the first failure */
    ferry_status status;

    /* From here on, each is set up only by a leg that uses it. */
    ferry_fit fit;
    ferry_relay relay;
    ferry_hauls hauls;
    ferry_error breakage; /* of the first device that failed in this leg */
    ferry_tally tally[FERRY_MAX_DEVICES];
} ferry_run;

/* One step in flight on a device lane: what to do once the queue has passed its fence. */
typedef struct ferry_step {
    ferry_block *slot;
    ferry_entry *finishes;  /* the chunk that this step ends, if any */
    char *to;               /* the slot's contents go here, or */
    const ferry_view *view; /* to `piece` of this, or nowhere */
    ferry_box piece;
    size_t bytes;
} ferry_step;

typedef struct ferry_lane {
    ferry_run *run;
    const ferry_share *share;
    ferry_tally *tally;
    struct ferry_lane *sibling; /* another that its thread serves */
    bool open, retired;
    ferry_block *scratch, *buffer[FERRY_MAX_OPERANDS];
    /* Only on a device: */
    ferry_block *inbox, *bounce, *spill; /* for the packed route */
    ferry_channel *channel;
    ferry_track *track;
    ferry_step ring[FERRY_CHANNEL_FENCES];
    unsigned ring_size, oldest, in_flight;
    unsigned to_time; /* launches left of which the latest is kept in `stamps` */
    void *stamps[2];
    uint64_t stamped_elements;
} ferry_lane;

typedef enum ferry_claim {
    FERRY_CLAIMED,
    FERRY_CLAIM_LATER, /* the window is full, or another thread is reading the source */
    FERRY_CLAIM_NEVER
} ferry_claim;

static inline double ferry_run_now(const ferry_run *run)
{
    return run->timed ? ferry_now() : 0;
}

static inline bool ferry_run_over(const ferry_run *run)
{
    return run->failed || run->stopping || (run->exhausted && !run->orphans);
}

/* Of input. */
static inline uint64_t ferry_entry_bytes(const ferry_run *run, const ferry_entry *entry)
{
    return ferry_volume(entry->box.count) * run->fit.input_item;
}

/* run.c */

void ferry_run_fail(ferry_run *run, const ferry_error *error);
void ferry_run_fail_locked(ferry_run *run, const ferry_error *error);
void ferry_run_warn(ferry_run *run, const ferry_error *cause, const char *consequence);
/* Takes a block and counts it towards the job's peak. */
ferry_status ferry_run_take(ferry_run *run, ferry_tally *tally, ferry_device *device,
                            ferry_block_kind kind, uint64_t bytes, ferry_block **block,
                            ferry_error *error);
/* Notes a step that began at ferry_run_now, and returns its seconds. A NULL name keeps it off the
 * timeline. */
double ferry_run_step(ferry_run *run, ferry_step_kind kind, const char *name, double start,
                      uint64_t bytes);
/* The kind of a step that moves an operand's bytes to or from a buffer. */
ferry_step_kind ferry_step_kind_of(const ferry_view *view);

/* leg.c */

/* Adds a device to the next leg, which is empty once `fit.share_count` is 0. */
ferry_status ferry_leg_enlist(ferry_run *run, ferry_device *device, ferry_error *error);
/* A failure leaves the job as it was, and names the share that is to blame, or NULL. Failures
 * once chunks are flowing go to `run`. */
ferry_status ferry_leg_run(ferry_run *run, const ferry_share **culprit, ferry_error *error);
void ferry_leg_stop(ferry_run *run);

/* steer.c */

/* Runs all of the task's legs. */
ferry_status ferry_steer(ferry_run *run, ferry_error *error);

/* review.c: the job's own thread calls this between chunks. */

void ferry_steer_review(ferry_run *run);

/* window.c */

ferry_status ferry_window_open(ferry_run *run, ferry_error *error);
void ferry_window_close(ferry_run *run);
/* The host memory that it holds. */
uint64_t ferry_window_bytes(const ferry_run *run);
/* After a leg: marks the chunks that it left unfinished, and takes them off its tallies. */
void ferry_window_find_orphans(ferry_run *run);

/* The chunk's result and outputs are on the host. */
ferry_status ferry_run_finish(ferry_run *run, ferry_entry *entry, ferry_error *error);
void *ferry_entry_result(ferry_entry *entry);
/* Where `box` lies packed in host memory, or NULL. It is the operand's part of the chunk, or one
 * piece of a reach that wraps. */
char *ferry_entry_data(const ferry_run *run, const ferry_entry *entry, unsigned operand,
                       const ferry_box *box);

/* claim.c */

/* With `wait`, it waits a moment for room. `leader` is true on the job's own thread. */
ferry_claim ferry_run_claim(ferry_run *run, ferry_tally *tally, bool wait, bool leader,
                            ferry_entry **claimed);
/* Checks that sequential inputs end where they should. */
void ferry_run_check_ends(ferry_run *run);

/* lane.c */

ferry_status ferry_lane_open(ferry_lane *lane, ferry_error *error);
/* Waits for whatever is still queued, and gives everything back. */
void ferry_lane_close(ferry_lane *lane);
/* Starts on a chunk. On a device it may still be in flight on return. */
ferry_status ferry_lane_process(ferry_lane *lane, ferry_entry *entry, ferry_error *error);

/* bind.c: making operand `k` addressable by a processor, and bringing outputs home */

ferry_status ferry_bind_host(ferry_lane *lane, const ferry_entry *entry, unsigned k,
                             ferry_port *port, ferry_error *error);
ferry_status ferry_unbind_host(ferry_lane *lane, const ferry_entry *entry, unsigned k,
                               ferry_error *error);
ferry_status ferry_bind_device(ferry_lane *lane, const ferry_entry *entry, unsigned k,
                               ferry_port *port, ferry_error *error);
/* Queues the way home for outputs and the result. `covered`: a ring step follows it all. */
ferry_status ferry_bring_back(ferry_lane *lane, ferry_entry *entry, const ferry_chunk *chunk,
                              bool *covered, ferry_error *error);
/* Lets go of those of the first `bound` operands that are zero-copy, whatever `status` is. */
ferry_status ferry_unwrap(ferry_lane *lane, const ferry_entry *entry, const ferry_chunk *chunk,
                          unsigned bound, ferry_status status, ferry_error *error);

/* ring.c: moving data between the host and a device lane */

/* `data` is the packed `box` in host memory, or NULL to go through the operand's view. */
ferry_status ferry_ring_send(ferry_lane *lane, unsigned operand, const ferry_box *box,
                             const char *data, ferry_span to, ferry_error *error);
ferry_status ferry_ring_receive(ferry_lane *lane, unsigned operand, const ferry_box *box,
                                char *data, ferry_span from, ferry_error *error);
ferry_status ferry_ring_receive_bytes(ferry_lane *lane, void *to, ferry_span from, uint64_t bytes,
                                      ferry_error *error);
/* Ends the chunk after all that is queued. `covered`: the newest step already follows all of it. */
ferry_status ferry_ring_seal(ferry_lane *lane, ferry_entry *entry, bool covered,
                             ferry_error *error);
ferry_status ferry_ring_drain(ferry_lane *lane, ferry_error *error);

/* Queues one transfer, with its mark on the timeline. */
ferry_status ferry_queue_transfer(const ferry_device *device, ferry_queue queue, ferry_track *track,
                                  ferry_span span, char *host, size_t bytes, bool up,
                                  ferry_error *error);

/* porters.c */

/* Copies downloaded bytes to host memory that belongs to `view`, or to no operand for NULL. */
void ferry_run_deliver(const ferry_run *run, const ferry_view *view, char *to, const char *from,
                       size_t bytes);
void ferry_run_stage(const ferry_run *run, char *slot, const char *from, size_t bytes);
/* Done on return. The fields from `next` on must be zero. */
void ferry_run_haul(ferry_run *run, ferry_haul *haul);
/* Works as a porter until `hauls.lanes` is 0. */
void ferry_run_port(ferry_run *run);

/* relay.c: a staged copy. Closing waits for what is queued, and is safe after any failure. */

ferry_status ferry_relay_open(ferry_run *run, ferry_error *error);
ferry_status ferry_relay_process(ferry_lane *lane, ferry_entry *entry, ferry_error *error);
ferry_status ferry_relay_close(ferry_run *run, ferry_error *error);
/* Waits until `batch`, or a later one, may use its slot. */
ferry_status ferry_relay_await(ferry_run *run, uint64_t batch, ferry_error *error);
/* `batch` may use its slot after all that is now queued. */
ferry_status ferry_relay_fence(ferry_run *run, uint64_t batch, ferry_error *error);

/* relay_packed.c: the same for a packed upload */

/* Without the memory for it, the upload is staged plainly. */
ferry_status ferry_relay_pack_open(ferry_run *run, ferry_error *error);
ferry_status ferry_relay_pack(ferry_lane *lane, ferry_entry *entry, ferry_error *error);
/* Queues what is left, unless the job has failed. */
ferry_status ferry_relay_pack_close(ferry_run *run, ferry_error *error);

/* gather.c: between a resident view and a packed buffer on the same device */

ferry_status ferry_gather(ferry_lane *lane, const ferry_view *view, const ferry_box *box,
                          ferry_span packed, bool scatter, ferry_error *error);

#endif
