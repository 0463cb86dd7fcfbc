#include "io/index/index_file.h"

#include "io/base/fs.h"
#include "io/formats/containers.h"
#include "io/locations/url.h"

#include <inttypes.h>
#include <isa-l/crc.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HEAD_BYTES (512 * SF_MIB)
#define REMEDY "; make it again with shardfeed index"

static const uint8_t magic[8] = {0x89, 'S', 'F', 'I', 'N', 'D', 'E', 'X'};

_Static_assert(SF_CONTAINER_TAR == 0 && SF_CONTAINER_JSONL == 1, "an index stores these numbers");

enum {
    ENTRY_BYTES = 46,   /* before the name, in version 1 */
    CONTENT_BYTES = 20, /* what version 2 adds to that */
    CHECKSUM_BYTES = 4,
};

/* Numbers are little-endian. get() and put() move *at past the number. */
static uint64_t get(const uint8_t **at, unsigned bytes)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value |= (uint64_t)*(*at)++ << 8 * i;
    return value;
}

static void put(uint8_t **at, unsigned bytes, uint64_t value)
{
    for (unsigned i = 0; i < bytes; i++)
        *(*at)++ = (uint8_t)(value >> 8 * i);
}

uint32_t sf_index_checksum(const uint8_t *data, size_t bytes)
{
    return crc32_gzip_refl(0, data, bytes);
}

uint64_t sf_index_filter_paths(const sf_index_entry *entries, uint32_t count)
{
    uint64_t paths = 0;
    for (uint32_t i = 0; i < count; i++)
        paths |= entries[i].filter_paths;
    return paths;
}

/* The head of an index with a filter ends with the filter's hash, and then each shard's paths. */
static uint64_t filter_part_bytes(uint32_t count)
{
    return 8 + (uint64_t)8 * count;
}

bool sf_index_is_meant(const uint8_t *start, size_t bytes)
{
    return bytes > 0 && memcmp(start, magic, sf_min(bytes, sizeof magic)) == 0;
}

static int fail_damaged(sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_DATA, "the index is damaged" REMEDY);
}

int sf_index_head_bytes(const uint8_t *start, uint64_t file_bytes, uint64_t *head_bytes,
                        sf_failure *failure)
{
    if (file_bytes < SF_INDEX_PREAMBLE_BYTES)
        return sf_fail(failure, SF_CAUSE_DATA, "the index is truncated" REMEDY);
    const uint8_t *at = start + sizeof magic;
    uint64_t version = get(&at, 2);
    at += 2 + 4;
    *head_bytes = get(&at, 8);
    uint64_t stated_bytes = get(&at, 8);
    if (version < 1 || version > SF_INDEX_VERSION)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the index has version %" PRIu64
                       ", and this shardfeed reads versions 1 to %d; upgrade shardfeed",
                       version, SF_INDEX_VERSION);
    if (file_bytes < stated_bytes)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the index is truncated: it has %" PRIu64 " of its %" PRIu64 " bytes" REMEDY,
                       file_bytes, stated_bytes);
    if (!sf_index_is_meant(start, file_bytes) || file_bytes > stated_bytes ||
        *head_bytes > sf_min(file_bytes, MAX_HEAD_BYTES) ||
        *head_bytes < SF_INDEX_PREAMBLE_BYTES + CHECKSUM_BYTES)
        return fail_damaged(failure);
    return 0;
}

static sf_shard_content get_content(const uint8_t **at)
{
    sf_shard_content content = {.members_end = get(at, 8)};
    for (size_t i = 0; i < SF_FINGERPRINT_PLACES; i++)
        content.fingerprint.hashes[i] = (uint32_t)get(at, 4);
    return content;
}

static void put_content(uint8_t **at, const sf_shard_content *content)
{
    put(at, 8, content->members_end);
    for (size_t i = 0; i < SF_FINGERPRINT_PLACES; i++)
        put(at, 4, content->fingerprint.hashes[i]);
}

static int read_entry(const uint8_t **at, const uint8_t *end, uint64_t version, uint64_t file_bytes,
                      const sf_shard *shard, sf_index_entry *entry, sf_failure *failure)
{
    uint64_t unit_bytes = sf_format_of(shard->type.container)->unit_bytes;
    bool has_content = version >= 2;
    if (end - *at < ENTRY_BYTES + (has_content ? CONTENT_BYTES : 0))
        return fail_damaged(failure);
    entry->shard_bytes = get(at, 8);
    entry->decoded_bytes = get(at, 8);
    entry->samples = get(at, 8);
    entry->table_offset = get(at, 8);
    entry->table_bytes = get(at, 8);
    entry->table_checksum = (uint32_t)get(at, 4);
    entry->content = has_content ? get_content(at) : (sf_shard_content){0};
    size_t name_bytes = get(at, 2);
    const char *name = (const char *)*at;
    if ((size_t)(end - *at) < name_bytes || entry->table_offset > file_bytes ||
        entry->table_bytes > file_bytes - entry->table_offset ||
        entry->decoded_bytes > SF_UNSIZED ||
        entry->content.members_end > sf_index_entry_end(entry) ||
        entry->samples > sf_min(entry->table_bytes, sf_index_entry_end(entry) / unit_bytes))
        return fail_damaged(failure);
    *at += name_bytes;

    sf_url_label own = sf_url_file_name(shard->location);
    if (strlen(own.text) != name_bytes || memcmp(own.text, name, name_bytes) != 0)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the index is of other shards: it has %.*s where the dataset has %s",
                       (int)sf_min(name_bytes, 200), name, own.text);
    if (entry->shard_bytes != shard->bytes)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the index is stale: %s had %" PRIu64 " bytes, and now has %" PRIu64 REMEDY,
                       own.text, entry->shard_bytes, shard->bytes);
    return 0;
}

int sf_index_read_head(const uint8_t *head, uint64_t head_bytes, const sf_shard *shards,
                       uint32_t count, sf_index_entry *entries, sf_failure *failure)
{
    const uint8_t *end = head + head_bytes - CHECKSUM_BYTES;
    const uint8_t *at = end;
    if (get(&at, CHECKSUM_BYTES) != sf_index_checksum(head, head_bytes - CHECKSUM_BYTES))
        return fail_damaged(failure);
    at = head + sizeof magic;
    uint64_t version = get(&at, 2);
    uint64_t container = get(&at, 2);
    uint64_t listed = get(&at, 4);
    at += 8;
    uint64_t file_bytes = get(&at, 8);
    if (container >= SF_FORMAT_COUNT)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the index is of a format that this shardfeed does not know; upgrade it");
    if (container != shards->type.container)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the index is of other shards: they are %s, and the dataset is %s",
                       sf_container_name((sf_container)container),
                       sf_container_name(shards->type.container));
    if (listed != count)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the index is of other shards: it has %" PRIu64
                       ", and the dataset has %" PRIu32,
                       listed, count);
    int rc = 0;
    for (uint32_t i = 0; i < count && rc == 0; i++)
        rc = read_entry(&at, end, version, file_bytes, &shards[i], &entries[i], failure);
    if (rc < 0)
        return rc;
    if (at < end && (uint64_t)(end - at) != filter_part_bytes(count))
        return fail_damaged(failure);
    uint64_t filter_hash = at < end ? get(&at, 8) : 0;
    for (uint32_t i = 0; i < count; i++) {
        entries[i].filter_hash = filter_hash;
        entries[i].filter_paths = filter_hash ? get(&at, 8) : 0;
    }
    return 0;
}

int sf_index_read(const uint8_t *file, uint64_t bytes, const sf_shard *shards, uint32_t count,
                  sf_index_entry *entries, sf_failure *failure)
{
    uint64_t head_bytes;
    int rc = sf_index_head_bytes(file, bytes, &head_bytes, failure);
    if (rc == 0)
        rc = sf_index_read_head(file, head_bytes, shards, count, entries, failure);
    for (const sf_index_entry *entry = entries; rc == 0 && entry < entries + count; entry++) {
        if (sf_index_checksum(file + entry->table_offset, entry->table_bytes) !=
            entry->table_checksum)
            rc = fail_damaged(failure);
    }
    return rc;
}

bool sf_index_write_head(FILE *stream, const sf_shard *shards, uint32_t count,
                         const sf_index_entry *entries)
{
    uint64_t filter_hash = count ? entries->filter_hash : 0;
    uint64_t head_bytes =
        SF_INDEX_PREAMBLE_BYTES + (filter_hash ? filter_part_bytes(count) : 0) + CHECKSUM_BYTES;
    uint64_t table_bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        head_bytes +=
            ENTRY_BYTES + CONTENT_BYTES + strlen(sf_url_file_name(shards[i].location).text);
        table_bytes += entries[i].table_bytes;
    }
    uint8_t *head = malloc(head_bytes);
    if (!head)
        return false;
    uint8_t *at = mempcpy(head, magic, sizeof magic);
    put(&at, 2, SF_INDEX_VERSION);
    put(&at, 2, shards->type.container);
    put(&at, 4, count);
    put(&at, 8, head_bytes);
    put(&at, 8, head_bytes + table_bytes);
    uint64_t offset = head_bytes;
    for (uint32_t i = 0; i < count; i++) {
        sf_url_label name = sf_url_file_name(shards[i].location);
        put(&at, 8, entries[i].shard_bytes);
        put(&at, 8, entries[i].decoded_bytes);
        put(&at, 8, entries[i].samples);
        put(&at, 8, offset);
        put(&at, 8, entries[i].table_bytes);
        put(&at, 4, entries[i].table_checksum);
        put_content(&at, &entries[i].content);
        put(&at, 2, strlen(name.text));
        at = mempcpy(at, name.text, strlen(name.text));
        offset += entries[i].table_bytes;
    }
    if (filter_hash)
        put(&at, 8, filter_hash);
    for (uint32_t i = 0; filter_hash && i < count; i++)
        put(&at, 8, entries[i].filter_paths);
    put(&at, CHECKSUM_BYTES, sf_index_checksum(head, head_bytes - CHECKSUM_BYTES));
    bool written = fwrite(head, 1, head_bytes, stream) == head_bytes;
    free(head);
    return written;
}

bool sf_index_init(sf_index *index, const sf_shard *shards, uint32_t count)
{
    *index = (sf_index){shards, count, calloc(count, sizeof *index->entries),
                        calloc(count, sizeof *index->tables)};
    return index->entries && index->tables;
}

void sf_index_free(sf_index *index)
{
    for (uint32_t i = 0; index->tables && i < index->count; i++)
        free(index->tables[i]);
    free(index->tables);
    free(index->entries);
    *index = (sf_index){0};
}

bool sf_index_take(uint8_t *file, size_t bytes, sf_index *index)
{
    sf_failure ignored;
    bool is_valid = file && sf_index_read(file, bytes, index->shards, index->count, index->entries,
                                          &ignored) == 0;
    uint32_t copied = 0;
    for (; is_valid && copied < index->count; copied++) {
        const sf_index_entry *entry = &index->entries[copied];
        index->tables[copied] = malloc(entry->table_bytes + 1);
        is_valid = index->tables[copied] != NULL;
        if (is_valid)
            memcpy(index->tables[copied], file + entry->table_offset, entry->table_bytes);
    }
    for (uint32_t i = 0; !is_valid && i < copied; i++) {
        free(index->tables[i]);
        index->tables[i] = NULL;
    }
    free(file);
    return is_valid;
}

bool sf_index_load(const char *path, sf_index *index)
{
    size_t bytes = 0;
    uint8_t *file = sf_fs_read(path, SIZE_MAX, &bytes);
    return sf_index_take(file, bytes, index);
}

bool sf_index_write(FILE *stream, const void *content)
{
    const sf_index *index = content;
    bool written = sf_index_write_head(stream, index->shards, index->count, index->entries);
    for (uint32_t i = 0; written && i < index->count; i++) {
        size_t bytes = index->entries[i].table_bytes;
        written = bytes == 0 || fwrite(index->tables[i], 1, bytes, stream) == bytes;
    }
    return written;
}
