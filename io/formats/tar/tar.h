/* A reader of ustar, pax, GNU and v7 headers that can start anywhere and never needs member data.
 * It does no I/O: callers show it bytes, and it says which ones it needs next. */
#ifndef SF_IO_FORMATS_TAR_TAR_H
#define SF_IO_FORMATS_TAR_TAR_H

#include "io/base/base.h"
#include "io/base/failure.h"
#include "io/base/range.h"

#define SF_TAR_BLOCK UINT64_C(512)
#define SF_TAR_MAX_NAME 4096
#define SF_TAR_MAX_EXTENSION SF_MIB

/* A run of zeros between members is always padding up to SF_TAR_USUAL_ZEROS, and never beyond
 * SF_TAR_MAX_ZEROS. The largest record is that of `bsdtar -b 8192`. */
#define SF_TAR_MAX_RECORD (4 * SF_MIB)
#define SF_TAR_USUAL_ZEROS (64 * SF_KIB + 2 * SF_TAR_BLOCK)
#define SF_TAR_MAX_ZEROS (SF_TAR_MAX_RECORD + 2 * SF_TAR_BLOCK)

typedef enum {
    SF_MEMBER_FILE,
    SF_MEMBER_LINK,
    SF_MEMBER_SPARSE,
    SF_MEMBER_OTHER, /* directories, devices, labels */
} sf_member_type;

typedef struct {
    sf_member_type type;
    const char *name; /* not terminated; valid until the next call or the view's end */
    size_t name_bytes;
    uint64_t start;  /* of its first header, extensions included */
    uint64_t header; /* of its own header; the data follows */
    uint64_t data_bytes;
    uint64_t end; /* after the padding */
} sf_member;

typedef struct {
    uint64_t offset; /* of the next header */
    uint64_t end;    /* of the shard */
    bool verify;     /* Check the headers' checksums. */
    bool admits_cut; /* a member may run past the end */
    bool closed;     /* zero blocks followed the latest member */
    sf_range need;   /* set with SF_TAR_NEED */

    bool reports_zeros;     /* return SF_TAR_ZEROS after more than SF_TAR_USUAL_ZEROS */
    uint64_t zero_bytes;    /* skipped right before `offset`, and not reported yet */
    sf_range zeros;         /* set with SF_TAR_ZEROS */
    sf_range latest_data;   /* of the latest member, with its padding */
    uint64_t archive_start; /* of the latest header that followed zero blocks, or 0 */

    /* These hold an old GNU sparse file while the blocks of its map are skipped. */
    bool in_sparse_map;
    sf_member sparse_member;

    /* What extension headers have said about the member that follows them. */
    struct {
        bool present, sparse, sized;
        uint64_t start, data_bytes;
        size_t name_bytes;
    } extension;
    char name[SF_TAR_MAX_NAME];
} sf_tar;

enum {
    SF_TAR_MEMBER = 1,
    SF_TAR_NEED,
    SF_TAR_END,
    SF_TAR_ZEROS,
};

/** Start reading at the header at `offset`. A reader owns no memory, and needs no closing. */
void sf_tar_init(sf_tar *tar, uint64_t offset, uint64_t end, bool verify);

/** Read the next member. Returns SF_TAR_MEMBER, SF_TAR_NEED (call again with a view that holds
 * tar->need), SF_TAR_END or a negative cause. Zero blocks are skipped. With reports_zeros, a long
 * run of them gives SF_TAR_ZEROS once it ends or exceeds SF_TAR_MAX_ZEROS: have
 * io/formats/tar/padding.h judge tar->zeros, and call again. After damage, tar->offset is that of
 * the header at fault. */
int sf_tar_next(sf_tar *tar, const sf_view *view, sf_member *member, sf_failure *failure);

static inline bool sf_tar_is_zero(const uint8_t *data, size_t bytes)
{
    return data[0] == 0 && memcmp(data, data + 1, bytes - 1) == 0;
}

/** Whether a block is a header with a correct checksum. */
bool sf_tar_is_header(const uint8_t *block);

/** Whether a block is a member's own header, and not an extension header. */
bool sf_tar_is_member_header(const uint8_t *block);

#endif
