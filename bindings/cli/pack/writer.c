#include "bindings/cli/pack/writer.h"

#include "io/formats/tar/tar_stream.h"
#include "io/locations/pattern.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <zstd.h>

enum {
    STEP_BYTES = 256 * 1024,
    /* A resumed loader starts to decode at a frame, so a compressed shard gets many. zstd looks
     * only 2 MiB back, so frames of this size cost little of the ratio. */
    FRAME_BYTES = 4 * 1024 * 1024,
};

static volatile sig_atomic_t is_interrupted;

void pack_interrupt(int signal_number)
{
    (void)signal_number;
    is_interrupted = true;
}

int pack_check_interrupt(sf_failure *failure)
{
    return is_interrupted ? sf_fail(failure, SF_CAUSE_SYSTEM, "interrupted") : 0;
}

int pack_read_stream(void *context, void *data, size_t bytes, sf_failure *failure)
{
    return sf_tar_stream_read(context, data, bytes, failure);
}

static int fail_writing(const pack_writer *writer, sf_failure *failure)
{
    int number = archive_errno(writer->archive);
    const char *how = number > 0 ? strerror(number) : archive_error_string(writer->archive);
    return sf_fail(failure, SF_CAUSE_SYSTEM, "cannot write %s: %s",
                   pack_output_shard(writer->output, PACK_FINAL, writer->shards - 1).text,
                   how ? how : "libarchive refuses");
}

static la_ssize_t write_all(struct archive *archive, int fd, const uint8_t *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(fd, data + done, bytes - done);
        if (written < 0 && errno != EINTR) {
            archive_set_error(archive, errno, "write");
            return ARCHIVE_FATAL;
        }
        done += written > 0 ? (size_t)written : 0;
    }
    return (la_ssize_t)bytes;
}

/* libarchive calls this with each FRAME_BYTES of the tar, and with the rest at the end. */
static la_ssize_t write_frame(struct archive *archive, void *context, const void *data,
                              size_t bytes)
{
    static uint8_t frame[ZSTD_COMPRESSBOUND(FRAME_BYTES)];
    const pack_writer *writer = context;
    size_t frame_bytes = ZSTD_compress2(writer->compressor, frame, sizeof frame, data, bytes);
    if (ZSTD_isError(frame_bytes)) {
        archive_set_error(archive, 0, "%s", ZSTD_getErrorName(frame_bytes));
        return ARCHIVE_FATAL;
    }
    return write_all(archive, writer->fd, frame, frame_bytes) < 0 ? ARCHIVE_FATAL
                                                                  : (la_ssize_t)bytes;
}

static int open_archive(pack_writer *writer, sf_failure *failure)
{
    struct archive *archive = writer->archive;
    bool is_zstd = writer->output->is_zstd;
    if (is_zstd && !(writer->compressor = ZSTD_createCCtx()))
        return sf_fail_memory(failure);
    if (is_zstd)
        ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
    /* The GNU format stores any name as plain bytes, whatever the locale, and members of any size.
     */
    if (archive_write_set_format_gnutar(archive) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(archive, is_zstd ? FRAME_BYTES : STEP_BYTES) !=
            ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
        (is_zstd ? archive_write_open(archive, writer, NULL, write_frame, NULL)
                 : archive_write_open_fd(archive, writer->fd)) != ARCHIVE_OK)
        return fail_writing(writer, failure);
    return 0;
}

static int begin_shard(pack_writer *writer, sf_failure *failure)
{
    if (sf_pattern_check_total(writer->shards + 1, 0, failure) < 0)
        return SF_CAUSE_SETTING;
    pack_path path = pack_output_shard(writer->output, PACK_STAGED, writer->shards++);
    writer->shard_samples = 0;
    writer->fd = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (writer->fd < 0)
        return sf_fail_errno(failure, errno, "cannot make %s", path.text);
    if (!(writer->archive = archive_write_new())) {
        sf_fd_close(&writer->fd);
        return sf_fail_memory(failure);
    }
    return open_archive(writer, failure);
}

int pack_writer_finish(pack_writer *writer, sf_failure *failure)
{
    if (!writer->archive)
        return 0;
    int rc = archive_write_close(writer->archive) == ARCHIVE_OK ? 0 : fail_writing(writer, failure);
    if (rc == 0 && fsync(writer->fd) < 0)
        rc = sf_fail_errno(failure, errno, "cannot write a shard");
    archive_write_free(writer->archive);
    ZSTD_freeCCtx(writer->compressor);
    writer->archive = NULL;
    writer->compressor = NULL;
    sf_fd_close(&writer->fd);
    return rc;
}

int pack_writer_begin_sample(pack_writer *writer, sf_failure *failure)
{
    int rc = 0;
    if (writer->archive &&
        (writer->shard_samples == writer->max_samples ||
         (uint64_t)archive_filter_bytes(writer->archive, 0) >= writer->max_bytes))
        rc = pack_writer_finish(writer, failure);
    if (rc == 0 && !writer->archive)
        rc = begin_shard(writer, failure);
    writer->shard_samples++;
    writer->samples++;
    return rc;
}

int pack_writer_add(pack_writer *writer, const char *name, uint64_t bytes, pack_reader *read,
                    void *context, sf_failure *failure)
{
    static uint8_t step[STEP_BYTES];
    struct archive_entry *entry = archive_entry_new();
    if (!entry)
        return sf_fail_memory(failure);
    writer->files++;
    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)bytes);
    int rc = archive_write_header(writer->archive, entry) == ARCHIVE_OK
                 ? pack_check_interrupt(failure)
                 : fail_writing(writer, failure);
    archive_entry_free(entry);
    while (rc == 0 && bytes > 0) {
        size_t count = sf_min(bytes, sizeof step);
        bytes -= count;
        if ((rc = read(context, step, count, failure)) == 0)
            rc = archive_write_data(writer->archive, step, count) == (la_ssize_t)count
                     ? pack_check_interrupt(failure)
                     : fail_writing(writer, failure);
    }
    return rc == 0 && archive_write_finish_entry(writer->archive) != ARCHIVE_OK
               ? fail_writing(writer, failure)
               : rc;
}
