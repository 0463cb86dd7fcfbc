#include "io/formats/tar/tar.h"

#include "io/formats/sniff.h"

#include <inttypes.h>
#include <string.h>

enum {
    NAME_BYTES = 100,
    SIZE_AT = 124,
    SIZE_BYTES = 12,
    CHECKSUM_AT = 148,
    CHECKSUM_BYTES = 8,
    TYPE_AT = 156,
    MAGIC_AT = 257,
    PREFIX_AT = 345,
    PREFIX_BYTES = 155,
    /* The flags that say that an old GNU sparse file's map goes on in the next block. */
    HEADER_MAP_GOES_ON_AT = 482,
    BLOCK_MAP_GOES_ON_AT = 504,
};

/* Keeps sums of offsets and sizes far from overflow. */
#define MAX_MEMBER_BYTES (UINT64_C(1) << 60)

static bool parse_octal(const uint8_t *field, size_t bytes, uint64_t *out)
{
    size_t i = 0;
    while (i < bytes && field[i] == ' ')
        i++;
    uint64_t value = 0;
    for (; i < bytes && field[i] >= '0' && field[i] <= '7'; i++)
        value = value * 8 + (field[i] - '0');
    *out = value;
    return i == bytes || field[i] == ' ' || field[i] == 0;
}

static bool parse_size(const uint8_t *block, uint64_t *out)
{
    const uint8_t *field = block + SIZE_AT;
    if (field[0] != 0x80)
        return parse_octal(field, SIZE_BYTES, out);
    uint64_t value = 0; /* GNU's base-256 form */
    for (size_t i = 1; i < SIZE_BYTES; i++) {
        if (value >= MAX_MEMBER_BYTES >> 8)
            return false;
        value = value << 8 | field[i];
    }
    *out = value;
    return true;
}

static uint32_t sum_block(const uint8_t *block)
{
    /* Two halves, because 256 bytes cannot overflow the 16-bit lanes that vectorise best. */
    uint16_t low = 0;
    uint16_t high = 0;
    for (size_t i = 0; i < SF_TAR_BLOCK / 2; i++) {
        low += block[i];
        high += block[i + SF_TAR_BLOCK / 2];
    }
    return (uint32_t)low + high;
}

static bool checksum_matches(const uint8_t *block)
{
    uint64_t stored;
    if (!parse_octal(block + CHECKSUM_AT, CHECKSUM_BYTES, &stored) || stored == 0)
        return false;
    uint64_t sum = sum_block(block) + (uint64_t)CHECKSUM_BYTES * ' ';
    for (size_t i = 0; i < CHECKSUM_BYTES; i++)
        sum -= block[CHECKSUM_AT + i];
    if (sum == stored)
        return true;
    /* Some old writers summed signed bytes. */
    for (size_t i = 0; i < SF_TAR_BLOCK; i++)
        sum -= block[i] >= 0x80 ? 256 : 0;
    return sum == stored;
}

static bool is_extension(uint8_t type)
{
    return type == 'x' || type == 'g' || type == 'L' || type == 'K';
}

bool sf_tar_is_header(const uint8_t *block)
{
    uint64_t size;
    return checksum_matches(block) && parse_size(block, &size);
}

bool sf_tar_is_member_header(const uint8_t *block)
{
    return sf_tar_is_header(block) && !is_extension(block[TYPE_AT]);
}

void sf_tar_init(sf_tar *tar, uint64_t offset, uint64_t end, bool verify)
{
    memset(tar, 0, offsetof(sf_tar, name));
    tar->offset = offset;
    tar->end = end;
    tar->verify = verify;
}

static int set_long_name(sf_tar *tar, const char *name, size_t bytes, sf_failure *failure)
{
    bytes = strnlen(name, bytes);
    if (bytes > sizeof tar->name)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the name at byte %" PRIu64 " has %zu bytes, and the limit is %d",
                       tar->offset, bytes, SF_TAR_MAX_NAME);
    memcpy(tar->name, name, bytes);
    tar->extension.name_bytes = bytes;
    return 0;
}

/* Returns the first byte after the digits. */
static const char *parse_decimal(const char *at, const char *end, uint64_t *out)
{
    uint64_t value = 0;
    for (; at < end && *at >= '0' && *at <= '9' && value < MAX_MEMBER_BYTES / 10; at++)
        value = value * 10 + (uint64_t)(*at - '0');
    *out = value;
    return at;
}

static const char *skip_prefix(const char *at, const char *end, const char *prefix)
{
    size_t bytes = strlen(prefix);
    return (size_t)(end - at) >= bytes && memcmp(at, prefix, bytes) == 0 ? at + bytes : NULL;
}

/* Records look like "30 mtime=1700000000.123456789\n", where 30 counts the whole record. */
static int read_pax(sf_tar *tar, const char *at, const char *end, sf_failure *failure)
{
    while (at < end && *at) {
        uint64_t length;
        const char *key = parse_decimal(at, end, &length) + 1;
        if (length > (uint64_t)(end - at) || key >= at + length || key[-1] != ' ' ||
            at[length - 1] != '\n')
            break;
        const char *stop = at + length - 1;
        const char *path = skip_prefix(key, stop, "path=");
        const char *size = skip_prefix(key, stop, "size=");
        if (path && set_long_name(tar, path, (size_t)(stop - path), failure) < 0)
            return SF_CAUSE_DATA;
        if (size && parse_decimal(size, stop, &tar->extension.data_bytes) != stop)
            break;
        tar->extension.sized |= size && size != stop;
        tar->extension.sparse |= skip_prefix(key, stop, "GNU.sparse.") != NULL;
        at += length;
    }
    if (at < end && *at)
        return sf_fail_damage(failure, "damaged pax header at byte %" PRIu64, tar->offset);
    return 0;
}

static int need(sf_tar *tar, uint64_t bytes)
{
    tar->need = (sf_range){tar->offset, bytes};
    return SF_TAR_NEED;
}

static int fail_in_header(const sf_tar *tar, sf_failure *failure)
{
    return sf_fail_damage(failure, "truncated: it ends at byte %" PRIu64 ", in a header", tar->end);
}

static int read_extension(sf_tar *tar, const sf_view *view, const uint8_t *block, uint64_t size,
                          sf_failure *failure)
{
    uint64_t whole = SF_TAR_BLOCK + sf_round_up(size, SF_TAR_BLOCK);
    if (size > SF_TAR_MAX_EXTENSION)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the extended header at byte %" PRIu64 " has %" PRIu64
                       " bytes, and the limit is %" PRIu64,
                       tar->offset, size, SF_TAR_MAX_EXTENSION);
    if (whole > tar->end - tar->offset)
        return fail_in_header(tar, failure);
    if (!sf_view_holds(view, tar->offset, whole))
        return need(tar, whole);

    const char *text = (const char *)block + SF_TAR_BLOCK;
    int rc = 0;
    if (block[TYPE_AT] == 'x')
        rc = read_pax(tar, text, text + size, failure);
    else if (block[TYPE_AT] == 'L')
        rc = set_long_name(tar, text, size, failure);
    if (rc < 0)
        return rc;
    if (block[TYPE_AT] != 'g' && !tar->extension.present) {
        tar->extension.present = true;
        tar->extension.start = tar->offset;
    }
    tar->offset += whole;
    return 0;
}

static void read_name(sf_tar *tar, const uint8_t *block, sf_member *member)
{
    const char *header = (const char *)block;
    member->name = tar->name;
    member->name_bytes = tar->extension.name_bytes;
    if (member->name_bytes)
        return;

    size_t base_bytes = strnlen(header, NAME_BYTES);
    /* GNU headers, whose magic differs, keep times where ustar has the prefix. */
    if (header[PREFIX_AT] && memcmp(header + MAGIC_AT, "ustar", sizeof "ustar") == 0) {
        size_t prefix_bytes = strnlen(header + PREFIX_AT, PREFIX_BYTES);
        memcpy(tar->name, header + PREFIX_AT, prefix_bytes);
        tar->name[prefix_bytes] = '/';
        memcpy(tar->name + prefix_bytes + 1, header, base_bytes);
        member->name_bytes = prefix_bytes + 1 + base_bytes;
    } else {
        member->name = header;
        member->name_bytes = base_bytes;
    }
}

static sf_member_type member_type(uint8_t type, bool sparse)
{
    if (type == 'S' || sparse)
        return SF_MEMBER_SPARSE;
    if (type == '0' || type == 0 || type == '7')
        return SF_MEMBER_FILE;
    return type == '1' || type == '2' ? SF_MEMBER_LINK : SF_MEMBER_OTHER;
}

static int end_member(sf_tar *tar, sf_member *member, sf_failure *failure)
{
    member->end = tar->offset + SF_TAR_BLOCK + sf_round_up(member->data_bytes, SF_TAR_BLOCK);
    if (member->end > tar->end && !tar->admits_cut)
        return sf_fail_damage(
            failure,
            "truncated: it ends at byte %" PRIu64 ", but member '%.*s' runs to byte %" PRIu64,
            tar->end, (int)sf_min(member->name_bytes, 200), member->name, member->end);
    uint64_t data_start = tar->offset + SF_TAR_BLOCK;
    tar->latest_data = (sf_range){data_start, member->end - data_start};
    memset(&tar->extension, 0, sizeof tar->extension);
    tar->offset = member->end;
    tar->in_sparse_map = false;
    return SF_TAR_MEMBER;
}

/* The blocks of a sparse map stand between the header and the data, and the size does not count
 * them. They may lie in another view than the header, so the name is copied. */
static int begin_sparse_map(sf_tar *tar, const sf_member *member)
{
    memmove(tar->name, member->name, member->name_bytes);
    tar->sparse_member = *member;
    tar->sparse_member.name = tar->name;
    tar->in_sparse_map = true;
    tar->offset += SF_TAR_BLOCK;
    return 0;
}

static int read_sparse_map(sf_tar *tar, const uint8_t *block, size_t bytes, sf_member *member,
                           sf_failure *failure)
{
    if (bytes < SF_TAR_BLOCK)
        return fail_in_header(tar, failure);
    if (block[BLOCK_MAP_GOES_ON_AT]) {
        tar->offset += SF_TAR_BLOCK;
        return 0;
    }
    *member = tar->sparse_member;
    return end_member(tar, member, failure);
}

static int read_member(sf_tar *tar, const uint8_t *block, uint64_t size, sf_member *member,
                       sf_failure *failure)
{
    uint8_t type = block[TYPE_AT];
    if (tar->extension.sized)
        size = tar->extension.data_bytes;
    if (type >= '1' && type <= '6') /* these have no data, whatever their size says */
        size = 0;
    read_name(tar, block, member);
    member->type = member_type(type, tar->extension.sparse);
    member->start = tar->extension.present ? tar->extension.start : tar->offset;
    member->header = tar->offset;
    member->data_bytes = size;
    return type == 'S' && block[HEADER_MAP_GOES_ON_AT] ? begin_sparse_map(tar, member)
                                                       : end_member(tar, member, failure);
}

static int fail_bad_header(const sf_tar *tar, const uint8_t *block, size_t bytes,
                           sf_failure *failure)
{
    if (tar->offset > 0 && bytes < SF_TAR_BLOCK)
        return fail_in_header(tar, failure);
    if (tar->offset > 0)
        return sf_fail_damage(
            failure, "damaged: the tar header at byte %" PRIu64 " fails its checksum", tar->offset);
    /* These bytes came out of a compressed file, since a plain one would have been refused already.
     */
    sf_file_type type = sf_sniff_magic(block, bytes);
    if (type.compression)
        return sf_fail(failure, SF_CAUSE_DATA, "not a tar file: it is compressed again, with %s",
                       sf_compression_name(type.compression));
    if (sf_file_type_check(type, SF_CONTAINER_TAR, false, failure) < 0)
        return SF_CAUSE_DATA;
    return sf_fail_damage(failure, "not a tar file: there is no valid header at byte 0");
}

/* Returns SF_TAR_ZEROS if the run that ends at tar->offset is to be reported, and otherwise 0. */
static int end_zeros(sf_tar *tar)
{
    tar->zeros = (sf_range){tar->offset - tar->zero_bytes, tar->zero_bytes};
    tar->zero_bytes = 0;
    return tar->reports_zeros && tar->zeros.bytes > SF_TAR_USUAL_ZEROS ? SF_TAR_ZEROS : 0;
}

static int pass_zeros(sf_tar *tar, size_t bytes)
{
    tar->closed |= bytes == SF_TAR_BLOCK;
    tar->offset += bytes;
    tar->zero_bytes += bytes;
    return tar->zero_bytes > SF_TAR_MAX_ZEROS ? end_zeros(tar) : 0;
}

/* Returns what sf_tar_next() does, or 0 if the block has given no result yet. */
static int read_block(sf_tar *tar, const sf_view *view, size_t bytes, sf_member *member,
                      sf_failure *failure)
{
    const uint8_t *block = view->data + (tar->offset - view->offset);
    if (tar->in_sparse_map)
        return read_sparse_map(tar, block, bytes, member, failure);
    if (!tar->extension.present && sf_tar_is_zero(block, bytes))
        return pass_zeros(tar, bytes);
    if (tar->zero_bytes > 0)
        return end_zeros(tar);
    if (tar->closed)
        tar->archive_start = tar->offset;
    tar->closed = false;
    uint64_t size;
    if (bytes < SF_TAR_BLOCK || (tar->verify && !checksum_matches(block)) ||
        !parse_size(block, &size))
        return fail_bad_header(tar, block, bytes, failure);
    return is_extension(block[TYPE_AT]) ? read_extension(tar, view, block, size, failure)
                                        : read_member(tar, block, size, member, failure);
}

int sf_tar_next(sf_tar *tar, const sf_view *view, sf_member *member, sf_failure *failure)
{
    while (tar->offset < tar->end) {
        size_t bytes = sf_min(SF_TAR_BLOCK, tar->end - tar->offset);
        if (!sf_view_holds(view, tar->offset, bytes))
            return need(tar, bytes);
        int rc = read_block(tar, view, bytes, member, failure);
        if (rc != 0)
            return rc;
    }
    if (tar->extension.present || tar->in_sparse_map)
        return fail_in_header(tar, failure);
    return end_zeros(tar) ? SF_TAR_ZEROS : SF_TAR_END;
}
