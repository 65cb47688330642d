/* Copies of whole arrays: many pairs as one job, and the shortest way for one. */
#include "core.h"

/* The library refuses two shapes whose keys agree by chance. */
static bool is_match(const core_handle *to, const core_handle *from, ferry_dtype real)
{
    if (to->dtype && from->dtype)
        return to->dtype == core_converted(from->dtype, real) && to->opaque == from->opaque &&
               to->shape_key == from->shape_key;
    const ferry_layout target = core_layout_of(to->array), source = core_layout_of(from->array);
    return target.dtype == core_converted(source.dtype, real) && to->opaque == from->opaque &&
           core_same_shape(&target, &source);
}

static PyObject *first_mismatch(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *targets, *sources;
    ferry_dtype real;
    if (!PyArg_ParseTuple(args, "O!O!O&", &PyList_Type, &targets, &PyList_Type, &sources,
                          core_as_dtype, &real))
        return NULL;
    for (Py_ssize_t i = 0, count = PyList_Size(targets); i < count; i++) {
        PyObject *to = PyList_GetItem(targets, i), *from = PyList_GetItem(sources, i);
        ferry_array *array;
        if (to == Py_None)
            continue;
        if (!from || !core_as_input(to, &array) || !core_as_input(from, &array))
            return NULL;
        if (!is_match((core_handle *)to, (core_handle *)from, real))
            return PyLong_FromSsize_t(i);
    }
    return CORE_NONE;
}

typedef struct pair_list {
    ferry_context *context;
    PyObject *targets; /* a pair whose target is None is left out */
    ferry_pair *pairs;
    size_t count, refused;
} pair_list;

/* Free `pairs` after a failure too. */
static bool read_pairs(pair_list *list, PyObject *sources)
{
    const Py_ssize_t count = PyList_Size(list->targets);
    list->refused = SIZE_MAX;
    if (!(list->pairs = PyMem_Calloc((size_t)count, sizeof *list->pairs)))
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *to = PyList_GetItem(list->targets, i), *from = PyList_GetItem(sources, i);
        if (to == Py_None)
            continue;
        ferry_pair *pair = &list->pairs[list->count++];
        if (!from || !core_as_output(to, &pair->to) || !core_as_input(from, &pair->from)) {
            core_blame_leaf((size_t)i);
            return false;
        }
    }
    return (list->context = core_context()) != NULL;
}

static PyObject *end_pairs(pair_list *list, bool done)
{
    size_t before = list->refused;
    for (Py_ssize_t i = 0; !done && before < list->count; i++)
        if (PyList_GetItem(list->targets, i) != Py_None && !before--)
            core_blame_leaf((size_t)i);
    PyMem_Free(list->pairs);
    return done ? CORE_NONE : NULL;
}

static ferry_status call_pairs(void *address, const ferry_options *options, ferry_error *error)
{
    pair_list *list = address;
    return ferry_copy_pairs(list->context, list->pairs, list->count, &list->refused, options,
                            error);
}

static bool run_pairs(pair_list *list, PyObject *options)
{
    const bool trivial =
        list->count == 1 && core_is_trivial(list->pairs->from) && core_is_trivial(list->pairs->to);
    return core_job_run(call_pairs, list, options, trivial);
}

static PyObject *copy_pairs(PyObject *module, PyObject *args)
{
    (void)module;
    pair_list list = { 0 };
    PyObject *sources, *options;
    if (!PyArg_ParseTuple(args, "O!O!O!", &PyList_Type, &list.targets, &PyList_Type, &sources,
                          &PyDict_Type, &options))
        return NULL;
    const bool done = read_pairs(&list, sources) && run_pairs(&list, options);
    if (done)
        core_keep(options, args);
    return end_pairs(&list, done);
}

static PyObject *check_pairs(PyObject *module, PyObject *args)
{
    (void)module;
    pair_list list = { 0 };
    PyObject *sources;
    ferry_error error;
    if (!PyArg_ParseTuple(args, "O!O!", &PyList_Type, &list.targets, &PyList_Type, &sources))
        return NULL;
    return end_pairs(&list, read_pairs(&list, sources) &&
                                core_check(ferry_check_pairs(list.context, list.pairs, list.count,
                                                             &list.refused, &error),
                                           &error));
}

/* Whether the bytes of the two correspond, and a CUDA stream could reach both. */
static bool is_queueable(const core_handle *to, const core_handle *from)
{
    const ferry_layout target = core_layout_of(to->array), source = core_layout_of(from->array);
    bool alike = (to->on_cuda ? from->on_cuda || from->pinned : from->on_cuda && to->pinned) &&
                 core_info_of(to->array).handle != core_info_of(from->array).handle &&
                 target.dtype == source.dtype &&
                 !((target.flags ^ source.flags) & FERRY_BYTE_SWAPPED);
    for (size_t axis = 0; alike && axis < target.rank; axis++)
        alike = target.shape[axis] < 2 || to->strides[axis] == from->strides[axis];
    return alike;
}

/* For pairs that have been checked. */
static PyObject *find_queueable(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *targets, *sources;
    if (!PyArg_ParseTuple(args, "O!O!", &PyList_Type, &targets, &PyList_Type, &sources))
        return NULL;
    PyObject *found = PyList_New(0);
    for (Py_ssize_t i = 0; found && i < PyList_Size(targets); i++) {
        PyObject *to = PyList_GetItem(targets, i), *from = PyList_GetItem(sources, i);
        if (to != Py_None && is_queueable((core_handle *)to, (core_handle *)from) &&
            !core_append_index(found, i))
            Py_CLEAR(found);
    }
    return found;
}

/* A call with no stream, between NumPy's arrays and PyTorch's. False leaves it to Python, which
 * also words whatever is wrong with it. */
static PyObject *copy_quickly(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    (void)module;
    if (count != 3 || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "copy_quickly takes two arrays and a dict");
    core_reader reader = { 0 };
    PyObject *from = core_wrap_common(&reader, args[1], false);
    PyObject *to = from ? core_wrap_common(&reader, args[0], true) : NULL;
    const core_handle *target = (core_handle *)to, *source = (core_handle *)from;
    const bool suits = to && is_match(target, source, FERRY_DTYPE_NONE) &&
                       (core_follows_current_stream(&reader) ||
                        !(core_may_be_in_use(target) || core_may_be_in_use(source)));
    ferry_pair pair = { 0 };
    pair_list list = { .context = suits ? core_context() : NULL, .pairs = &pair, .count = 1 };
    const bool fine = !suits || (core_as_output(to, &pair.to) && core_as_input(from, &pair.from) &&
                                 (!core_is_tensor(args[0]) || core_note_write(args[0])) &&
                                 run_pairs(&list, args[2]));
    if (suits && fine) {
        core_keep(args[2], to);
        core_keep(args[2], from);
    }
    Py_XDECREF(to);
    Py_XDECREF(from);
    return fine ? PyBool_FromLong(suits) : NULL;
}

static PyObject *take_rows(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *base, *indices;
    if (!PyArg_ParseTuple(args, "O!O", core_handle_type, &base, &indices))
        return NULL;
    core_handle *made = core_handle_new(base);
    if (!made)
        return NULL;
    const Py_buffer *buffer = &made->buffer;
    if (PyObject_GetBuffer(indices, &made->buffer, PyBUF_SIMPLE) != 0) {
        Py_DECREF(&made->ob_base);
        return NULL;
    }
    made->opaque = ((core_handle *)base)->opaque;
    ferry_error error;
    const ferry_status status =
        ferry_array_take(((core_handle *)base)->array, buffer->buf,
                         (size_t)buffer->len / sizeof(int64_t), &made->array, &error);
    if (status != FERRY_E_RANGE)
        return core_handle_made_packed(made, status, &error);
    Py_DECREF(&made->ob_base);
    return PyErr_Format(PyExc_IndexError, "%s", error.message);
}

PyMethodDef core_pair_functions[] = {
    { "first_mismatch", first_mismatch, METH_VARARGS, NULL },
    { "copy_pairs", copy_pairs, METH_VARARGS, NULL },
    { "check_pairs", check_pairs, METH_VARARGS, NULL },
    { "find_queueable", find_queueable, METH_VARARGS, NULL },
    { "copy_quickly", (PyCFunction)(void (*)(void))copy_quickly, METH_FASTCALL, NULL },
    { "take_rows", take_rows, METH_VARARGS, NULL },
    { 0 },
};
