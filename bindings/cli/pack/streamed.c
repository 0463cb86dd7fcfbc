#include "bindings/cli/pack/streamed.h"

#include "bindings/cli/common/progress.h"
#include "io/formats/sample_table.h"
#include "io/formats/tar/naming.h"
#include "io/formats/tar/tar_stream.h"

#include <strings.h>

typedef struct {
    pack_writer *writer;
    pack_summary *summary;
    sf_tar_stream stream;
    sf_strings names;    /* of the current sample */
    uint64_t field_bits; /* the fields of all consecutive samples with this key */
    sf_adjacency adjacency;
} packer;

/* Refuses a key whose members are not adjacent. If its halves went to different shards, no loader
 * could tell that they are not two samples. */
static int end_key(packer *self, sf_failure *failure)
{
    if (self->names.count == 0)
        return 0;
    const char *name = self->names.items[0];
    size_t key_bytes = sf_name_key_bytes(name);
    uint64_t field_bits = self->field_bits;
    self->field_bits = 0;
    if (sf_adjacency_note(&self->adjacency, sf_hash_bytes(SF_HASH_START, name, key_bytes),
                          field_bits))
        return 0;
    return sf_fail(failure, SF_CAUSE_DATA,
                   "the key '%.*s' comes again with other fields; if those are of one sample, "
                   "give shardfeed pack the tar as a file, which it sorts",
                   (int)sf_min(key_bytes, 200), name);
}

/* Samples are split by the same rule as in a loader; see docs/order.md. */
static int begin_sample_if_new(packer *self, const char *name, size_t key_bytes,
                               sf_failure *failure)
{
    sf_strings *names = &self->names;
    bool is_same_key = names->count > 0 && strncmp(names->items[0], name, key_bytes + 1) == 0;
    bool is_new = !is_same_key;
    for (size_t i = 0; i < names->count && !is_new; i++) {
        is_new = strcasecmp(names->items[i], name) == 0;
        if (is_new && strcmp(names->items[i], name) != 0)
            return sf_fail_same_field(names->items[i], name, strlen(name), failure);
    }
    if (!is_new)
        return sf_check_range("the fields of a sample", names->count + 1, 1, SF_MAX_FIELDS,
                              failure);
    if (is_same_key)
        pack_tally_add(&self->summary->repeats, name, key_bytes);
    int rc = is_same_key ? 0 : end_key(self, failure);
    sf_strings_free(names);
    return rc < 0 ? rc : pack_writer_begin_sample(self->writer, failure);
}

static int add_member(packer *self, const sf_member *member, sf_failure *failure)
{
    size_t key_bytes = sf_member_key_bytes(member);
    if (key_bytes == 0) {
        if (member->type != SF_MEMBER_OTHER)
            pack_tally_add(&self->summary->left_out, member->name, member->name_bytes);
        return 0;
    }
    char *name = strndup(member->name, member->name_bytes);
    int rc = name ? begin_sample_if_new(self, name, key_bytes, failure) : 0;
    if (!sf_strings_adopt(&self->names, name))
        return sf_fail_memory(failure);
    self->field_bits |= sf_adjacency_field_bits(sf_member_field_hash(member, key_bytes));
    return rc < 0 ? rc
                  : pack_writer_add(self->writer, name, member->data_bytes, pack_read_stream,
                                    &self->stream, failure);
}

int pack_streamed(pack_writer *writer, int fd, pack_summary *summary, sf_failure *failure)
{
    packer self = {writer, summary, .stream.fd = fd};
    sf_member member;
    int rc;
    while ((rc = sf_tar_stream_next(&self.stream, &member, failure)) == SF_TAR_MEMBER &&
           (rc = add_member(&self, &member, failure)) == 0)
        progress_show("packing", writer->samples, 0, "samples");
    if (rc == SF_TAR_END)
        rc = end_key(&self, failure);
    if (rc == SF_CAUSE_DATA)
        sf_failure_prefix(failure, "the input");
    sf_adjacency_free(&self.adjacency);
    sf_strings_free(&self.names);
    sf_tar_stream_clear(&self.stream);
    return rc;
}
