/* From what the caller passes to handles. Plain NumPy arrays, PyTorch's tensors and small new
 * arrays are dealt with here, since Python would take longer over them than a small job does. All
 * else goes to _operands.py. */
#include "core.h"

struct core_python core_python;

static PyObject *connect(PyObject *module, PyObject *args)
{
    (void)module;
    static const char *const slots[] = { [CORE_LEASE] = "_lease",
                                         [CORE_OFFSET] = "_offset",
                                         [CORE_LAYOUT] = "_layout",
                                         [CORE_IMAGE] = "_image" };
    struct core_python *p = &core_python;
    if (!PyArg_UnpackTuple(args, "connect", 6, 6, &p->ndarray, &p->empty, &p->dtype, &p->read,
                           &p->output, &p->array))
        return NULL;
    Py_INCREF(args); /* for good */
    for (size_t i = 0; i < CORE_SLOTS; i++)
        if (!(p->slots[i] = PyUnicode_InternFromString(slots[i])))
            return NULL;
    return CORE_NONE;
}

/* Autograd does not hear of a write that a graph capture will refuse. */
static bool note_write(PyObject *tensor, const core_handle *handle)
{
    return (!handle->on_cuda ||
            ferry_device_check_stream(core_info_of(handle->array).device,
                                      (void *)(uintptr_t)handle->stream, NULL) == FERRY_OK) &&
           core_note_write(tensor);
}

/* NULL, with nothing raised, for whatever needs a closer look. */
static PyObject *wrap_plainly(PyObject *data, PyObject *stream, bool written)
{
    if (Py_TYPE(data) == core_handle_type)
        return Py_NewRef(data);
    const bool tensor = core_is_tensor(data);
    if (tensor && (stream != Py_None || !core_torch_is_alone()))
        return NULL;
    core_reader reader = { 0 };
    PyObject *made = core_wrap_common(&reader, data, written);
    const core_handle *handle = (core_handle *)made;
    if (made && (handle->opaque || core_may_be_in_use(handle) ||
                 (tensor && written && !note_write(data, handle)))) {
        PyErr_Clear();
        Py_CLEAR(made);
    }
    return made;
}

PyObject *core_read(PyObject *data, PyObject *stream, bool spool)
{
    PyObject *handle = wrap_plainly(data, stream, false);
    if (!handle)
        handle =
            PyObject_CallFunctionObjArgs(core_python.read, data, stream, CORE_BOOL(spool), NULL);
    ferry_array *array;
    if (handle && !core_as_input(handle, &array))
        Py_CLEAR(handle);
    return handle;
}

typedef struct reading {
    PyObject *inputs, *stream;
    int spool;
} reading;

static PyObject *read_at(const void *address, size_t index)
{
    const reading *r = address;
    return core_read(PyTuple_GetItem(r->inputs, (Py_ssize_t)index), r->stream, r->spool);
}

PyObject *core_read_all(PyObject *inputs, PyObject *stream, bool spool)
{
    return core_tuple((size_t)PyTuple_Size(inputs), read_at, &(reading){ inputs, stream, spool });
}

static PyObject *read_all(PyObject *module, PyObject *args)
{
    (void)module;
    reading r;
    return PyArg_ParseTuple(args, "O!Op", &PyTuple_Type, &r.inputs, &r.stream, &r.spool)
               ? core_read_all(r.inputs, r.stream, r.spool)
               : NULL;
}

ferry_array **core_arrays_of(PyObject *sources)
{
    const Py_ssize_t count = PyTuple_Size(sources);
    if (count < 0)
        return NULL;
    ferry_array **arrays = (ferry_array **)PyMem_Calloc((size_t)count + 1, sizeof(ferry_array *));
    bool read = arrays || PyErr_NoMemory();
    for (Py_ssize_t i = 0; arrays && read && i < count; i++)
        read = core_as_input(PyTuple_GetItem(sources, i), (void *)&arrays[i]);
    if (read)
        return arrays;
    PyMem_Free((void *)arrays);
    return NULL;
}

bool core_on_host(PyObject *handles)
{
    for (Py_ssize_t i = PyTuple_Size(handles); i-- > 0;) {
        PyObject *item = PyTuple_GetItem(handles, i);
        if (Py_TYPE(item) != core_handle_type || !((core_handle *)item)->on_host)
            return false;
    }
    return true;
}

uint64_t core_count(const ferry_layout *layout)
{
    uint64_t count = 1;
    for (size_t axis = 0; axis < layout->rank; axis++)
        if (__builtin_mul_overflow(count, layout->shape[axis], &count))
            return UINT64_MAX;
    return count;
}

bool core_same_shape(const ferry_layout *a, const ferry_layout *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

PyObject *core_numpy_dtype(ferry_dtype dtype)
{
    static PyObject *dtypes[FERRY_FLOAT64 + 1];
    if (!dtypes[dtype])
        dtypes[dtype] = PyObject_CallFunction(core_python.dtype, "s", ferry_dtype_name(dtype));
    return dtypes[dtype];
}

static PyObject *new_ndarray(const ferry_layout *layout)
{
    PyObject *dtype = core_numpy_dtype(layout->dtype);
    PyObject *shape = dtype ? core_indices(layout->shape, layout->rank) : NULL;
    PyObject *array = !shape ? NULL
                      : layout->flags & FERRY_FORTRAN_ORDER
                          ? PyObject_CallFunction(core_python.empty, "OOs", shape, dtype, "F")
                          : PyObject_CallFunctionObjArgs(core_python.empty, shape, dtype, NULL);
    Py_XDECREF(shape);
    return array;
}

static bool ask_python(core_output *output, PyObject *out, const ferry_layout *layout,
                       PyObject *sources, PyObject *stream)
{
    PyObject *pair = PyObject_CallFunction(core_python.output, "ONOO", out, core_layout(layout, 0),
                                           sources, stream);
    PyObject *result, *handle;
    const bool given = pair && PyArg_UnpackTuple(pair, "output", 2, 2, &result, &handle);
    if (given)
        *output = (core_output){ .result = Py_NewRef(result), .handle = Py_NewRef(handle) };
    Py_XDECREF(pair);
    return given;
}

bool core_output_open(core_output *output, PyObject *out, const ferry_layout *layout,
                      PyObject *sources, PyObject *stream)
{
    const bool small = out == Py_None && core_dtype_kind(layout->dtype) &&
                       core_count(layout) <= CORE_TRIVIAL_BYTES && core_on_host(sources);
    PyObject *given = small ? new_ndarray(layout) : Py_NewRef(out);
    core_reader unasked = { 0 }; /* no stream is at work on new memory */
    *output = (core_output){ .handle = !given  ? NULL
                                       : small ? core_wrap_common(&unasked, given, true)
                                               : wrap_plainly(given, stream, true) };
    if (output->handle)
        output->result = Py_NewRef(given);
    const bool open =
        output->handle || (given && ask_python(output, given, layout, sources, stream));
    Py_XDECREF(given);
    return open && core_as_output(output->handle, &output->array);
}

PyObject *core_output_close(core_output *output, bool written, PyObject *options)
{
    if (written)
        core_keep(options, output->handle);
    /* A handle that the caller made is the caller's to publish. */
    if (written && output->result != output->handle && !core_info_of(output->array).device)
        written = core_publish_after(options, output->handle);
    Py_XDECREF(output->handle);
    if (!written)
        Py_CLEAR(output->result);
    return output->result;
}

PyObject *core_outputs_close(core_output *outputs, size_t count, bool written, PyObject *options)
{
    for (size_t i = 0; written && i < count; i++)
        core_keep(options, outputs[i].handle);
    PyObject *results = written ? PyTuple_New((Py_ssize_t)count) : NULL;
    for (size_t i = 0; i < count; i++) {
        PyObject *result = core_output_close(&outputs[i], results != NULL, options);
        if (!result || PyTuple_SetItem(results, (Py_ssize_t)i, result) != 0)
            Py_CLEAR(results);
    }
    return results;
}

PyMethodDef core_operand_functions[] = {
    { "connect", connect, METH_VARARGS, NULL },
    { "read_all", read_all, METH_VARARGS, NULL },
    { 0 },
};
