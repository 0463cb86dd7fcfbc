#include "runtime/client/kept_answers.h"

#include "io/base/fs.h"
#include "io/locations/hub.h"

#include <inttypes.h>

/* A file has the answer as the server sent it, and then its checksum. Its name ends in the version
 * of the protocol, which fixes the layout of answers. */
typedef struct {
    const char *data;
    size_t bytes;
} answer;

sf_kept_answer sf_kept_answer_of(const sf_stream_spec *stream, sf_message_type type,
                                 const sf_stream_spec *question)
{
    sf_kept_answer kept = {.folder = stream->cache_folder};
    const char *endpoint = question->datasets->access.hub_endpoint;
    if (!endpoint || !*kept.folder)
        return kept;
    uint64_t key = sf_hash_number(SF_HASH_START, type);
    for (uint32_t i = 0; i < question->shards; i++) {
        const char *location = question->locations[i];
        sf_hub_file file;
        if (!sf_url_is_file(location) && !sf_hub_split(location, endpoint, &file))
            return kept;
        key = sf_hash_bytes(key, location, strlen(location) + 1);
        key = sf_hash_number(key, question->hints[i].is_foreign);
    }
    if (snprintf(kept.path, sizeof kept.path, "%s/%016" PRIx64 ".hub%d", kept.folder, key,
                 SF_PROTOCOL_VERSION) >= (int)sizeof kept.path)
        *kept.path = 0;
    return kept;
}

bool sf_kept_answer_load(const sf_kept_answer *kept, char **result, size_t *bytes)
{
    uint64_t checksum;
    size_t file_bytes = 0;
    char *data = (char *)sf_fs_read_own(kept->path, SF_MAX_MESSAGE_BYTES, &file_bytes);
    if (data && file_bytes >= sizeof checksum) {
        *bytes = file_bytes - sizeof checksum;
        memcpy(&checksum, data + *bytes, sizeof checksum);
        if (checksum == sf_hash_bytes(SF_HASH_START, data, *bytes)) {
            *result = data;
            return true;
        }
    }
    free(data);
    return false;
}

static bool write_answer(FILE *stream, const void *content)
{
    const answer *own = content;
    uint64_t checksum = sf_hash_bytes(SF_HASH_START, own->data, own->bytes);
    return fwrite(own->data, 1, own->bytes, stream) == own->bytes &&
           fwrite(&checksum, sizeof checksum, 1, stream) == 1;
}

void sf_kept_answer_store(const sf_kept_answer *kept, const char *result, size_t bytes)
{
    sf_failure ignored;
    if (*kept->path)
        sf_fs_replace_own(kept->folder, kept->path, write_answer, &(answer){result, bytes},
                          &ignored);
}
