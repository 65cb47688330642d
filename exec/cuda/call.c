/* Deciding who makes a copy, making it, and counting it.
 *
 * A copy that ferry takes follows the work on its stream, and is complete on return. The driver
 * promises no more for any copy of ordinary memory. If ferry fails at any point, the driver makes
 * the whole copy again, and so gives the program its own error. */
#include "exec/cuda/call.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "exec/common/mapped.h"
#include "exec/common/pages.h"
#include "exec/cuda/pointers.h"
#include "exec/cuda/sites.h"
#include "exec/cuda/worth.h"

/* The driver has no room to stage an upload of this size, and so waits for its stream. Release 580
 * does so from 4 MiB. */
#define ALWAYS_BLOCKS ((uint64_t)8 << 20)
/* Long enough for the end of the copy before to arrive. */
#define GRACE_SECONDS 50e-6

/* Adds up `call->bytes` and `call->copies`. True if all of it is ordinary memory that crosses the
 * link. */
static bool survey(cuda_call *call, uint64_t *total)
{
    bool ordinary = true;
    *total = 0;
    for (size_t i = 0; i < call->count; i++) {
        cuda_box *box = &call->boxes[i];
        exec_memory memory;
        const bool crosses = cuda_box_crosses(box, &memory);
        ordinary = ordinary && crosses && memory == EXEC_ORDINARY;
        if (crosses) {
            const exec_direction direction = box->up ? EXEC_UP : EXEC_DOWN;
            call->bytes[direction][memory] += cuda_box_bytes(box);
            call->copies[direction][memory]++;
            *total += cuda_box_bytes(box);
        }
    }
    return ordinary;
}

/* Batches refuse the legacy stream. Asking about that one fails while a stream that it would wait
 * for is capturing. */
static bool has_plain_stream(const cuda_call *call, cu_context *current)
{
    unsigned capturing;
    cu_context owner;
    return !(call->batch && call->stream == CU_LEGACY) && cu.cuCtxGetCurrent(current) == CU_OK &&
           *current && cu.cuStreamIsCapturing(call->stream, &capturing) == CU_OK && !capturing &&
           cu.cuStreamGetCtx(call->stream, &owner) == CU_OK && owner == *current;
}

static bool is_sound(const cuda_call *call)
{
    for (size_t i = 0; i < call->count; i++)
        if (!cuda_box_is_sound(&call->boxes[i]))
            return false;
    return true;
}

/* Whether the driver would have waited for the stream. Where it would not, the stream may itself be
 * waiting for something that the program does only after this call. */
static bool may_wait(const cuda_call *call)
{
    const uint64_t up = call->bytes[EXEC_UP][EXEC_ORDINARY];
    return !call->queued || (!call->batch && (!up || up >= ALWAYS_BLOCKS));
}

static cu_result glance_at(cu_event event)
{
    const double deadline = cuda_now() + GRACE_SECONDS;
    cu_result result;
    while ((result = cu.cuEventQuery(event)) == CU_NOT_READY && cuda_now() < deadline)
        continue;
    return result;
}

/* Whether all that the copy must follow is over. An event takes the place that the copy would have
 * had, so it also follows the streams that this one waits for without being told to. */
static bool reach_turn(const cuda_call *call)
{
    cu_event turn;
    if (cu.cuEventCreate(&turn, CU_EVENT_UNTIMED) != CU_OK)
        return false;
    const bool reached = cu.cuEventRecord(turn, call->stream) == CU_OK &&
                         (may_wait(call) ? cu.cuEventSynchronize(turn) : glance_at(turn)) == CU_OK;
    (void)cu.cuEventDestroy_v2(turn);
    return reached;
}

/* Packing would need a kernel, and device memory. */
static const ferry_options staged = { .struct_size = sizeof staged, .route = FERRY_ROUTE_STAGED };

static ferry_status upload(ferry_array *to, const void *from, size_t bytes)
{
    uint64_t offset;
    const int fd = exec_mapped_open(from, bytes, &offset);
    if (fd < 0)
        return ferry_upload(to, 0, from, bytes, &staged, NULL);
    const ferry_status status = ferry_upload_file(to, 0, fd, offset, bytes, &staged, NULL);
    exec_mapped_close(fd);
    return status;
}

static bool stage(ferry_context *ferry, const cuda_box *box, cu_stream stream)
{
    void *host = (void *)(uintptr_t)cuda_host_end(box)->address;
    ferry_array *array = NULL;
    const bool done =
        !ferry_array_wrap_cuda(ferry, (void *)(uintptr_t)cuda_device_end(box)->address, stream,
                               FERRY_VECTOR(FERRY_UINT8, box->width), &array, NULL) &&
        !(box->up ? upload(array, host, box->width)
                  : ferry_download(host, array, 0, box->width, &staged, NULL));
    ferry_array_free(array);
    return done;
}

static bool copy_box(cuda_site *site, const cuda_box *box, cu_stream stream)
{
    const cuda_end *host = cuda_host_end(box);
    if (!box->up && cuda_box_reach(box, host) == cuda_box_bytes(box))
        exec_prepare_destination((void *)(uintptr_t)host->address, cuda_box_bytes(box));
    const cuda_owner *owner = &box->owner;
    const bool at_home =
        owner->context ? owner->context == site->context : owner->device == site->device;
    return site->primary && at_home && cuda_box_is_flat(box)
               ? stage(site->ferry, box, stream)
               : cuda_slabs_copy(&site->slabs, site->ferry, box, stream);
}

static bool copy_all(const cuda_call *call, cu_context current)
{
    exec_enter();
    cuda_site *site = cuda_site_enter(current);
    bool done = site != NULL;
    for (size_t i = 0; i < call->count && done; i++)
        done = copy_box(site, &call->boxes[i], call->stream);
    if (site)
        cuda_site_leave();
    exec_leave();
    return done;
}

/* Another thread may begin a capture meanwhile, which our waits must not spoil. */
EXEC_ASIDE static bool try_to_take(cuda_call *call, uint64_t bytes, cuda_verdict verdict)
{
    cu_context current;
    if (cuda_stands_aside() || !has_plain_stream(call, &current) || !is_sound(call))
        return false;
    unsigned mode = CU_RELAXED;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    (void)cu.cuThreadExchangeStreamCaptureMode(&mode);
    if (reach_turn(call)) {
        call->timer = exec_timer_start(bytes);
        call->began = cuda_now();
        if (exec_observing())
            call->way = EXEC_OBSERVED;
        else if (verdict == CUDA_TAKE && copy_all(call, current))
            call->way = EXEC_BY_FERRY;
    }
    (void)cu.cuThreadExchangeStreamCaptureMode(&mode);
    pthread_setcancelstate(cancellation, NULL);
    return call->way == EXEC_BY_FERRY;
}

bool cuda_call_take(cuda_call *call)
{
    memset(call->bytes, 0, sizeof call->bytes);
    memset(call->copies, 0, sizeof call->copies);
    call->way = EXEC_BY_DRIVER;
    call->judged = false;
    if (!exec_counting() && !cuda_is_large_enough(call))
        return false;
    uint64_t bytes;
    const bool ordinary = survey(call, &bytes);
    /* To queue pinned memory takes no longer than a tiny copy does, so it is timed as seldom. */
    call->timer =
        bytes ? exec_timer_start(call->queued && !ordinary ? 0 : bytes) : (exec_timer){ 0 };
    if (!ordinary || !cuda_is_large_enough(call))
        return false;
    call->judged = true;
    call->contest = NULL;
    call->began = 0;
    const cuda_verdict verdict = cuda_judge(call, bytes);
    call->tried = verdict != CUDA_LEAVE;
    return call->tried && try_to_take(call, bytes, verdict);
}

/* Once for each device. Finding it in ferry starts no context of the driver's. */
EXEC_ASIDE static void note_link(void)
{
    static _Atomic uint64_t noted;
    int device;
    if (cu.cuCtxGetDevice(&device) != CU_OK)
        return;
    const uint64_t bit = UINT64_C(1) << device % 64;
    if (atomic_fetch_or(&noted, bit) & bit)
        return;
    char name[32];
    ferry_device *found;
    (void)snprintf(name, sizeof name, "cuda:%d", device);
    exec_enter();
    ferry_context *ferry = exec_context_create();
    if (ferry && ferry_device_find(ferry, name, &found, NULL) == FERRY_OK)
        exec_note_link(ferry, found);
    ferry_context_free(ferry);
    exec_leave();
}

/* The time of a batch that has several kinds of copy goes to the first. */
static void count(cuda_call *call)
{
    for (exec_memory memory = 0; memory < EXEC_MEMORIES; memory++) {
        for (exec_direction direction = 0; direction < EXEC_DIRECTIONS; direction++) {
            const uint64_t bytes = call->bytes[direction][memory];
            if (!bytes)
                continue;
            const exec_way way = memory == EXEC_PINNED && call->queued ? EXEC_QUEUED : call->way;
            exec_count_batch(call->timer, EXEC_CUDA, direction, memory, way, bytes,
                             call->copies[direction][memory]);
            call->timer.weight = 0;
            if (bytes >= EXEC_LARGE_FROM && way != EXEC_QUEUED)
                note_link();
        }
    }
}

cu_result cuda_call_end(cuda_call *call, cu_result result)
{
    if (call->way == EXEC_BY_FERRY && call->failed)
        *call->failed = SIZE_MAX;
    if (result == CU_OK && call->judged)
        cuda_learn(call);
    /* A copy that is captured moves nothing yet. */
    if (result == CU_OK && exec_counting() &&
        !(call->queued && cuda_stands_aside() && cuda_is_capturing(call->stream)))
        count(call);
    if (call->boxes != &call->only)
        free(call->boxes);
    return result;
}
