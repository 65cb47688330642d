/* PyTorch's tensors through DLPack's C exchange interface, which takes a twentieth of the time of
 * the Python protocol. It checks nothing and orders nothing, so that is done here. */
#include "dlpack.h"

#define BEYOND_ANY_OFFSET (UINT64_C(1) << 44)

typedef struct exchange_header {
    uint32_t major, minor;
    const struct exchange_header *older;
} exchange_header;

/* The protocol's table. Its functions give 0, or raise. */
typedef struct exchange {
    exchange_header header;
    void *allocate, *export_owned, *import;
    int (*describe)(void *object, dl_tensor *tensor); /* valid until Python runs; may be NULL */
    int (*current_stream)(int32_t device_type, int32_t device, void **stream);
} exchange;

static struct {
    const exchange *table;
    PyObject *given; /* keeps the rest alive */
    PyObject *tensor, *parameter;
    PyObject *cupy;                                                                /* that name */
    PyObject *is_neg, *offset, *storage, *resizable, *note_write, *current_device; /* functions */
} torch;

static const exchange *table_in(PyObject *capsule)
{
    static const char name[] = "dlpack_exchange_api";
    const exchange_header *header =
        PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    while (header && header->major != 1)
        header = header->older;
    const exchange *table = (const exchange *)header;
    return table && table->describe ? table : NULL;
}

static PyObject *connect_torch(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *capsule;
    if (!PyArg_UnpackTuple(args, "connect_torch", 9, 9, &capsule, &torch.tensor, &torch.parameter,
                           &torch.is_neg, &torch.offset, &torch.storage, &torch.resizable,
                           &torch.note_write, &torch.current_device))
        return NULL;
    if (!torch.cupy && !(torch.cupy = PyUnicode_InternFromString("cupy")))
        return NULL;
    PyObject *before = torch.given;
    torch.given = Py_NewRef(args);
    torch.table = table_in(capsule);
    Py_XDECREF(before);
    return CORE_NONE;
}

/* A subclass may keep its elements anywhere. */
bool core_is_tensor(PyObject *object)
{
    const PyObject *type = (PyObject *)Py_TYPE(object);
    return torch.table && (type == torch.tensor || type == torch.parameter);
}

static bool answers(PyObject *function, PyObject *object, const PyObject *expected)
{
    PyObject *answer = PyObject_CallFunctionObjArgs(function, object, NULL);
    const bool so = answer == expected;
    Py_XDECREF(answer);
    return so;
}

bool core_find_stream(core_reader *reader, int32_t device, uint64_t *stream)
{
    if (!reader->has_stream || reader->device != device) {
        void *current;
        if (torch.table->current_stream(DL_CUDA, device, &current) != 0)
            return false;
        reader->has_stream = true;
        reader->device = device;
        reader->stream = (uintptr_t)current;
    }
    *stream = reader->stream;
    return true;
}

/* A view whose storage has been freed, or never had memory, has its offset for an address. */
bool core_describe_tensor(PyObject *tensor, dl_tensor *t)
{
    if (!answers(torch.is_neg, tensor, Py_False) || torch.table->describe(tensor, t) != 0)
        return false;
    if (!t->data || (uintptr_t)t->data >= BEYOND_ANY_OFFSET)
        return true;
    PyObject *answer = PyObject_CallFunctionObjArgs(torch.offset, tensor, NULL);
    uint64_t offset;
    const bool known = answer && core_as_u64(answer, &offset);
    Py_XDECREF(answer);
    return known && torch.table->describe(tensor, t) == 0 && /* Python may have run */
           (uintptr_t)t->data + t->byte_offset != offset * t->bits / 8;
}

PyObject *core_storage_of(PyObject *tensor, bool *allocated)
{
    PyObject *storage = PyObject_CallFunctionObjArgs(torch.storage, tensor, NULL);
    if (storage && allocated) /* what it can resize is no file's read-only mapping */
        *allocated = answers(torch.resizable, storage, Py_True);
    return storage;
}

/* Makes a new handle's tensor its owner, or the tensor's storage, which stays even if the tensor is
 * given another. */
static bool choose_owner(const core_reader *reader, core_handle *handle, PyObject *tensor,
                         bool written)
{
    const bool doubted = written && handle->unvouched;
    bool allocated = false;
    handle->owner = reader->undisturbed && !doubted
                        ? Py_NewRef(tensor)
                        : core_storage_of(tensor, doubted ? &allocated : NULL);
    handle->unvouched = handle->unvouched && !allocated;
    return !PyErr_Occurred();
}

PyObject *core_wrap_tensor(core_reader *reader, PyObject *tensor, bool written)
{
    dl_tensor t;
    core_handle *handle = core_describe_tensor(tensor, &t) && core_check_rank(t.rank)
                              ? core_handle_of_rank(NULL, (size_t)t.rank)
                              : NULL;
    if (!handle)
        return NULL;
    core_memory memory = { .layout.struct_size = sizeof(ferry_layout), .reader = reader };
    if (!core_read_tensor(&t, handle, &memory) || !choose_owner(reader, handle, tensor, written) ||
        (handle->on_cuda && !core_find_stream(reader, t.device_id, &handle->stream))) {
        Py_DECREF(&handle->ob_base);
        return NULL;
    }
    return core_wrap(handle, &memory);
}

static bool note_all(PyObject *tensors)
{
    PyObject *result = PyObject_CallFunctionObjArgs(torch.note_write, tensors, NULL);
    Py_XDECREF(result);
    return result != NULL;
}

/* A few at a time, so that the next are on their way: a long copy has emptied the caches. */
bool core_note_writes(PyObject *tensors)
{
    const Py_ssize_t count = PyList_Size(tensors), step = 8;
    bool noted = true;
    for (Py_ssize_t first = 0; first < count && noted; first += step) {
        for (Py_ssize_t i = first; i < first + step; i++)
            core_look_ahead(tensors, i, count);
        PyObject *some = PyList_GetSlice(tensors, first, first + step);
        noted = some && note_all(some);
        Py_XDECREF(some);
    }
    return noted;
}

bool core_note_write(PyObject *tensor)
{
    PyObject *tensors = PyTuple_Pack(1, tensor);
    const bool noted = tensors && note_all(tensors);
    Py_XDECREF(tensors);
    return noted;
}

bool core_torch_is_alone(void)
{
    return !PyDict_GetItem(PyImport_GetModuleDict(), torch.cupy);
}

bool core_follows_current_stream(const core_reader *reader)
{
    if (!reader->has_stream || !core_torch_is_alone())
        return false;
    PyObject *device = PyObject_CallNoArgs(torch.current_device);
    const bool same = device && PyLong_AsLong(device) == reader->device;
    Py_XDECREF(device);
    PyErr_Clear();
    return same;
}

PyMethodDef core_tensor_functions[] = {
    { "connect_torch", connect_torch, METH_VARARGS, NULL },
    { 0 },
};
