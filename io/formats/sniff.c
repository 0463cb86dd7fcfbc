#include "io/formats/sniff.h"

#include "io/formats/tar/tar.h"

#include <strings.h>

static const struct {
    const char *magic, *name;
} known[] = {
    [SF_FORMAT_GZIP] = {"\x1f\x8b\x08", "gzip"},
    [SF_FORMAT_ZSTD] = {"\x28\xb5\x2f\xfd", "zstd"},
    [SF_FORMAT_BZIP2] = {"BZh", "bzip2"},
    [SF_FORMAT_XZ] = {"\3757zXZ", "xz"},
    [SF_FORMAT_LZ4] = {"\x04\x22\x4d\x18", "lz4"},
    [SF_FORMAT_ZIP] = {"PK\x03\x04", "a zip file; unpack it, and run shardfeed pack on the folder"},
    [SF_FORMAT_PARQUET] = {"PAR1",
                           "a Parquet file; convert it to shards first, as with shardfeed.write"},
    [SF_FORMAT_LFS_POINTER] = {"version https://git-lfs",
                               "a Git LFS pointer; run git lfs pull, or name the shard by its "
                               "hf:// or resolve URL"},
    [SF_FORMAT_PAGE] = {"<", "an HTML or XML page; name the file itself, not a page about it"},
    [SF_FORMAT_TEXT] = {NULL, "text; the name of a list of shards has to end in .txt or .json"},
};

static bool begins(const uint8_t *head, size_t bytes, const char *magic)
{
    return bytes >= strlen(magic) && memcmp(head, magic, strlen(magic)) == 0;
}

/* A tar header starts with a name too, but a NUL ends that before any line does. */
static bool starts_with_text(const uint8_t *head, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        if (head[i] == '\n' || head[i] == '\r')
            return true;
        if (head[i] < ' ' && head[i] != '\t' && head[i] != '\033')
            return false;
    }
    return bytes == SF_FORMAT_HEAD_BYTES;
}

sf_format sf_format_of(const uint8_t *head, size_t bytes)
{
    if (bytes == 0)
        return SF_FORMAT_EMPTY;
    if (bytes >= SF_TAR_BLOCK && sf_tar_is_header(head))
        return SF_FORMAT_TAR;
    for (size_t i = 0; i < SF_COUNT(known); i++) {
        if (known[i].magic && begins(head, bytes, known[i].magic))
            return (sf_format)i;
    }
    if (head[0] >> 4 == 5 && begins(head + 1, bytes - 1, "\x2a\x4d\x18"))
        return SF_FORMAT_ZSTD; /* pzstd starts with a skippable frame */
    if (begins(head, bytes, "\x02\x21\x4c\x18"))
        return SF_FORMAT_LZ4; /* lz4 -l */
    return starts_with_text(head, bytes) ? SF_FORMAT_TEXT : SF_FORMAT_TAR;
}

const char *sf_format_name(sf_format format)
{
    return known[format].name;
}

int sf_format_check(sf_format format, bool from_pipe, sf_failure *failure)
{
    if (format < SF_FORMAT_EMPTY)
        return 0;
    if (format == SF_FORMAT_EMPTY && from_pipe)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "not a tar file: the command wrote nothing to stdout");
    if (format == SF_FORMAT_EMPTY)
        return sf_fail_damage(failure, "not a tar file: it is empty (0 bytes)");
    if (format == SF_FORMAT_TEXT && from_pipe)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "not a tar file: the command writes text ahead of the tar's bytes; silence "
                       "its messages, or send them to stderr");
    return sf_fail(failure, SF_CAUSE_DATA, "not a tar file: it is %s", known[format].name);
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

bool sf_name_is_list(const char *name)
{
    return ENDS_IN(name, ".txt", ".json", ".list", ".lst", ".urls");
}
