#include "io/formats/sniff.h"

#include <string.h>
#include <strings.h>

#define ONE_FORMAT "; a dataset has one format, which follows from its names unless format is given"

typedef struct {
    const char *magic, *name;
} signature;

static const signature compressions[] = {
    [SF_COMPRESSION_GZIP] = {"\x1f\x8b\x08", "gzip"},
    [SF_COMPRESSION_ZSTD] = {"\x28\xb5\x2f\xfd", "zstd"},
    [SF_COMPRESSION_BZIP2] = {"BZh", "bzip2"},
    [SF_COMPRESSION_XZ] = {"\3757zXZ", "xz"},
    [SF_COMPRESSION_LZ4] = {"\x04\x22\x4d\x18", "lz4"},
};

/* What a file is, if it is not of its dataset's format. A remedy follows each name. */
static const signature refusals[] = {
    [SF_CONTAINER_TAR] = {NULL, "a tar file" ONE_FORMAT},
    [SF_CONTAINER_JSONL] = {NULL, "JSON or JSON Lines" ONE_FORMAT},
    [SF_CONTAINER_PARQUET] = {"PAR1", "a Parquet file" ONE_FORMAT},
    [SF_CONTAINER_ZIP] = {"PK\x03\x04",
                          "a zip file; unpack it, and run shardfeed pack on the folder"},
    [SF_CONTAINER_LFS_POINTER] = {"version https://git-lfs",
                                  "a Git LFS pointer; run git lfs pull, or name the shard by its "
                                  "hf:// or resolve URL"},
    [SF_CONTAINER_PAGE] = {"<", "an HTML or XML page; name the file itself, not a page about it"},
    [SF_CONTAINER_TEXT] = {NULL, "text; the name of a list of shards has to end in .txt or .json"},
    [SF_CONTAINER_UTF16] =
        {NULL, "text in UTF-16 or UTF-32; convert it, as with iconv -f UTF-16 -t UTF-8"},
    [SF_CONTAINER_JSON_ARRAY] = {NULL, "a JSON array; put each item on a line with jq -c '.[]'"},
    [SF_CONTAINER_JSON_DOCUMENT] = {NULL, "pretty-printed JSON; put each object on one line with "
                                          "jq -c"},
    [SF_CONTAINER_WIDS] = {NULL, "a wids file, which lists shards; pass it in urls by itself, "
                                 "uncompressed, with a name that ends in .json"},
};

static bool begins(const uint8_t *head, size_t bytes, const char *magic)
{
    return magic && bytes >= strlen(magic) && memcmp(head, magic, strlen(magic)) == 0;
}

/* A tar header also starts with text, its member's name, but a NUL comes before any newline. */
static bool starts_with_text(const uint8_t *head, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        if (head[i] == '\n' || head[i] == '\r')
            return true;
        if (head[i] < ' ' && head[i] != '\t' && head[i] != '\033')
            return false;
    }
    return bytes == SF_SNIFF_BYTES;
}

sf_file_type sf_sniff_magic(const uint8_t *head, size_t bytes)
{
    if (bytes == 0)
        return (sf_file_type){.container = SF_CONTAINER_EMPTY};
    for (size_t i = 0; i < SF_COUNT(compressions); i++) {
        if (begins(head, bytes, compressions[i].magic))
            return (sf_file_type){(sf_compression)i, SF_CONTAINER_UNKNOWN};
    }
    for (size_t i = 0; i < SF_COUNT(refusals); i++) {
        if (begins(head, bytes, refusals[i].magic))
            return (sf_file_type){.container = (sf_container)i};
    }
    /* pzstd starts with a skippable frame. */
    if (head[0] >> 4 == 5 && begins(head + 1, bytes - 1, "\x2a\x4d\x18"))
        return (sf_file_type){SF_COMPRESSION_ZSTD, SF_CONTAINER_UNKNOWN};
    /* This is the legacy frame that `lz4 -l` writes. */
    if (begins(head, bytes, "\x02\x21\x4c\x18"))
        return (sf_file_type){SF_COMPRESSION_LZ4, SF_CONTAINER_UNKNOWN};
    /* This is a Parquet file with an encrypted footer. */
    if (begins(head, bytes, "PARE"))
        return (sf_file_type){.container = SF_CONTAINER_PARQUET};
    return (sf_file_type){.container = starts_with_text(head, bytes) ? SF_CONTAINER_TEXT
                                                                     : SF_CONTAINER_UNKNOWN};
}

const char *sf_compression_name(sf_compression compression)
{
    return compressions[compression].name;
}

const char *sf_container_name(sf_container container)
{
    if (container == SF_CONTAINER_JSONL)
        return "JSON Lines";
    return container == SF_CONTAINER_PARQUET ? "Parquet" : "tar";
}

static bool is_json(sf_container found)
{
    return found == SF_CONTAINER_JSONL || found == SF_CONTAINER_JSON_ARRAY ||
           found == SF_CONTAINER_JSON_DOCUMENT || found == SF_CONTAINER_WIDS;
}

sf_container sf_container_meant_by(sf_container found)
{
    if (is_json(found) || found == SF_CONTAINER_UTF16)
        return SF_CONTAINER_JSONL;
    return found == SF_CONTAINER_PARQUET ? found : SF_CONTAINER_TAR;
}

/* What may only be a damaged start is left to the scan, which can skip it. */
static bool may_be(sf_file_type found, sf_container format)
{
    if (found.container == format || found.container == SF_CONTAINER_UNKNOWN)
        return true;
    if (format == SF_CONTAINER_JSONL)
        return found.container == SF_CONTAINER_TEXT || found.container == SF_CONTAINER_EMPTY;
    return found.compression && !is_json(found.container) &&
           found.container != SF_CONTAINER_PARQUET;
}

int sf_file_type_check(sf_file_type found, sf_container format, bool from_pipe, sf_failure *failure)
{
    const char *name = sf_container_name(format);
    if (format == SF_CONTAINER_PARQUET && from_pipe)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "Parquet cannot be read from a pipe, since it is read from its end; name "
                       "the file or its URL");
    if (format == SF_CONTAINER_PARQUET && found.compression)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "Parquet cannot be read inside %s, since it is read from its end; unpack "
                       "the file, whose pages can be compressed instead",
                       sf_compression_name(found.compression));
    if (may_be(found, format))
        return 0;
    if (found.container == SF_CONTAINER_EMPTY && from_pipe)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "not a tar file: the command wrote nothing to stdout");
    if (found.container == SF_CONTAINER_EMPTY)
        return sf_fail_damage(failure, "not a %s file: it is empty (0 bytes)", name);
    if (found.container == SF_CONTAINER_TEXT && from_pipe)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "not a tar file: the command writes text ahead of the tar's bytes; silence "
                       "its messages, or send them to stderr");
    return sf_fail(failure, SF_CAUSE_DATA, "not a %s file: it is %s", name,
                   refusals[found.container].name);
}

/* The length of the first `bytes` of a name without the ending that they have among these. Returns
 * 0 if they have none. */
static size_t without_ending(const char *name, size_t bytes, const char *const *endings)
{
    for (; *endings; endings++) {
        size_t own = strlen(*endings);
        if (bytes > own && strncasecmp(name + bytes - own, *endings, own) == 0)
            return bytes - own;
    }
    return 0;
}

#define WITHOUT(name, bytes, ...) \
    without_ending(name, bytes, (const char *const[]){__VA_ARGS__, NULL})
#define ENDS_IN(name, ...) (WITHOUT(name, strlen(name), __VA_ARGS__) > 0)

static size_t without_compression(const char *name)
{
    size_t bytes = WITHOUT(name, strlen(name), ".gz", ".zst", ".zstd", ".bz2", ".xz", ".lz4");
    return bytes ? bytes : strlen(name);
}

static bool is_short_for_compressed_tar(const char *name)
{
    return ENDS_IN(name, ".tgz", ".tzst", ".tbz2", ".tbz", ".txz");
}

sf_container sf_container_of_name(const char *name)
{
    size_t bytes = without_compression(name);
    if (WITHOUT(name, bytes, ".tar") || is_short_for_compressed_tar(name))
        return SF_CONTAINER_TAR;
    if (WITHOUT(name, bytes, ".jsonl", ".ndjson", ".json"))
        return SF_CONTAINER_JSONL;
    return ENDS_IN(name, ".parquet", ".parq") ? SF_CONTAINER_PARQUET : SF_CONTAINER_UNKNOWN;
}

bool sf_name_is_compressed(const char *name)
{
    return is_short_for_compressed_tar(name) ||
           (without_compression(name) < strlen(name) &&
            sf_container_of_name(name) != SF_CONTAINER_UNKNOWN);
}

bool sf_name_is_shard(const char *name)
{
    return sf_container_of_name(name) == SF_CONTAINER_TAR;
}

int sf_container_parse(const char *format, sf_container *container, sf_failure *failure)
{
    static const char *const names[] = {[SF_CONTAINER_TAR] = "tar",
                                        [SF_CONTAINER_JSONL] = "jsonl",
                                        [SF_CONTAINER_PARQUET] = "parquet"};
    *container = SF_CONTAINER_UNKNOWN;
    if (!format || !*format)
        return 0;
    for (size_t i = 0; i < SF_COUNT(names); i++) {
        if (strcmp(format, names[i]) == 0) {
            *container = (sf_container)i;
            return 0;
        }
    }
    return sf_fail(failure, SF_CAUSE_SETTING,
                   "format must be 'tar', 'parquet' or 'jsonl', not '%.100s'", format);
}

bool sf_name_is_list(const char *name)
{
    return ENDS_IN(name, ".txt", ".json", ".list", ".lst", ".urls");
}
