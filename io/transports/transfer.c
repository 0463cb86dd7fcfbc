#include "io/transports/transfer.h"

#include <inttypes.h>

sf_range_text sf_transfer_range(const sf_transfer *transfer)
{
    sf_range_text range;
    int bytes = snprintf(range.text, sizeof range.text, "%" PRIu64 "-", transfer->offset);
    if (transfer->bytes != SF_UNKNOWN)
        snprintf(range.text + bytes, sizeof range.text - (size_t)bytes, "%" PRIu64,
                 transfer->offset + transfer->bytes - 1);
    return range;
}

/* A trickle over HTTP does not count as activity. Any byte of a file or a pipe does. */
static void note_activity(sf_transfer *transfer, uint64_t bytes)
{
    transfer->quiet_bytes += bytes;
    if (transfer->quiet_bytes >= SF_MIN_PROGRESS_BYTES || !transfer->reply.status) {
        transfer->active_ms = sf_reactor_now_ms(transfer->reactor);
        transfer->quiet_bytes = 0;
    }
}

void sf_transfer_stored(sf_transfer *transfer, uint64_t bytes)
{
    note_activity(transfer, bytes);
    transfer->body_bytes -= bytes;
    transfer->stored_bytes += bytes;
    transfer->stored(transfer, bytes);
}

size_t sf_transfer_take(sf_transfer *transfer, const uint8_t *data, size_t bytes)
{
    uint64_t skipped = sf_min(bytes, transfer->skip_bytes);
    uint64_t stored = sf_min(bytes - skipped, transfer->body_bytes);
    transfer->skip_bytes -= skipped;
    note_activity(transfer, skipped);
    if (!transfer->sink)
        memcpy(sf_transfer_space(transfer), data + skipped, stored);
    int rc = transfer->sink ? transfer->sink(transfer, data + skipped, stored) : 0;
    if (rc < 0) {
        transfer->outcome = SF_OUTCOME_FATAL;
        return 0;
    }
    transfer->is_paused = rc == SF_PENDING;
    sf_transfer_stored(transfer, stored);
    return skipped + stored;
}
