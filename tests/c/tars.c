#include "tests/c/tars.h"

#include "io/base/vector.h"

#include <archive.h>
#include <archive_entry.h>

static la_ssize_t append(struct archive *writer, void *owner, const void *data, size_t bytes)
{
    (void)writer;
    tar_buffer *tar = owner;
    if (bytes == 0)
        return 0;
    if (!sf_vector_reserve(&tar->data, &tar->capacity, tar->bytes + bytes, 1))
        return -1;
    memcpy(tar->data + tar->bytes, data, bytes);
    tar->bytes += bytes;
    return (la_ssize_t)bytes;
}

void tar_begin(tar_buffer *tar, tar_format format)
{
    static const char *const names[TAR_FORMATS] = {"ustar", "pax", "gnutar"};
    tar->writer = archive_write_new();
    assert_int_equal(archive_write_set_format_by_name(tar->writer, names[format]), ARCHIVE_OK);
    /* Unblocked, so that tar->bytes is always the offset of the next member. */
    assert_int_equal(archive_write_set_bytes_per_block(tar->writer, 0), ARCHIVE_OK);
    assert_int_equal(archive_write_open(tar->writer, tar, NULL, append, NULL), ARCHIVE_OK);
}

static struct archive_entry *new_entry(const char *name, unsigned type, size_t bytes)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, type);
    archive_entry_set_perm(entry, 0644);
    archive_entry_set_size(entry, (la_int64_t)bytes);
    /* A fraction of a second costs a pax header, so about half of the members get one. */
    archive_entry_set_mtime(entry, 1700000000, bytes % 2 ? 500 : 0);
    return entry;
}

static void write_entry(tar_buffer *tar, struct archive_entry *entry, const void *data,
                        size_t bytes)
{
    expect(archive_write_header(tar->writer, entry) == ARCHIVE_OK, "%s: %s",
           archive_entry_pathname(entry), archive_error_string(tar->writer));
    if (bytes > 0)
        assert_int_equal(archive_write_data(tar->writer, data, bytes), bytes);
    assert_int_equal(archive_write_finish_entry(tar->writer), ARCHIVE_OK);
    archive_entry_free(entry);
}

void tar_add_file(tar_buffer *tar, const char *name, const void *data, size_t bytes)
{
    write_entry(tar, new_entry(name, AE_IFREG, bytes), data, bytes);
}

void tar_add_directory(tar_buffer *tar, const char *name)
{
    write_entry(tar, new_entry(name, AE_IFDIR, 0), NULL, 0);
}

void tar_add_link(tar_buffer *tar, const char *name, const char *target, bool hard)
{
    struct archive_entry *entry = new_entry(name, hard ? AE_IFREG : AE_IFLNK, 0);
    if (hard)
        archive_entry_set_hardlink(entry, target);
    else
        archive_entry_set_symlink(entry, target);
    write_entry(tar, entry, NULL, 0);
}

void tar_end(tar_buffer *tar)
{
    assert_int_equal(archive_write_free(tar->writer), ARCHIVE_OK);
    tar->writer = NULL;
}

void tar_free(tar_buffer *tar)
{
    free(tar->data);
    *tar = (tar_buffer){0};
}
