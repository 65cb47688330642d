#include "exec/cuda/pointers.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ORDINARY = 0, /* what the driver has never heard of */
    UNANSWERED = 0xff,
    ANSWERS = 4,
    PAGE = 4096,
    REGION = 2 << 20, /* the driver reserves addresses in multiples of this */
    REGION_FLAGS = 4096
};

static unsigned type_at(cu_pointer address)
{
    unsigned type = ORDINARY;
    return cu.cuPointerGetAttributes(1, &(unsigned){ CU_ASK_TYPE }, &(void *){ &type }, address)
               ? UNANSWERED
               : type;
}

typedef struct answer {
    cu_pointer start;
    size_t bytes;
    unsigned given, type, epoch;
} answer;

static atomic_uint epoch;
static _Thread_local answer answers[ANSWERS];
static _Thread_local unsigned oldest;

void cuda_forget_pointers(void)
{
    epoch++;
}

/* Whether pinned memory may ever have begun or ended in the address's region. */
static atomic_bool *is_mixed(cu_pointer address)
{
    static atomic_bool flags[REGION_FLAGS];
    return &flags[address / REGION % REGION_FLAGS];
}

void cuda_note_pinned(const void *memory, size_t bytes)
{
    *is_mixed((uintptr_t)memory) = true;
    *is_mixed((uintptr_t)memory + bytes - 1) = true;
    cuda_forget_pointers();
}

/* An answer holds for the driver's whole block, or else for the ordinary memory round about. To ask
 * would take a tiny copy a twentieth longer. */
EXEC_ASIDE static unsigned ask_and_keep(cu_pointer address, unsigned given)
{
    answer fresh = { .given = given, .epoch = epoch };
    fresh.bytes = given == CU_HOST && !*is_mixed(address) ? REGION : PAGE;
    fresh.start = address / fresh.bytes * fresh.bytes;
    unsigned names[] = { CU_ASK_START, CU_ASK_SIZE };
    void *values[] = { &fresh.start, &fresh.bytes };
    fresh.type = type_at(address);
    if (fresh.type == UNANSWERED ||
        (fresh.type != ORDINARY && cu.cuPointerGetAttributes(2, names, values, address)))
        return fresh.type;
    answers[oldest++ % ANSWERS] = fresh;
    return fresh.type;
}

static unsigned type_of(const cuda_end *end)
{
    if (end->type != CU_HOST && end->type != CU_UNIFIED)
        return end->type == CU_DEVICE || end->type == CU_ARRAY ? CU_DEVICE : UNANSWERED;
    for (const answer *a = answers; a < answers + ANSWERS; a++)
        if (end->address - a->start < a->bytes && a->given == end->type && a->epoch == epoch)
            return a->type;
    return ask_and_keep(end->address, end->type);
}

bool cuda_box_crosses(cuda_box *box, exec_memory *memory)
{
    const unsigned to = type_of(&box->to), from = type_of(&box->from);
    box->up = to == CU_DEVICE;
    const unsigned host = box->up ? from : to;
    *memory = host == CU_HOST ? EXEC_PINNED : EXEC_ORDINARY;
    return (box->up || from == CU_DEVICE) && (host == ORDINARY || host == CU_HOST);
}

/* The kernel reads the word to compare it, and wakes nobody. So a stale device pointer, or a wild
 * one, is left for the driver to judge. */
static bool is_readable(cu_pointer address)
{
    const uintptr_t word = address / 4 * 4;
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, word, 0) >= 0 ||
           errno != EFAULT;
}

static bool is_ordinary(cu_pointer first, size_t bytes)
{
    const cu_pointer last = first + bytes - 1;
    return last >= first && type_at(first) == ORDINARY && type_at(last) == ORDINARY &&
           is_readable(first) && is_readable(last);
}

/* A mapped range may be pieced together, and the driver may report each piece as a range. */
static bool is_device_memory(cu_pointer first, size_t bytes, cuda_owner *owner)
{
    for (cu_pointer at = first; first + bytes > first;) {
        unsigned type = 0, managed = 0;
        cu_pointer start = 0;
        size_t size = 0;
        cuda_owner here = { 0 };
        unsigned names[] = { CU_ASK_TYPE, CU_ASK_MANAGED, CU_ASK_START,
                             CU_ASK_SIZE, CU_ASK_CONTEXT, CU_ASK_ORDINAL };
        void *values[] = { &type, &managed, &start, &size, (void *)&here.context, &here.device };
        if (cu.cuPointerGetAttributes(sizeof names / sizeof *names, names, values, at) ||
            type != CU_DEVICE || managed || at - start >= size)
            return false;
        if (at == first)
            *owner = here;
        else if (here.context || owner->context || here.device != owner->device)
            return false;
        at = start + size;
        if (at - first >= bytes)
            return here.context || type_at(first + bytes - 1) == CU_DEVICE;
    }
    return false;
}

bool cuda_box_is_sound(cuda_box *box)
{
    const cuda_end *host = cuda_host_end(box), *device = cuda_device_end(box);
    return (device->type == CU_DEVICE || device->type == CU_UNIFIED) &&
           is_device_memory(device->address, cuda_box_reach(box, device), &box->owner) &&
           is_ordinary(host->address, cuda_box_reach(box, host));
}
