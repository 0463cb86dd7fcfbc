/* Which of a sample's fields Python gets, and under what names. */
#include "bindings/python/ext/native.h"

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

bool sf_py_is_fact(const char *alternatives)
{
    static const char *const facts[] = {"__id__", "__url__", "__source__", "__epoch__"};
    for (size_t i = 0; alternatives[0] == '_' && i < SF_COUNT(facts); i++) {
        if (strcmp(alternatives, facts[i]) == 0)
            return true;
    }
    return false;
}

PyObject *sf_py_fact(const sf_py_selection *selection, const sf_unpacked_sample *sample,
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
        if (sf_py_is_fact(alternatives)) {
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
