#include "bindings/cli/pack/sources.h"
#include "bindings/cli/progress.h"
#include "io/naming.h"
#include "io/scan.h"
#include "io/tar_stream.h"

#include <strings.h>

/* By the rule that a loader has. `names` are those of the current sample. */
static bool begins_sample(const sf_strings *names, const char *name, size_t key_bytes)
{
    bool is_new = names->count == 0 || strncmp(names->items[0], name, key_bytes + 1) != 0;
    for (size_t i = 0; i < names->count && !is_new; i++)
        is_new = strcasecmp(names->items[i], name) == 0;
    return is_new;
}

static int add_member(pack_writer *writer, sf_tar_stream *stream, const sf_member *member,
                      sf_strings *names, sf_failure *failure)
{
    char *name = strndup(member->name, member->name_bytes);
    bool is_new = name && begins_sample(names, name, sf_member_key_bytes(member));
    if (is_new)
        sf_strings_free(names);
    if (!sf_strings_adopt(names, name))
        return sf_fail_memory(failure);
    int rc = sf_check_range("the fields of a sample", names->count, 1, SF_MAX_FIELDS, failure);
    if (rc == 0 && is_new)
        rc = pack_writer_begin_sample(writer, failure);
    return rc < 0 ? rc
                  : pack_writer_add(writer, name, member->data_bytes, pack_read_stream, stream,
                                    failure);
}

int pack_streamed(pack_writer *writer, int fd, uint64_t *left_out, sf_failure *failure)
{
    sf_tar_stream stream = {.fd = fd};
    sf_strings names = {0};
    sf_member member;
    int rc;
    while ((rc = sf_tar_stream_next(&stream, &member, left_out, failure)) == SF_TAR_MEMBER &&
           (rc = add_member(writer, &stream, &member, &names, failure)) == 0)
        progress_show("packing", writer->samples, 0, "samples");
    if (rc == SF_CAUSE_DATA)
        sf_failure_prefix(failure, "the standard input");
    sf_strings_free(&names);
    sf_tar_stream_clear(&stream);
    return rc < 0 ? rc : 0;
}
