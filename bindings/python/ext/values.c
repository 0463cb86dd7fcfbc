#include "bindings/python/ext/values.h"

typedef struct {
    sf_py_marks marks;
    size_t media_count; /* so far */
    int depth;
} conversion;

static PyObject *convert(conversion *state, const sf_value_view *value);

static PyObject *fail_corrupt(void)
{
    PyErr_SetString(PyExc_ValueError, "it is corrupt in shared memory");
    return NULL;
}

/* Steals the reference to `value`, which may be NULL. */
static PyObject *mark(PyObject *type, PyObject *value)
{
    if (!type || !value)
        return value;
    PyObject *marked = PyObject_CallFunctionObjArgs(type, value, NULL);
    Py_DECREF(value);
    return marked;
}

static PyObject *convert_next(conversion *state, sf_items *items)
{
    sf_value_view item;
    return sf_items_read(items, &item) ? convert(state, &item) : fail_corrupt();
}

static PyObject *to_list(conversion *state, sf_items items)
{
    PyObject *list = PyList_New(0);
    while (list && sf_items_remain(&items)) {
        PyObject *item = convert_next(state, &items);
        if (!item || PyList_Append(list, item) < 0)
            Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list;
}

static PyObject *to_dict(conversion *state, sf_items items)
{
    PyObject *dict = PyDict_New();
    while (dict && sf_items_remain(&items)) {
        PyObject *name = convert_next(state, &items);
        PyObject *member = name ? convert_next(state, &items) : NULL;
        if (!member || PyDict_SetItem(dict, name, member) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(member);
        Py_XDECREF(name);
    }
    return dict;
}

/* Collation never looks into a map, so the lists within it need no mark. */
static PyObject *to_pairs(conversion *state, sf_items items)
{
    PyObject *list_type = state->marks.list_type;
    state->marks.list_type = NULL;
    PyObject *list = PyList_New(0);
    while (list && sf_items_remain(&items)) {
        PyObject *key = convert_next(state, &items);
        PyObject *item = key ? convert_next(state, &items) : NULL;
        PyObject *pair = item ? PyTuple_Pack(2, key, item) : NULL;
        if (!pair || PyList_Append(list, pair) < 0)
            Py_CLEAR(list);
        Py_XDECREF(pair);
        Py_XDECREF(item);
        Py_XDECREF(key);
    }
    state->marks.list_type = list_type;
    return list;
}

static PyObject *to_container(conversion *state, const sf_value_view *value)
{
    if (state->depth > SF_MAX_VALUE_DEPTH)
        return fail_corrupt();
    size_t media_before = state->media_count;
    sf_items items = sf_items_in(value);
    state->depth++;
    PyObject *container = value->head.kind == SF_VALUE_STRUCT
                              ? to_dict(state, items)
                              : mark(state->marks.list_type, value->head.kind == SF_VALUE_MAP
                                                                 ? to_pairs(state, items)
                                                                 : to_list(state, items));
    state->depth--;
    sf_value_view path;
    state->media_count += state->marks.media_type && sf_value_is_media_path(value, &path);
    return state->media_count > media_before ? mark(state->marks.media_type, container) : container;
}

/* Arrays, dates and the like are made by functions in Python, which take a bytearray of the
 * payload, the detail and the scale. An array keeps that bytearray as its memory. */
static PyObject *to_library_type(const sf_value_view *value, const char *function)
{
    static PyObject *module;
    if (!module && !(module = PyImport_ImportModule("shardfeed._codecs.values")))
        return NULL;
    PyObject *payload =
        PyByteArray_FromStringAndSize((const char *)value->payload, value->head.bytes);
    return payload ? PyObject_CallMethod(module, function, "Nii", payload, value->head.detail,
                                         value->head.scale)
                   : NULL;
}

static PyObject *to_number(const sf_value_view *value)
{
    union {
        int64_t integer;
        uint64_t natural;
        double real;
    } number;
    memcpy(&number, value->payload, sizeof number);
    if (value->head.kind == SF_VALUE_FLOAT)
        return PyFloat_FromDouble(number.real);
    return value->head.kind == SF_VALUE_INT ? PyLong_FromLongLong(number.integer)
                                            : PyLong_FromUnsignedLongLong(number.natural);
}

static PyObject *convert(conversion *state, const sf_value_view *value)
{
    const char *payload = (const char *)value->payload;
    switch ((sf_value_kind)value->head.kind) {
    case SF_VALUE_NULL:
        Py_RETURN_NONE;
    case SF_VALUE_BOOL:
        return PyBool_FromLong(value->head.detail);
    case SF_VALUE_INT:
    case SF_VALUE_UINT:
    case SF_VALUE_FLOAT:
        return to_number(value);
    case SF_VALUE_TEXT:
        return PyUnicode_DecodeUTF8(payload, value->head.bytes, NULL);
    case SF_VALUE_BYTES:
        return PyBytes_FromStringAndSize(payload, value->head.bytes);
    case SF_VALUE_MEDIA:
        state->media_count++;
        return mark(state->marks.media_type, PyBytes_FromStringAndSize(payload, value->head.bytes));
    case SF_VALUE_LIST:
    case SF_VALUE_STRUCT:
    case SF_VALUE_MAP:
        return to_container(state, value);
    case SF_VALUE_ARRAY: {
        PyObject *array = to_library_type(value, "to_array"); /* or a list, without NumPy */
        return array && PyList_Check(array) ? mark(state->marks.list_type, array) : array;
    }
    case SF_VALUE_DATE:
        return to_library_type(value, "to_date");
    case SF_VALUE_TIME:
        return to_library_type(value, "to_time");
    case SF_VALUE_DURATION:
        return to_library_type(value, "to_duration");
    case SF_VALUE_TIMESTAMP:
        return to_library_type(value, "to_timestamp");
    case SF_VALUE_DECIMAL:
        return to_library_type(value, "to_decimal");
    case SF_VALUE_UUID:
        return to_library_type(value, "to_uuid");
    case SF_VALUE_BIG_INT:
        return to_library_type(value, "to_big_int");
    }
    return fail_corrupt();
}

PyObject *sf_py_value(const sf_value_view *value, sf_py_marks marks)
{
    return convert(&(conversion){.marks = marks}, value);
}
