#include "bindings/python/ext/selection.h"

#include "io/formats/containers.h"
#include "io/formats/fields.h"

#include <stdio.h>
#include <string.h>

const sf_py_fields *sf_py_fields_of(const sf_py_selection *selection,
                                    const sf_unpacked_sample *sample)
{
    return &selection->fields[sf_dataset_of_shard(selection->stream, sample->descriptor.shard)];
}

bool sf_py_is_metadata(const char *alternatives)
{
    static const char *const names[] = {"__id__", "__url__", "__source__", "__epoch__"};
    for (size_t i = 0; alternatives[0] == '_' && i < SF_COUNT(names); i++) {
        if (strcmp(alternatives, names[i]) == 0)
            return true;
    }
    return false;
}

static PyObject *metadata(const sf_py_selection *selection, const sf_descriptor *sample,
                          const char *name, uint64_t epoch)
{
    /* Batches end up in logs, so the URL goes without its password and signature. */
    if (strcmp(name, "__url__") == 0)
        return sf_py_name(sf_shard_label(selection->stream, sample->shard).text);
    if (strcmp(name, "__source__") == 0)
        return PyLong_FromUnsignedLong(sf_dataset_of_shard(selection->stream, sample->shard));
    return PyLong_FromUnsignedLongLong(strcmp(name, "__id__") == 0 ? sample->id : epoch);
}

static PyObject *raise_for_sample(const sf_py_selection *selection, const sf_unpacked *batch,
                                  const sf_unpacked_sample *sample, sf_failure *failure)
{
    sf_failure_prefix(failure, "%s, sample '%.200s'",
                      sf_shard_label(selection->stream, sample->descriptor.shard).text,
                      batch->text + sample->key);
    return sf_py_raise(failure->text);
}

/* Take the current exception's text into a failure, unless the value is not at fault. */
static bool take_exception(const sf_py_field *field, sf_failure *failure)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError))
        return false;
    PyObject *type;
    PyObject *error;
    PyObject *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *text = PyObject_Str(error);
    const char *reason = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    if (reason)
        sf_failure_set(failure, SF_CAUSE_DATA,
                       "the field '%.100s' has no value in Python: %.300s; Dataset(fields=...) "
                       "can leave the field out",
                       field->own_name, reason);
    Py_XDECREF(text);
    Py_XDECREF(traceback);
    Py_XDECREF(error);
    Py_XDECREF(type);
    return reason != NULL;
}

PyObject *sf_py_own_name(const sf_py_field *field)
{
    return PyUnicode_DecodeUTF8(field->own_name, (Py_ssize_t)field->own_name_bytes,
                                "surrogateescape");
}

PyObject *sf_py_field_value(const sf_py_selection *selection, const sf_unpacked *batch,
                            const sf_unpacked_sample *sample, const sf_py_field *field,
                            uint64_t epoch)
{
    const sf_unpacked_field *stored = field->stored;
    if (!stored)
        return metadata(selection, &sample->descriptor, field->own_name, epoch);
    if (!stored->is_typed)
        return PyBytes_FromStringAndSize((const char *)stored->data, (Py_ssize_t)stored->bytes);
    sf_value_view view;
    if (!sf_unpacked_value(stored, &view))
        return sf_py_raise("a row in shared memory is corrupt");
    PyObject *value = sf_py_value(&view, selection->marks);
    sf_failure failure;
    if (!value && take_exception(field, &failure))
        return raise_for_sample(selection, batch, sample, &failure);
    return value;
}

typedef struct {
    char text[300];
    size_t bytes;
} name_list;

static bool list_name(void *owner, const sf_stored_field *field)
{
    name_list *names = owner;
    if (names->bytes < sizeof names->text)
        names->bytes += (size_t)snprintf(
            names->text + names->bytes, sizeof names->text - names->bytes, "%s%.*s",
            names->bytes ? ", " : "", (int)sf_min(field->name_bytes, 100), field->name);
    return true;
}

/* A row has been unpacked with only the selected fields, so this unpacks the sample again. A
 * record holds no others, and the server says which columns its file has. */
static void describe_missing(const sf_unpacked_sample *sample, const char *alternatives,
                             sf_failure *failure)
{
    const sf_descriptor *descriptor = &sample->descriptor;
    const sf_stored_sample stored = {
        .view = {sample->data, descriptor->shard_offset, descriptor->bytes}};
    name_list names = {.bytes = 0};
    if (descriptor->container != SF_CONTAINER_PARQUET)
        sf_format_of(descriptor->container)->unpack(&stored, list_name, &names, failure);
    sf_failure_set(failure, SF_CAUSE_DATA,
                   "has no field '%.100s'%s%s; on_missing_field=\"skip\" leaves such samples out",
                   alternatives, names.bytes ? ", only " : "", names.text);
}

/* Returns the name under which a row's field is given if its own is reserved, or else NULL. */
static const char *alias_of(const sf_py_field *field)
{
    if (field->own_name[0] != '_' || field->own_name_bytes != strlen("__key__"))
        return NULL;
    if (strcmp(field->own_name, "__key__") == 0)
        return "__stored_key__";
    return strcmp(field->own_name, "__pad__") == 0 ? "__stored_pad__" : NULL;
}

bool sf_py_field_at(const sf_py_selection *selection, const sf_py_fields *fields,
                    const sf_unpacked *batch, const sf_unpacked_sample *sample, size_t index,
                    sf_py_field *out)
{
    sf_failure failure;
    const char *wanted = fields->count ? fields->alternatives[index] : NULL;
    PyObject *name = wanted ? PyTuple_GetItem(fields->names, (Py_ssize_t)index) : NULL;
    if (wanted && sf_py_is_metadata(wanted)) {
        *out = (sf_py_field){name, wanted, strlen(wanted), NULL};
        return true;
    }
    const sf_unpacked_field *field = wanted ? sf_unpacked_find(batch, sample, wanted)
                                            : &batch->fields[sample->first_field + index];
    if (wanted && !field) {
        describe_missing(sample, wanted, &failure);
        return raise_for_sample(selection, batch, sample, &failure) != NULL;
    }
    *out = (sf_py_field){name, batch->text + field->name, field->name_bytes, field};
    const char *alias = wanted ? NULL : alias_of(out);
    if (alias && !field->is_typed) {
        sf_failure_set(&failure, SF_CAUSE_DATA, "has a field named %s, which is reserved",
                       out->own_name);
        return raise_for_sample(selection, batch, sample, &failure) != NULL;
    }
    if (alias)
        *out = (sf_py_field){NULL, alias, strlen(alias), field};
    return true;
}

static bool refuse_image_field(const sf_py_fields *fields, PyObject *image_field)
{
    PyObject *field = PyUnicode_DecodeFSDefault(PyBytes_AsString(image_field));
    PyObject *names = field ? PyUnicode_FromFormat("%R", PyTuple_GetItem(fields->names, 0)) : NULL;
    for (Py_ssize_t i = 1; names && i < (Py_ssize_t)fields->count; i++)
        PyUnicode_AppendAndDel(&names,
                               PyUnicode_FromFormat(", %R", PyTuple_GetItem(fields->names, i)));
    if (names)
        PyErr_Format(sf_py_error_type, "the image's field is %R, but fields gives only %U", field,
                     names);
    Py_XDECREF(names);
    Py_XDECREF(field);
    return false;
}

bool sf_py_fields_add_image(sf_py_fields *fields, PyObject *image_field, bool is_of_tars)
{
    const char *wanted = PyBytes_AsString(image_field);
    sf_failure failure;
    struct sf_py_image_field *image = &fields->images[fields->image_count++];
    if (fields->count == 0) {
        image->alternatives = wanted;
        return !is_of_tars || sf_field_check(wanted, &failure) == 0 ||
               sf_py_raise(failure.text) != NULL;
    }
    /* A name that is the whole of `wanted` wins, and then the earliest alternative. */
    int best = INT_MAX;
    for (size_t i = 0; i < fields->count; i++) {
        PyObject *encoded =
            PyUnicode_EncodeFSDefault(PyTuple_GetItem(fields->names, (Py_ssize_t)i));
        if (!encoded)
            return false;
        const char *name = PyBytes_AsString(encoded);
        bool is_whole = strcmp(name, wanted) == 0;
        int choice = is_whole ? -1 : sf_field_choice(wanted, name, strlen(name));
        Py_DECREF(encoded);
        if ((is_whole || choice >= 0) && choice < best) {
            best = choice;
            image->index = i;
            image->alternatives = fields->alternatives[i];
        }
    }
    return image->alternatives || refuse_image_field(fields, image_field);
}

size_t sf_py_image_index(const sf_py_fields *fields, uint32_t nth, const sf_unpacked *batch,
                         const sf_unpacked_sample *sample)
{
    const sf_unpacked_field *field =
        sf_unpacked_find(batch, sample, fields->images[nth].alternatives);
    if (!field)
        return SIZE_MAX;
    return fields->count ? fields->images[nth].index
                         : (size_t)(field - batch->fields) - sample->first_field;
}
