/* What the entry points share. */
#ifndef FERRY_API_INTERNAL_H
#define FERRY_API_INTERNAL_H

#include "engine/request.h"
#include "ferry/ferry.h"
#include "io/view.h"

#define FERRY_BACKENDS 3

/* One back end's devices. They do not change once `ready` is set. */
typedef struct ferry_device_list {
    ferry_context *context;
    const ferry_backend *backend;
    atomic_bool ready;
    ferry_device **devices;
    size_t count;
    ferry_error why; /* if there are none */
} ferry_device_list;

struct ferry_context {
    ferry_runtime runtime;
    pthread_mutex_t lock; /* for discovery and `attached` */
    atomic_uint holder;   /* the fork generation that holds the lock, or 0 */
    ferry_device_list lists[FERRY_BACKENDS];
    ferry_device_list attached; /* devices in the caller's own driver contexts */
    struct ferry_memo *memo;
};

struct ferry_array {
    ferry_context *context;
    atomic_uint references;
    ferry_data data;
    ferry_format format;
    ferry_store
        own_store;       /* for the caller's memory, or the part of the host's that a view spans */
    ferry_array *base;   /* a view's memory belongs to this array, which is no view */
    ferry_array *source; /* what its own store reads through, or NULL */
    uint32_t siblings;   /* for a whole member from a ferry_archive, how many that has; else 0 */
    bool aliased;        /* its elements overlap, or those of the view that it was taken from */
    int64_t strides[];   /* of a view */
};

/* backends.c: the one list of back ends */
enum {
    FERRY_BACKEND_CPU,
    FERRY_BACKEND_CUDA,
    FERRY_BACKEND_OPENCL
};
const ferry_backend *ferry_backend_at(size_t index);
/* False if it is plain, without loading a driver, that the back end has no GPU here. */
bool ferry_backend_may_have_gpu(size_t index, const ferry_settings *settings);

/* context.c */
const ferry_device_list *ferry_context_devices(ferry_context *context, size_t backend);
/* The device that the caller's own memory or queue belongs to. */
ferry_status ferry_context_owner(ferry_context *context, size_t backend, ferry_mem mem,
                                 ferry_queue queue, ferry_owner *owner, ferry_device **device,
                                 ferry_error *error);

/* devices.c: fills the request's devices from the option. `home` is where the data is, or NULL. */
ferry_status ferry_choose_devices(ferry_context *context, const char *list, ferry_device *home,
                                  ferry_request *request, ferry_error *error);

/* array.c: takes over `store`, even if it fails. */
ferry_status ferry_array_make(ferry_context *context, ferry_store *store,
                              const ferry_layout *layout, ferry_array **array, ferry_error *error);

/* The array whose memory or file a job reads in reading this one. */
static inline const ferry_array *ferry_array_origin(const ferry_array *array)
{
    while (array->source)
        array = array->source;
    return array;
}

/* Checks an input of a job that needs its shape beforehand, and stored elements. */
ferry_status ferry_array_check_input(const ferry_array *array, ferry_error *error);

/* missing.c: the array with NaN in its missing elements, which is itself if it declares none or
 * they are NaN already. It stays an image with the same peak. Free the result. NULL gives NULL. */
ferry_status ferry_array_as_reals(ferry_array *array, ferry_array **reals, ferry_error *error);

/* kernel.c: the arrays behind an expression */
ferry_array *const *ferry_expression_inputs(const ferry_array *array, size_t *count);

/* arguments.c: structs that start with their size */

/* Copies the caller's struct, or zeros for NULL, into one of this release's size. */
ferry_status ferry_struct_in(void *ours, size_t size, const void *theirs, const char *name,
                             ferry_error *error);
ferry_status ferry_struct_check_out(const void *theirs, const char *name, ferry_error *error);
/* Fills as much of the caller's checked struct as both sides know, and zeros the rest. */
void ferry_struct_out(void *theirs, const void *ours, size_t size);
ferry_status ferry_layout_in(ferry_layout *ours, const ferry_layout *theirs, bool open_ended,
                             ferry_error *error);
/* Negative axes count from the end. */
ferry_status ferry_axis_in(const ferry_layout *layout, int axis, size_t *index, ferry_error *error);
ferry_status ferry_options_in(ferry_options *ours, const ferry_options *theirs, ferry_error *error);

#define FERRY_REQUIRE(condition, error)                                         \
    do {                                                                        \
        if (!(condition))                                                       \
            return ferry_fail(error, FERRY_E_ARGUMENT, "%s needs %s", __func__, \
                              #condition " (no NULL)");                         \
    } while (0)

/* job.c */

#define FERRY_CALL_ARRAYS 20

/* The first member of a checked call. The rest of a call may be copied byte for byte. */
typedef struct ferry_call {
    ferry_status (*run)(struct ferry_call *call, ferry_error *error);
    void (*release)(struct ferry_call *call); /* once, whether or not it ran; may be NULL */
    const char *name;                         /* on the timeline */
    ferry_request request;
    size_t array_count;
    ferry_array **arrays; /* these two point at the next two, unless the call brings longer lists */
    bool *written;
    ferry_array *few_arrays[FERRY_CALL_ARRAYS];
    bool few_written[FERRY_CALL_ARRAYS];
    bool may_be_in_place; /* no output element depends on a later input element */
    bool in_pairs;        /* each output is made of the one array after it */
    bool opens_files;     /* it uses an archive that is not among its arrays */
} ferry_call;

ferry_status ferry_call_init(ferry_call *call, ferry_context *context, const ferry_options *options,
                             ferry_error *error);
ferry_status ferry_call_may_use(const ferry_call *call, const ferry_array *array, bool written,
                                ferry_error *error);
/* Notes that the job reads or writes the array, and checks that it may. */
ferry_status ferry_call_use(ferry_call *call, ferry_array *array, bool written, ferry_error *error);
/* The same for an input that may be an expression. */
ferry_status ferry_call_evaluate(ferry_call *call, ferry_array *array, ferry_error *error);
/* Chooses the processors, once the arrays are known. */
ferry_status ferry_call_place(ferry_call *call, ferry_error *error);
/* Runs the call after its arrays' streams: now, or in the background on a copy of `size` bytes. */
ferry_status ferry_call_submit(ferry_call *call, size_t size, ferry_error *error);

/* meaning.c: tells each image file that the call writes what its samples mean. */
ferry_status ferry_call_pass_meaning(ferry_call *call, ferry_error *error);

/* replace.c: refuses an output that would replace a file of which the call reads only a part, or
 * that is a memory map of a file that it reads. */
ferry_status ferry_call_spare_inputs(const ferry_call *call, ferry_error *error);
/* The first of those, for an archive that is to be called `name`. It may replace one of which all
 * members are read. */
ferry_status ferry_spare_members(ferry_file_id replaced, const char *name,
                                 ferry_array *const *inputs, size_t count, ferry_error *error);

/* overlap.c: where elements interleave too intricately to tell, they are said to overlap */

/* Whether two views share a byte. A slice of a strided view counts as all of it. */
bool ferry_views_overlap(const ferry_view *a, const ferry_view *b);
/* Whether two arrays do, or what they read through. */
bool ferry_arrays_overlap(const ferry_array *a, const ferry_array *b);
/* Whether two elements of one view do. */
bool ferry_view_overlaps_itself(const ferry_view *view);
/* ferry_call_use for an output, which must be clear of the arrays so far. With `in_place` it may be
 * the very elements of an input. */
ferry_status ferry_call_write(ferry_call *call, ferry_array *array, bool in_place,
                              ferry_error *error);

#endif
