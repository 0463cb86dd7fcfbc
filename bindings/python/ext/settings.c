#include "bindings/python/ext/settings.h"

#include "io/formats/fields.h"

static void *allocate(sf_py_settings *out, size_t count, size_t item_bytes)
{
    void *block = sf_draft_allocate(&out->owned, count, item_bytes);
    if (!block)
        PyErr_NoMemory();
    return block;
}

static bool read_strings(sf_py_settings *out, PyObject *tuple, const char *const **strings,
                         size_t *count)
{
    *count = (size_t)PyTuple_Size(tuple);
    const char **items = allocate(out, *count, sizeof *items);
    for (size_t i = 0; items && i < *count; i++) {
        if (!(items[i] = PyBytes_AsString(PyTuple_GetItem(tuple, (Py_ssize_t)i))))
            return false;
    }
    *strings = items;
    return items != NULL;
}

static bool read_dataset(sf_py_settings *out, PyObject *tuple, sf_settings *s, sf_py_fields *fields)
{
    PyObject *urls;
    PyObject *headers;
    PyObject *alternatives;
    int required;
    Py_ssize_t index_bytes;
    Py_ssize_t id_bytes;
    if (!PyArg_ParseTuple(tuple, "O!O!O!O!pz#z#zzzzz", &PyTuple_Type, &urls, &PyTuple_Type,
                          &headers, &PyTuple_Type, &fields->names, &PyTuple_Type, &alternatives,
                          &required, &s->index, &index_bytes, &s->subset, &id_bytes, &s->format,
                          &s->config, &s->split, &s->filters, &s->buckets) ||
        !read_strings(out, urls, &s->urls, &s->url_count) ||
        !read_strings(out, headers, &s->headers, &s->header_count) ||
        !read_strings(out, alternatives, &fields->alternatives, &fields->count))
        return false;
    s->struct_size = sizeof *s;
    const char **stored = allocate(out, fields->count, sizeof *stored);
    if (!stored)
        return false;
    s->fields = s->required_fields = stored;
    for (size_t i = 0; i < fields->count; i++) {
        s->with_ids |= strcmp(fields->alternatives[i], "__id__") == 0;
        if (!sf_py_is_metadata(fields->alternatives[i]))
            stored[s->field_count++] = fields->alternatives[i];
    }
    s->required_field_count = required ? s->field_count : 0;
    /* An empty list would select all fields, so one name stands in for none. */
    if (fields->count > 0 && s->field_count == 0)
        stored[s->field_count++] = SF_NO_FIELD;
    s->subset_count = s->subset ? (size_t)id_bytes / sizeof *s->subset : 0;
    return true;
}

/* `steps` is a tuple of (samples, packed doubles). */
static bool read_mix(sf_py_settings *out, PyObject *datasets, PyObject *steps)
{
    sf_settings *s = &out->settings;
    s->mix_count = (size_t)PyTuple_Size(datasets);
    s->mix_step_count = (size_t)PyTuple_Size(steps);
    sf_settings *each = allocate(out, s->mix_count, sizeof *each);
    const sf_settings **list = allocate(out, s->mix_count, sizeof(sf_settings *));
    sf_mix_step *step = allocate(out, s->mix_step_count, sizeof *step);
    s->mix = list;
    s->mix_steps = step;
    bool read = each && list && step;
    for (size_t i = 0; read && i < s->mix_count; i++) {
        list[i] = &each[i];
        read =
            read_dataset(out, PyTuple_GetItem(datasets, (Py_ssize_t)i), &each[i], &out->fields[i]);
    }
    for (size_t i = 0; read && i < s->mix_step_count; i++) {
        Py_ssize_t bytes;
        read = PyArg_ParseTuple(PyTuple_GetItem(steps, (Py_ssize_t)i), "Ky#", &step[i].from_sample,
                                &step[i].weights, &bytes);
    }
    return read;
}

bool sf_py_settings_read(sf_py_settings *out, PyObject *args, PyObject *keywords)
{
    static char *names[] = {
        "datasets",
        "mix_steps",
        "weighting",
        "difficulty",
        "curriculum",
        "batch_size",
        "rank",
        "world_size",
        "tail",
        "seed",
        "shuffle",
        "order",
        "lanes",
        "piece_bytes",
        "epoch_size",
        "memory_bytes",
        "max_requests",
        "stall_timeout_ms",
        "retry_timeout_ms",
        "held_batches",
        "server_program",
        "cache_bytes",
        "key_command",
        "on_error",
        "image_fields",
        "list_type",
        "media_type",
        "token_length",
        "token_key",
        NULL,
    };
    *out = (sf_py_settings){
        .settings = {.struct_size = sizeof out->settings, .batch_size = 1, .world_size = 1}};
    sf_settings *s = &out->settings;
    PyObject *datasets;
    PyObject *steps = NULL;
    PyObject *image_fields = NULL;
    Py_ssize_t difficulty_bytes = 0;
    Py_ssize_t curriculum_bytes = 0;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O!|O!Iy#y#IIIIKIKIKKKIIInyKyIO!OOIK", names, &PyTuple_Type, &datasets,
            &PyTuple_Type, &steps, &s->weighting, &s->difficulty, &difficulty_bytes, &s->curriculum,
            &curriculum_bytes, &s->batch_size, &s->rank, &s->world_size, &s->tail, &s->seed,
            &s->shuffle, &s->order, &s->lanes, &s->piece_bytes, &s->epoch_size, &s->memory_bytes,
            &s->max_requests, &s->stall_timeout_ms, &s->retry_timeout_ms, &s->held_batches,
            &s->server_program, &s->cache_bytes, &s->key_command, &s->on_error, &PyTuple_Type,
            &image_fields, &out->marks.list_type, &out->marks.media_type, &out->tokens.length,
            &out->tokens.key))
        return false;
    s->difficulty_count = (size_t)difficulty_bytes / sizeof *s->difficulty;
    s->curriculum_step_count = (size_t)curriculum_bytes / sizeof *s->curriculum;
    out->fields = allocate(out, (size_t)PyTuple_Size(datasets), sizeof *out->fields);
    if (!out->fields)
        return false;
    PyObject *first = PyTuple_GetItem(datasets, 0);
    bool is_read = first && (steps ? read_mix(out, datasets, steps)
                                   : read_dataset(out, first, s, out->fields));
    Py_ssize_t images =
        image_fields ? (Py_ssize_t)sf_min((uint64_t)PyTuple_Size(image_fields), SF_MAX_VIEWS) : 0;
    for (Py_ssize_t i = 0; is_read && i < PyTuple_Size(datasets); i++) {
        for (Py_ssize_t n = 0; is_read && n < images; n++)
            is_read = sf_py_fields_add_image(&out->fields[i], PyTuple_GetItem(image_fields, n),
                                             sf_settings_name_tars(steps ? s->mix[i] : s));
    }
    return is_read;
}

void sf_py_settings_free(sf_py_settings *settings)
{
    sf_strings_free(&settings->owned.owned);
}
