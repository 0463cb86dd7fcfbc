#include "io/formats/sniff.h"

#include <string.h>
#include <strings.h>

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

/* The files that hold no shard. Each name is followed by the remedy. */
static const signature refusals[] = {
    [SF_CONTAINER_ZIP] = {"PK\x03\x04",
                          "a zip file; unpack it, and run shardfeed pack on the folder"},
    [SF_CONTAINER_PARQUET] =
        {"PAR1", "a Parquet file; convert it to shards first, as with shardfeed.write"},
    [SF_CONTAINER_LFS_POINTER] = {"version https://git-lfs",
                                  "a Git LFS pointer; run git lfs pull, or name the shard by its "
                                  "hf:// or resolve URL"},
    [SF_CONTAINER_PAGE] = {"<", "an HTML or XML page; name the file itself, not a page about it"},
    [SF_CONTAINER_TEXT] = {NULL, "text; the name of a list of shards has to end in .txt or .json"},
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
            return (sf_file_type){.compression = (sf_compression)i};
    }
    for (size_t i = 0; i < SF_COUNT(refusals); i++) {
        if (begins(head, bytes, refusals[i].magic))
            return (sf_file_type){.container = (sf_container)i};
    }
    /* pzstd starts with a skippable frame. */
    if (head[0] >> 4 == 5 && begins(head + 1, bytes - 1, "\x2a\x4d\x18"))
        return (sf_file_type){.compression = SF_COMPRESSION_ZSTD};
    /* This is the legacy frame that `lz4 -l` writes. */
    if (begins(head, bytes, "\x02\x21\x4c\x18"))
        return (sf_file_type){.compression = SF_COMPRESSION_LZ4};
    return (sf_file_type){.container =
                              starts_with_text(head, bytes) ? SF_CONTAINER_TEXT : SF_CONTAINER_TAR};
}

const char *sf_compression_name(sf_compression compression)
{
    return compressions[compression].name;
}

int sf_file_type_check(sf_file_type type, bool from_pipe, sf_failure *failure)
{
    if (type.container == SF_CONTAINER_TAR)
        return 0;
    if (type.container == SF_CONTAINER_EMPTY && from_pipe)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "not a tar file: the command wrote nothing to stdout");
    if (type.container == SF_CONTAINER_EMPTY)
        return sf_fail_damage(failure, "not a tar file: it is empty (0 bytes)");
    if (type.container == SF_CONTAINER_TEXT && from_pipe)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "not a tar file: the command writes text ahead of the tar's bytes; silence "
                       "its messages, or send them to stderr");
    return sf_fail(failure, SF_CAUSE_DATA, "not a tar file: it is %s",
                   refusals[type.container].name);
}

static bool ends_in_one_of(const char *name, const char *const *endings)
{
    size_t bytes = strlen(name);
    for (; *endings; endings++) {
        if (bytes > strlen(*endings) && strcasecmp(name + bytes - strlen(*endings), *endings) == 0)
            return true;
    }
    return false;
}

#define ENDS_IN(name, ...) ends_in_one_of(name, (const char *const[]){__VA_ARGS__, NULL})

bool sf_name_is_compressed(const char *name)
{
    return ENDS_IN(name, ".tar.gz", ".tgz", ".tar.zst", ".tar.zstd", ".tzst", ".tar.bz2", ".tbz2",
                   ".tbz", ".tar.xz", ".txz", ".tar.lz4");
}

bool sf_name_is_shard(const char *name)
{
    return ENDS_IN(name, ".tar") || sf_name_is_compressed(name);
}

sf_container sf_container_of_name(const char *name)
{
    if (ENDS_IN(name, ".parquet"))
        return SF_CONTAINER_PARQUET;
    if (ENDS_IN(name, ".jsonl"))
        return SF_CONTAINER_JSONL;
    return sf_name_is_shard(name) ? SF_CONTAINER_TAR : SF_CONTAINER_UNKNOWN;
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
