#include "io/locations/matches.h"

/* In a block, each match is this header followed by its files: a hint and a string for each. */
typedef struct {
    uint32_t kind, files;
} packed_match;

static size_t end_of(const sf_matches *matches, size_t nth)
{
    return nth + 1 < matches->count ? matches->each[nth + 1].first : matches->files.locations.count;
}

int sf_matches_begin(sf_matches *matches, sf_match_kind kind, sf_failure *failure)
{
    if (!sf_vector_reserve(&matches->each, &matches->capacity, matches->count + 1,
                           sizeof(sf_match)))
        return sf_fail_memory(failure);
    matches->each[matches->count++] = (sf_match){kind, (uint32_t)matches->files.locations.count};
    return 0;
}

int sf_matches_add_file(sf_matches *matches, const char *location, sf_hint hint,
                        sf_failure *failure)
{
    int rc = sf_matches_begin(matches, SF_MATCH_FILE, failure);
    return rc < 0 ? rc : sf_shard_list_add(&matches->files, strdup(location), hint, failure);
}

size_t sf_matches_file_count(const sf_matches *matches, size_t nth)
{
    return end_of(matches, nth) - matches->each[nth].first;
}

int sf_matches_take(sf_matches *matches, size_t nth, sf_shard_list *files, sf_failure *failure)
{
    int rc = 0;
    for (size_t i = matches->each[nth].first; rc == 0 && i < end_of(matches, nth); i++)
        rc = sf_shard_list_move(&matches->files, i, files, failure);
    return rc;
}

void sf_matches_free(sf_matches *matches)
{
    sf_shard_list_free(&matches->files);
    free(matches->each);
    *matches = (sf_matches){0};
}

char *sf_matches_pack(const sf_matches *matches, size_t *bytes)
{
    const sf_shard_list *files = &matches->files;
    *bytes = matches->count * sizeof(packed_match) + files->text_bytes +
             files->locations.count * (sizeof(sf_hint) + 1);
    char *block = malloc(*bytes + 1);
    char *at = block;
    for (size_t nth = 0; block && nth < matches->count; nth++) {
        const sf_match *match = &matches->each[nth];
        packed_match header = {match->kind, (uint32_t)sf_matches_file_count(matches, nth)};
        at = mempcpy(at, &header, sizeof header);
        for (size_t i = match->first; i < end_of(matches, nth); i++) {
            at = mempcpy(at, &files->hints[i], sizeof(sf_hint));
            at = stpcpy(at, files->locations.items[i]) + 1;
        }
    }
    return block;
}

static int fail_malformed(sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_SYSTEM, "the server's list of files is malformed");
}

int sf_matches_unpack(sf_matches *matches, size_t count, const char *block, size_t bytes,
                      sf_failure *failure)
{
    int rc = 0;
    for (size_t at = 0; rc == 0 && matches->count < count;) {
        packed_match header;
        if (at + sizeof header > bytes)
            return fail_malformed(failure);
        memcpy(&header, block + at, sizeof header);
        at += sizeof header;
        if (header.kind > SF_MATCH_FOLDER || (header.kind != SF_MATCH_GLOB && header.files == 0))
            return fail_malformed(failure);
        rc = sf_matches_begin(matches, header.kind, failure);
        for (uint32_t i = 0; rc == 0 && i < header.files; i++) {
            sf_hint hint;
            if (at + sizeof hint >= bytes)
                return fail_malformed(failure);
            memcpy(&hint, block + at, sizeof hint);
            at += sizeof hint;
            rc = sf_shard_list_add(&matches->files, strndup(block + at, bytes - at), hint, failure);
            at += strnlen(block + at, bytes - at) + 1;
        }
    }
    return rc;
}
