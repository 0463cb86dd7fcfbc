/* What the files of shardfeed._native share. _native.pyi describes the module. Functions that
 * return an object give NULL with an exception set if they fail. */
#ifndef SF_BINDINGS_PYTHON_EXT_NATIVE_H
#define SF_BINDINGS_PYTHON_EXT_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "bindings/c/feed.h"
#include "bindings/c/image_settings.h"
#include "bindings/c/settings.h"

extern PyType_Spec sf_py_feed_spec, sf_py_arena_spec, sf_py_search_spec, sf_py_decode_pool_spec;
extern PyObject *sf_py_error_type;

PyObject *sf_py_message(const char *text);
/** Raise shardfeed.Error, and return NULL. */
PyObject *sf_py_raise(const char *text);
/** Log a warning. Returns false with an exception set. */
bool sf_py_warn(const char *text);
/** Any name becomes a str, and os.fsencode() gives its bytes back. */
PyObject *sf_py_name(const char *name);

/** The fields that are selected of one dataset. With a count of 0 it is all of them. */
typedef struct {
    size_t count;
    PyObject *names; /* a tuple */
    const char *const *alternatives;
} sf_py_fields;

/** How samples become Python objects. */
typedef struct {
    const sf_stream_spec *stream;
    const sf_py_fields *fields; /* by dataset */
} sf_py_selection;

/** The keyword arguments of Feed() as settings. They point into those, and into `owned`. */
typedef struct {
    sf_settings settings;
    sf_py_fields *fields;
    sf_draft owned;
} sf_py_settings;

/** Returns false with an exception set. Free it in any case. */
bool sf_py_settings_read(sf_py_settings *out, PyObject *args, PyObject *keywords);
void sf_py_settings_free(sf_py_settings *settings);

typedef struct {
    PyObject *name; /* borrowed; NULL if it is the field's own */
    const char *extension;
    const uint8_t *data; /* NULL for a fact about the sample, such as __id__ */
    size_t bytes;
} sf_py_field;

/** Whether a selected field is such a fact, and no member of the sample. */
bool sf_py_is_fact(const char *alternatives);
/** The value of the fact that field->extension names. */
PyObject *sf_py_fact(const sf_py_selection *selection, const sf_unpacked_sample *sample,
                     const sf_py_field *field, uint64_t epoch);

/** Those of the dataset that the sample is from. */
const sf_py_fields *sf_py_fields_of(const sf_py_selection *selection,
                                    const sf_unpacked_sample *sample);

static inline size_t sf_py_field_count(const sf_py_fields *fields, const sf_unpacked_sample *sample)
{
    return fields->count ? fields->count : sample->field_count;
}

/** Returns false, with an exception set, if the field is missing or has a reserved name. */
bool sf_py_field_at(const sf_py_selection *selection, const sf_py_fields *fields,
                    const sf_unpacked *batch, const sf_unpacked_sample *sample, size_t index,
                    sf_py_field *out);

/** Copy a batch into a dict of lists: "__key__", "__pad__" and one for each field, with None where
 * a sample lacks it. */
PyObject *sf_py_columns(const sf_py_selection *selection, const sf_unpacked *batch, uint64_t epoch);

/** A Feed's selection, which lasts as long as the object. */
const sf_py_selection *sf_py_feed_selection(PyObject *feed);

#endif
