#include "bindings/python/ext/selection.h"

#include "io/formats/fields.h"

#include <stdio.h>
#include <string.h>

static uint32_t dataset_of(const sf_py_selection *selection, const sf_unpacked_sample *sample)
{
    uint32_t dataset = selection->stream->dataset_count - 1;
    while (selection->stream->datasets[dataset].first_shard > sample->descriptor.shard)
        dataset--;
    return dataset;
}

const sf_py_fields *sf_py_fields_of(const sf_py_selection *selection,
                                    const sf_unpacked_sample *sample)
{
    return &selection->fields[dataset_of(selection, sample)];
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

PyObject *sf_py_metadata(const sf_py_selection *selection, const sf_unpacked_sample *sample,
                         const sf_py_field *field, uint64_t epoch)
{
    /* Batches end up in logs, so the URL goes without its password and signature. */
    if (strcmp(field->extension, "__url__") == 0)
        return sf_py_name(sf_shard_label(selection->stream, sample->descriptor.shard).text);
    if (strcmp(field->extension, "__source__") == 0)
        return PyLong_FromUnsignedLong(dataset_of(selection, sample));
    return PyLong_FromUnsignedLongLong(
        strcmp(field->extension, "__id__") == 0 ? sample->descriptor.id : epoch);
}

static void describe_missing(const sf_unpacked *batch, const sf_unpacked_sample *sample,
                             const char *alternatives, sf_failure *failure)
{
    char present[200] = "";
    for (size_t i = 0, used = 0; i < sample->field_count && used < sizeof present; i++)
        used += (size_t)snprintf(present + used, sizeof present - used, "%s%s", i ? ", " : "",
                                 batch->text + batch->fields[sample->first_field + i].name);
    sf_failure_set(failure, SF_CAUSE_DATA,
                   "has no field '%.100s', only %s; on_missing_field=\"skip\" leaves such samples "
                   "out",
                   alternatives, present);
}

static bool is_reserved(const char *name)
{
    return name[0] == '_' && (strcmp(name, "__key__") == 0 || strcmp(name, "__pad__") == 0);
}

bool sf_py_field_at(const sf_py_selection *selection, const sf_py_fields *fields,
                    const sf_unpacked *batch, const sf_unpacked_sample *sample, size_t index,
                    sf_py_field *out)
{
    const sf_unpacked_field *field;
    PyObject *name = NULL;
    sf_failure failure;
    if (fields->count > 0) {
        const char *alternatives = fields->alternatives[index];
        name = PyTuple_GetItem(fields->names, (Py_ssize_t)index);
        if (sf_py_is_metadata(alternatives)) {
            *out = (sf_py_field){.name = name, .extension = alternatives};
            return true;
        }
        field = sf_unpacked_find(batch, sample, alternatives);
        if (!field)
            describe_missing(batch, sample, alternatives, &failure);
    } else {
        field = &batch->fields[sample->first_field + index];
        if (is_reserved(batch->text + field->name)) {
            sf_failure_set(&failure, SF_CAUSE_DATA, "has a field named %s, which is reserved",
                           batch->text + field->name);
            field = NULL;
        }
    }
    if (field) {
        *out = (sf_py_field){name, batch->text + field->name, field->data, field->bytes};
        return true;
    }
    sf_failure_prefix(&failure, "%s, sample '%.200s'",
                      sf_shard_label(selection->stream, sample->descriptor.shard).text,
                      batch->text + sample->key);
    sf_py_raise(failure.text);
    return false;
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

bool sf_py_fields_set_image(sf_py_fields *fields, PyObject *image_field)
{
    const char *wanted = PyBytes_AsString(image_field);
    sf_failure failure;
    if (fields->count == 0) {
        fields->image = wanted;
        return sf_field_check(wanted, &failure) == 0 || sf_py_raise(failure.text) != NULL;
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
            fields->image_index = i;
            fields->image = fields->alternatives[i];
        }
    }
    return fields->image || refuse_image_field(fields, image_field);
}

size_t sf_py_image_index(const sf_py_fields *fields, const sf_unpacked *batch,
                         const sf_unpacked_sample *sample)
{
    const sf_unpacked_field *field =
        fields->image ? sf_unpacked_find(batch, sample, fields->image) : NULL;
    if (!field)
        return SIZE_MAX;
    return fields->count ? fields->image_index
                         : (size_t)(field - batch->fields) - sample->first_field;
}
