/* What the files of the extension module ferry._core share. _core.pyi describes what it exports.
 *
 * Functions here hold the GIL on entry and on return. One that gives false or NULL has raised. */
#ifndef FERRY_PYTHON_CORE_H
#define FERRY_PYTHON_CORE_H

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ferry/ferry.h>

#define COUNT_OF(list) (sizeof(list) / sizeof *(list))
/* Py_RETURN_NONE from newer headers takes no reference, which Python 3.11 needs. */
#define CORE_NONE Py_NewRef(Py_None)
#define CORE_BOOL(condition) ((condition) ? Py_True : Py_False) /* borrowed */

/* module.c */

/* True for FERRY_OK; otherwise raises what the status stands for. */
bool core_check(ferry_status status, const ferry_error *error);

/* Tells _trees.py where in a tree the exception that is being raised arose: at a leaf, or under a
 * list of keys, innermost first. It takes over `where`. */
void core_blame(PyObject *where);
void core_blame_leaf(size_t index);

/* process.c: the one context, and the end of the process */

ferry_context *core_context(void);

/* Surround every library call that may block. Between them the GIL is not held. */
PyThreadState *core_leave(void);
void core_return(PyThreadState *thread);

#define CORE_WITHOUT_GIL(statement)           \
    do {                                      \
        PyThreadState *thread = core_leave(); \
        statement;                            \
        core_return(thread);                  \
    } while (0)

/* These two need no GIL. Once the interpreter is ending, only the main thread may take it; once it
 * has ended, every job should stop. */
bool core_is_ending(void);
bool core_has_ended(void);

/* values.c. Each core_as_ function is a converter for "O&". */

int core_as_u64(PyObject *object, void *value);
int core_as_u32(PyObject *object, void *value);
int core_as_number(PyObject *object, void *number);
int core_as_device(PyObject *name, void *device);
int core_as_layout(PyObject *object, void *layout); /* (dtype, shape, fortran) */
int core_as_dtype(PyObject *name, void *dtype);     /* FERRY_DTYPE_NONE for None */

/* core_as_layout, also for the opaque types, which become unsigned integers with their code. */
bool core_read_layout(PyObject *object, ferry_layout *layout, uint8_t *opaque);

/* An axis or None, as the library's structs hold it. */
bool core_axis(PyObject *object, int16_t *axis, uint16_t *has_axis);

/* Where `text` stands among `names`; otherwise -1, with an error that lists them. */
int core_choice(const char *what, const char *text, const char *const *names, size_t count);

/* The names in `params` last as long as the dict's keys. */
bool core_params(PyObject *dict, ferry_param params[FERRY_MAX_PARAMS], size_t *count);

PyObject *core_number(const ferry_number *number);
PyObject *core_known(uint64_t value);  /* None for FERRY_UNKNOWN */
PyObject *core_figure(double value);   /* None for NaN */
PyObject *core_text(const char *text); /* None for NULL; survives bytes that are not UTF-8 */
PyObject *core_indices(const uint64_t *values, size_t count); /* None for NULL */
PyObject *core_layout(const ferry_layout *layout, uint8_t opaque);

bool core_append_index(PyObject *list, Py_ssize_t index);

/* The tuple of item(source, 0), item(source, 1) and so on. */
PyObject *core_tuple(size_t count, PyObject *(*item)(const void *source, size_t index),
                     const void *source);

typedef struct core_dataclass {
    PyTypeObject *type;
    PyObject *names; /* of its fields, in order */
} core_dataclass;

int core_as_dataclass(PyObject *type, void *dataclass); /* keeps it alive for good */

/* An instance, without the cost of its __init__. It takes over `values`, one for each
 * field in order; any of them may be NULL after an exception. */
PyObject *core_record(const core_dataclass *dataclass, PyObject *const *values, size_t count);

/* handle.c */

/* A ferry_array, with whatever keeps its memory alive. */
typedef struct core_handle {
    PyObject ob_base;
    ferry_array *array;
    PyObject *owner;
    const void *identity; /* with the layout and strides, it tells the same elements; or NULL */
    PyObject *layout;     /* as Python sees it, once asked for */
    Py_buffer buffer;     /* held if `buffer.obj` is set */
    bool readonly;
    bool on_host;      /* it wraps host memory of someone else's */
    bool pinned;       /* that memory is CUDA's too, so the handle needs a stream */
    bool unvouched;    /* its producer may not know that the memory is read-only */
    uint8_t opaque;    /* DLPack's code for elements that the library takes for unsigned; or 0 */
    bool slow_to_free; /* it is an allocation or a file of its own */
    bool on_cuda;      /* ordered with `stream` */
    int32_t cuda_home; /* the device of an empty CUDA array, which has no pointer; else -1 */
    ferry_dtype dtype; /* with `shape_key`, a summary of the layout; or FERRY_DTYPE_NONE */
    uint64_t shape_key;
    uint64_t stream;
    uint64_t origin; /* from the lowest byte to the first element */
    int64_t strides[];
} core_handle;

extern PyTypeObject *core_handle_type;
extern PyType_Spec core_handle_spec;

/* A handle with no array yet. */
core_handle *core_handle_new(PyObject *owner);
core_handle *core_handle_of_rank(PyObject *owner, size_t rank); /* smaller, for a tree's many */

/* Packed elements within `base`. */
PyObject *core_view(const core_handle *base, PyObject *owner, uint64_t offset,
                    const ferry_layout *layout);

/* Ends the making of a handle: returns it, or on failure drops it and raises. */
PyObject *core_handle_made(core_handle *handle, ferry_status status, const ferry_error *error);

/* The same for an array whose elements are packed in the order of its layout. */
PyObject *core_handle_made_packed(core_handle *handle, ferry_status status,
                                  const ferry_error *error);

/* Spares a tree one pass over its arrays, which do not fit in the cache. */
void core_summarise(core_handle *handle, const ferry_layout *layout);

/* Makes an output file appear. */
bool core_publish(ferry_array *array);

void core_packed_strides(const ferry_layout *layout, int64_t *strides);
ferry_layout core_layout_of(const ferry_array *array);
ferry_array_info core_info_of(const ferry_array *array);

/* Converters that give a ferry_array; the last two also give NULL for None. */
int core_as_input(PyObject *object, void *array);
int core_as_output(PyObject *object, void *array);
int core_as_input_or_none(PyObject *object, void *array);
int core_as_output_or_none(PyObject *object, void *array);

/* dlpack.c: the names of the opaque types, which are copied but never computed on, by their codes.
 * NULL and 0 for anything else. */
#define CORE_COMPLEX64 5
const char *core_opaque_name(unsigned code);
uint8_t core_opaque_code(const char *name);

/* wrap.c */

/* A CUDA allocation, as bytes. */
typedef struct core_allocation {
    uintptr_t start, end;
    uint64_t stream;
    ferry_array *array;
} core_allocation;

#define CORE_ALLOCATIONS 64

/* What one call has learnt from its arrays so far, all of which it keeps alive. Starts as zeros. */
typedef struct core_reader {
    core_allocation *allocations; /* CORE_ALLOCATIONS recent ones, or NULL to remember none */
    bool undisturbed;             /* no Python code will run until the job has ended */
    bool has_stream;
    int32_t device; /* the latest CUDA tensor's, and PyTorch's current stream there */
    uint64_t stream;
} core_reader;

/* Someone else's elements. */
typedef struct core_memory {
    char *first;
    ferry_layout layout;
    bool has_strides;    /* if not, they are packed in C order */
    core_reader *reader; /* if there is one, `pinned` is left for the caller to find out */
} core_memory;

/* Completes `handle`, whose `readonly`, `on_cuda`, `stream` and perhaps `strides` are set. It
 * returns the handle, or drops it. */
PyObject *core_wrap(core_handle *handle, core_memory *memory);

/* Its type, byte order and shape, into a layout that has no type or flags yet. */
bool core_read_buffer(const Py_buffer *buffer, ferry_layout *layout);
PyObject *core_wrap_buffer(PyObject *owner, bool bfloat16, core_reader *reader);

bool core_check_rank(int64_t rank);

/* The type with a kind letter of NumPy's ('b', 'i', 'u' or 'f') and a size, or FERRY_DTYPE_NONE. */
ferry_dtype core_dtype(char kind, size_t bytes);
char core_dtype_kind(ferry_dtype dtype); /* 0 if NumPy has none */

/* What `dtype=real` makes of a type. */
ferry_dtype core_converted(ferry_dtype dtype, ferry_dtype real);

/* tensors.c and leaves.c: the arrays that are read without Python's help */

bool core_is_tensor(PyObject *object);
bool core_is_common_array(PyObject *object); /* NumPy's, PyTorch's or ferry's, and no subclass */

PyObject *core_wrap_tensor(core_reader *reader, PyObject *tensor, bool written);

/* For NumPy's and PyTorch's. NULL, with nothing raised, for whatever needs a closer look. */
PyObject *core_wrap_common(core_reader *reader, PyObject *object, bool written);

/* Whether such a handle wraps pinned memory, on which some stream may be at work. */
bool core_may_be_in_use(const core_handle *handle);

/* PyTorch's current one, which the reader remembers. */
bool core_find_stream(core_reader *reader, int32_t device, uint64_t *stream);

/* `allocated`, unless NULL, gets whether the memory is PyTorch's own, and so can be written. */
PyObject *core_storage_of(PyObject *tensor, bool *allocated);

/* Asks the cache for the tensors a few places after `index`, in a list of `count` leaves. */
void core_look_ahead(PyObject *list, Py_ssize_t index, Py_ssize_t count);

/* For new memory from another allocator. Small pages fault in at a fraction of a download's rate.
 */
void core_prefer_huge_pages(void *memory, uint64_t bytes);

/* Tell autograd of a list of tensors, and of one. */
bool core_note_writes(PyObject *tensors);
bool core_note_write(PyObject *tensor);

/* Whether PyTorch, which has been met, is the only framework that has a current stream. */
bool core_torch_is_alone(void);

/* Whether the tensors so far follow every stream that pinned memory would. */
bool core_follows_current_stream(const core_reader *reader);

/* operands.c. `stream` is the caller's keyword, and `sources` a tuple of the inputs' handles. */

enum {
    CORE_LEASE,
    CORE_OFFSET,
    CORE_LAYOUT,
    CORE_IMAGE,
    CORE_SLOTS
};

extern struct core_python {
    PyObject *ndarray, *empty, *dtype; /* NumPy's */
    PyObject *read, *output, *array;   /* ours */
    PyObject *slots[CORE_SLOTS];       /* the names of an array's */
} core_python;

PyObject *core_numpy_dtype(ferry_dtype dtype); /* borrowed; for a type that NumPy has */
bool core_same_shape(const ferry_layout *a, const ferry_layout *b);

/* The handle of any input, and a tuple of them for a tuple. A handle stands for itself. */
PyObject *core_read(PyObject *data, PyObject *stream, bool spool);
PyObject *core_read_all(PyObject *inputs, PyObject *stream, bool spool);

/* The arrays of a tuple of handles, to be freed with PyMem_Free. */
ferry_array **core_arrays_of(PyObject *sources);

bool core_on_host(PyObject *sources);
uint64_t core_count(const ferry_layout *layout); /* of its elements */

/* Starts as all zeros, and needs closing whether or not it was opened. */
typedef struct core_output {
    PyObject *result, *handle;
    ferry_array *array;
} core_output;

/* `out` is the caller's array or path, or None for a new array. */
bool core_output_open(core_output *output, PyObject *out, const ferry_layout *layout,
                      PyObject *sources, PyObject *stream);

/* If they were `written`, by a job with these options, publishes files and gives what the caller
 * gets: one, or a tuple. */
PyObject *core_output_close(core_output *output, bool written, PyObject *options);
PyObject *core_outputs_close(core_output *outputs, size_t count, bool written, PyObject *options);

/* running.c. A call whose options have "_running" only starts its job. */

typedef struct core_running core_running;

extern PyTypeObject *core_running_type;
extern PyType_Spec core_running_spec;

bool core_in_background(PyObject *options);
bool core_running_start(core_running *running, PyObject *progress, ferry_options *options);

/* Once a job has been started in the background, keeps an object alive until it has ended. */
void core_keep(PyObject *options, PyObject *object);

/* Publishes a file: now, or when the job in the background has succeeded. */
bool core_publish_after(PyObject *options, PyObject *handle);

/* job.c */

#define CORE_TRIVIAL_BYTES (64 << 10) /* a few microseconds of work */

typedef struct core_job {
    ferry_options options;
    ferry_plan_options plan;
    ferry_error error;
    PyObject *progress;    /* the caller's function, or NULL */
    core_running *running; /* NULL unless it is in the background */
    PyThreadState *thread; /* NULL while the GIL is held */
} core_job;

/* What a job raises in place of running, if its options ask only for a plan. */
extern PyObject *core_planned;

/* Reads the dict of options and releases the GIL, unless the job is `trivial` and stays on
 * the CPU. After a success, make one library call with the job's options and error, and end the
 * job. */
bool core_job_begin(core_job *job, PyObject *options, bool trivial);
bool core_job_end(core_job *job, ferry_status status);

/* One library call, with arguments of its own. */
typedef ferry_status core_call(void *arguments, const ferry_options *options, ferry_error *error);

/* A job from its beginning to its end. */
bool core_job_run(core_call *call, void *arguments, PyObject *options, bool trivial);

bool core_tell_progress(PyObject *function, uint64_t done, uint64_t total);
bool core_issue_warnings(const ferry_report *report);

/* Whether a built-in job on the array is over sooner than the GIL could change hands. */
bool core_is_trivial(const ferry_array *array);

/* transfer.c */
extern PyTypeObject *core_event_type;
extern PyType_Spec core_event_spec;

/* Each file's functions. */
extern PyMethodDef core_histogram_functions[];
extern PyMethodDef core_range_functions[];
extern PyMethodDef core_process_functions[], core_array_functions[], core_wrap_functions[],
    core_dlpack_functions[], core_transfer_functions[], core_reduce_functions[],
    core_kernel_functions[], core_compare_functions[], core_machine_functions[],
    core_archive_functions[], core_batch_functions[], core_operand_functions[],
    core_tree_functions[], core_tensor_functions[], core_leaf_functions[], core_result_functions[],
    core_pair_functions[];

#endif
