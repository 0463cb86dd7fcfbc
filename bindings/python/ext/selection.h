/* Decides which of a sample's fields Python gets, and under what names. */
#ifndef SF_BINDINGS_PYTHON_EXT_SELECTION_H
#define SF_BINDINGS_PYTHON_EXT_SELECTION_H

#include "bindings/python/ext/values.h"

#include "runtime/image/spec.h"

/** The selected fields of one dataset. It borrows everything from the arguments of Feed(). */
typedef struct {
    size_t count;    /* 0 selects all fields, under their own names */
    PyObject *names; /* a tuple of str */
    const char *const *alternatives;
    struct sf_py_image_field {
        const char *alternatives;
        size_t index;       /* in `names`, if there are any */
    } images[SF_MAX_VIEWS]; /* the fields that image= decodes */
    uint32_t image_count;
} sf_py_fields;

typedef struct {
    const sf_stream_spec *stream;
    const sf_py_fields *fields; /* one for each dataset */
    sf_py_marks marks;
} sf_py_selection;

/** One selected field of one sample. */
typedef struct {
    PyObject *name;       /* borrowed; NULL if the field keeps its own name */
    const char *own_name; /* a member's extension, or the name in a row */
    size_t own_name_bytes;
    const sf_unpacked_field *stored; /* NULL for a metadata field */
} sf_py_field;

/** Whether a selected field says where the sample comes from, as __id__ does, and is not stored. */
bool sf_py_is_metadata(const char *alternatives);

/** These return new references. */
PyObject *sf_py_own_name(const sf_py_field *field);
PyObject *sf_py_field_value(const sf_py_selection *selection, const sf_unpacked *batch,
                            const sf_unpacked_sample *sample, const sf_py_field *field,
                            uint64_t epoch);

/** The selected fields of the dataset that the sample comes from. */
const sf_py_fields *sf_py_fields_of(const sf_py_selection *selection,
                                    const sf_unpacked_sample *sample);

static inline size_t sf_py_field_count(const sf_py_fields *fields, const sf_unpacked_sample *sample)
{
    return fields->count ? fields->count : sample->field_count;
}

/** Find the sample's selected field number `index`. Fails if it is missing, or is a tar's member
 * with a reserved name. */
bool sf_py_field_at(const sf_py_selection *selection, const sf_py_fields *fields,
                    const sf_unpacked *batch, const sf_unpacked_sample *sample, size_t index,
                    sf_py_field *out);

/** Add to fields->images an Image's field, which is a bytes object. Where fields are selected, it
 * refers to their names. Fails if no sample could have the field. */
bool sf_py_fields_add_image(sf_py_fields *fields, PyObject *image_field, bool is_of_tars);
/** The index of the nth image among the sample's selected fields, or SIZE_MAX if it has none. */
size_t sf_py_image_index(const sf_py_fields *fields, uint32_t nth, const sf_unpacked *batch,
                         const sf_unpacked_sample *sample);

#endif
