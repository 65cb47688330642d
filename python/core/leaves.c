/* Handles for a tree's arrays, in a fraction of a microsecond each. That covers NumPy's, PyTorch's
 * and ferry's own. Anything else, and anything that is wrong, is left to _operands.py. */
#include "leaves.h"

#include <sys/mman.h>
#include <unistd.h>

#define HUGE_FROM (UINT64_C(4) << 20) /* which is sure to hold a whole huge page */
#define LOOK_AHEAD 12

bool core_is_common_array(PyObject *object)
{
    const PyObject *type = (PyObject *)Py_TYPE(object);
    return type == core_python.ndarray || type == core_python.array || core_is_tensor(object);
}

PyObject *core_wrap_common(core_reader *reader, PyObject *object, bool written)
{
    PyObject *handle = NULL;
    if (core_is_tensor(object))
        handle = core_wrap_tensor(reader, object, written);
    else if ((PyObject *)Py_TYPE(object) == core_python.ndarray)
        handle = core_wrap_buffer(object, false, reader);
    if (!handle)
        PyErr_Clear();
    return handle;
}

bool core_may_be_in_use(const core_handle *handle)
{
    return handle->on_host && ferry_array_is_pinned(handle->array);
}

core_position core_block_start(core_handle *block)
{
    const ferry_array_info info = core_info_of(block->array);
    const bool on_host = strcmp(ferry_device_id(info.device), "cpu") == 0;
    return (core_position){ .block = block, .host = on_host ? info.handle : NULL };
}

bool core_array_reader_open(core_array_reader *r, PyObject *open_block)
{
    *r = (core_array_reader){ .open_block = open_block, .blocks = PyDict_New() };
    return r->blocks != NULL;
}

void core_array_reader_close(core_array_reader *r)
{
    Py_XDECREF(r->blocks);
    Py_XDECREF(r->described);
}

static bool read_lease(core_array_reader *r, PyObject *lease)
{
    if (lease == r->lease)
        return true;
    PyObject *block = PyDict_GetItem(r->blocks, lease);
    if (!block) {
        block = PyObject_CallFunctionObjArgs(r->open_block, lease, NULL);
        ferry_array *array;
        const bool kept =
            block && core_as_input(block, &array) && PyDict_SetItem(r->blocks, lease, block) == 0;
        Py_XDECREF(block);
        if (!kept)
            return false;
    }
    r->lease = lease;
    r->start = core_block_start((core_handle *)block);
    return true;
}

static bool read_layout(core_array_reader *r, PyObject *described)
{
    if (described == r->described)
        return true;
    Py_CLEAR(r->described);
    if (!core_read_layout(described, &r->layout, &r->opaque))
        return false;
    r->described = Py_NewRef(described);
    return true;
}

bool core_read_array(core_array_reader *r, PyObject *array)
{
    PyObject *slots[CORE_SLOTS] = { 0 };
    bool read = true;
    for (size_t i = 0; i < CORE_SLOTS && read; i++)
        read = (slots[i] = PyObject_GenericGetAttr(array, core_python.slots[i])) != NULL;
    read = read && slots[CORE_IMAGE] == Py_None && core_as_u64(slots[CORE_OFFSET], &r->offset) &&
           read_layout(r, slots[CORE_LAYOUT]) && read_lease(r, slots[CORE_LEASE]);
    for (size_t i = 0; i < CORE_SLOTS; i++)
        Py_XDECREF(slots[i]);
    return read;
}

typedef struct reading {
    core_reader reader;
    core_array_reader arrays;
    int written;
} reading;

/* NULL, with nothing raised, for an image. */
static PyObject *wrap_array(core_array_reader *r, PyObject *array)
{
    PyObject *handle =
        core_read_array(r, array)
            ? core_view(r->start.block, &r->start.block->ob_base, r->offset, &r->layout)
            : NULL;
    if (handle) {
        ((core_handle *)handle)->opaque = r->opaque;
        ((core_handle *)handle)->identity = array;
    }
    return handle;
}

/* PyTorch's record of each tensor lies on a page of its own, between the blocks of elements, and
 * this lets several such misses be under way. A tensor's first field points to that record; if it
 * ever does not, fetching from there does no harm. */
void core_look_ahead(PyObject *list, Py_ssize_t index, Py_ssize_t count)
{
    if (index + 2 * LOOK_AHEAD >= count)
        return;
    __builtin_prefetch(PyList_GetItem(list, index + 2 * LOOK_AHEAD));
    PyObject *nearer = PyList_GetItem(list, index + LOOK_AHEAD);
    const char *record = NULL;
    if (core_is_tensor(nearer))
        memcpy(&record, nearer + 1, sizeof record);
    for (ptrdiff_t line = -2; record && line < 4; line++) /* its storage's is often just before */
        __builtin_prefetch((const char *)((uintptr_t)record + (uintptr_t)(64 * line)));
}

static PyObject *wrap_all(reading *r, PyObject *leaves, PyObject *rest, PyObject *tensors)
{
    const Py_ssize_t count = PyList_Size(leaves);
    PyObject *handles = PyList_New(count);
    for (Py_ssize_t i = 0; handles && i < count; i++) {
        core_look_ahead(leaves, i, count);
        PyObject *leaf = PyList_GetItem(leaves, i);
        PyObject *handle = (PyObject *)Py_TYPE(leaf) == core_python.array
                               ? wrap_array(&r->arrays, leaf)
                               : core_wrap_common(&r->reader, leaf, r->written);
        const bool noted =
            handle ? !r->written || !core_is_tensor(leaf) || PyList_Append(tensors, leaf) == 0
                   : !PyErr_Occurred() && core_append_index(rest, i);
        if (PyList_SetItem(handles, i, handle ? handle : CORE_NONE) != 0 || !noted) {
            core_blame_leaf((size_t)i);
            Py_CLEAR(handles);
        }
    }
    return handles;
}

/* After each call, malloc would give a large tree's descriptions back to the system, and faulting
 * them in again takes longer than all the rest. It keeps twice the largest block that it has seen
 * freed, up to 32 MiB (see M_MMAP_THRESHOLD in mallopt's manual), so it is shown one. */
static void keep_heap_for(size_t leaves)
{
    const size_t bytes = leaves * 2048, most = (size_t)31 << 20;
    void *volatile block = leaves > 64 ? malloc(bytes < most ? bytes : most) : NULL;
    free(block);
}

static PyObject *wrap_leaves(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *leaves, *open_block, *result = NULL;
    core_allocation allocations[CORE_ALLOCATIONS] = { 0 };
    reading r = { 0 };
    int undisturbed;
    if (!PyArg_ParseTuple(args, "O!ppO", &PyList_Type, &leaves, &r.written, &undisturbed,
                          &open_block) ||
        !core_array_reader_open(&r.arrays, open_block))
        return NULL;
    r.reader.undisturbed = undisturbed;
    r.reader.allocations = PyList_Size(leaves) > 1 ? allocations : NULL;
    keep_heap_for((size_t)PyList_Size(leaves));
    PyObject *rest = PyList_New(0), *tensors = PyList_New(0);
    if (rest && tensors)
        result = Py_BuildValue("NOO", wrap_all(&r, leaves, rest, tensors), rest, tensors);
    for (size_t i = 0; i < CORE_ALLOCATIONS; i++)
        ferry_array_free(allocations[i].array);
    core_array_reader_close(&r.arrays);
    Py_XDECREF(rest);
    Py_XDECREF(tensors);
    return result;
}

static core_handle *handle_at(PyObject *handles, Py_ssize_t index)
{
    PyObject *item = PyList_GetItem(handles, index);
    return Py_TYPE(item) == core_handle_type ? (core_handle *)item : NULL;
}

static PyObject *find_pinned(PyObject *module, PyObject *handles)
{
    (void)module;
    const Py_ssize_t count = PyList_Size(handles);
    PyObject *found = count < 0 ? NULL : PyList_New(0);
    for (Py_ssize_t i = 0; found && i < count; i++) {
        core_handle *handle = handle_at(handles, i);
        if (!handle || !handle->on_host || handle->pinned)
            continue;
        handle->pinned = ferry_array_is_pinned(handle->array);
        if (handle->pinned && !core_append_index(found, i))
            Py_CLEAR(found);
    }
    return found;
}

static PyObject *first_on_cuda(PyObject *module, PyObject *handles)
{
    (void)module;
    const Py_ssize_t count = PyList_Size(handles);
    for (Py_ssize_t i = 0; i < count; i++) {
        core_handle *handle = handle_at(handles, i);
        if (handle && handle->on_cuda && ferry_array_has_stream(handle->array))
            return Py_NewRef(&handle->ob_base);
    }
    return count < 0 ? NULL : CORE_NONE;
}

void core_prefer_huge_pages(void *memory, uint64_t bytes)
{
    if (bytes < HUGE_FROM)
        return;
    const uintptr_t into = (uintptr_t)memory % (uintptr_t)sysconf(_SC_PAGESIZE);
    (void)madvise((char *)memory - into, into + bytes, MADV_HUGEPAGE);
}

static PyObject *prefer_huge_pages(PyObject *module, PyObject *handles)
{
    (void)module;
    const Py_ssize_t count = PyList_Size(handles);
    for (Py_ssize_t i = 0; i < count; i++) {
        const core_handle *handle = handle_at(handles, i);
        if (handle && handle->on_host) {
            const ferry_array_info info = core_info_of(handle->array);
            core_prefer_huge_pages(info.handle, info.bytes);
        }
    }
    return count < 0 ? NULL : CORE_NONE;
}

PyMethodDef core_leaf_functions[] = {
    { "wrap_leaves", wrap_leaves, METH_VARARGS, NULL },
    { "find_pinned", find_pinned, METH_O, NULL },
    { "first_on_cuda", first_on_cuda, METH_O, NULL },
    { "prefer_huge_pages", prefer_huge_pages, METH_O, NULL },
    { 0 },
};
