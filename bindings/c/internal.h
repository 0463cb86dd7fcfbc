/* What the files behind shardfeed.h share. */
#ifndef SF_BINDINGS_C_INTERNAL_H
#define SF_BINDINGS_C_INTERNAL_H

#include "bindings/c/shardfeed.h"
#include "io/base/vector.h"
#include "runtime/client/substitutes.h"
#include "runtime/image/decode_pool.h"

struct sf_feed {
    sf_client client;
    sf_neighbors neighbors;
    sf_batch *unfinished;  /* the next one, if a time-out cut its search for substitutes short */
    sf_failure skipped;    /* a sample to warn of, if its cause is not 0 */
    uint32_t warned_shard; /* the latest with damaged headers, plus 1 */

    char *image_field; /* NULL without image settings */
    sf_image_spec image_spec;
    uint32_t image_threads;
    sf_decode_pool *decode_pool;             /* from the first use in this process on */
    sf_decode_pool *substitutes_decode_pool; /* likewise; it has no threads, and so no queue */
    sf_link decoding;                        /* batches whose images have not been awaited */
};

struct sf_batch {
    sf_borrowed borrowed;
    sf_unpacked unpacked;
    sf_gaps mending;
    /* While it is in its feed's `decoding`. */
    sf_link link;
    sf_decode_pool *decode_pool;
    sf_decode_job *decode_job;
};

/** sf_feed_next() with the results of sf_client_borrow(). It leaves the meter to the caller. */
int sf_feed_take(sf_feed *feed, uint32_t timeout_ms, sf_batch **out, sf_failure *failure);
/** Leave the server, until a call needs it again. Borrowed batches stay valid. */
void sf_feed_disconnect(sf_feed *feed);
/** Free a batch that borrows nothing. Takes NULL. */
void sf_batch_free(sf_batch *batch);

/** Check image settings, which may be those of an older or newer header, and apply defaults. */
int sf_image_settings_read(const sf_image_settings *given, sf_image_settings *settings,
                           sf_image_spec *spec, sf_failure *failure);
/** `given` may be NULL. On failure, too, the feed needs sf_feed_close_images(). */
int sf_feed_open_images(sf_feed *feed, const sf_image_settings *given, sf_failure *failure);
void sf_feed_close_images(sf_feed *feed);
/** Does nothing unless they are under way. */
void sf_batch_abandon_images(sf_batch *batch);

/** Copy a caller's struct that starts with its struct_size. Members that it lacks are zero. */
int sf_struct_read(const void *given, size_t min_bytes, void *own, size_t own_bytes,
                   const char *type, sf_failure *failure);

/** Returns rc. If it is negative, `failure` is copied to `err`. */
int sf_report(int rc, const sf_failure *failure, sf_error *err);

/** Copy a caller's settings, which may be those of an older or newer header. */
int sf_settings_read(const sf_settings *given, sf_settings *settings, sf_failure *failure);
/** Who answers a LIST or FETCH message. The caller frees *finding. */
typedef struct sf_resolver {
    int (*ask)(struct sf_resolver *self, sf_message_type type, const sf_open_request *question,
               char **result, size_t *bytes, sf_failure *failure);
} sf_resolver;

/** Apply defaults and the environment, find the shards and check everything. Without an informant
 * it does no I/O, and takes globs, folders and lists for shards. */
int sf_settings_encode(const sf_settings *settings, sf_resolver *resolver, sf_open_request *open,
                       sf_failure *failure);

/** sf_feed_open(), which calls `attend` while it waits. That may be NULL. */
int sf_feed_open_with_callback(const sf_settings *settings, sf_wait_callback *attend, sf_feed **out,
                               sf_error *err);

/** A stream's spec while it is put together, and the memory behind it. */
typedef struct {
    sf_stream_spec stream;
    sf_dataset_spec *datasets;
    sf_shard_list shards;
    sf_feed_spec feed;
    sf_resolver *resolver;
    const char *aws_command;
    sf_strings owned; /* any blocks from malloc */
} sf_draft;

/** Zeroed memory that lasts as long as the draft, or NULL. */
void *sf_draft_allocate(sf_draft *draft, size_t count, size_t item_bytes);
/** Append the shards that a dataset's urls stand for, and fill in its index and its accounts. */
int sf_draft_shards(sf_draft *draft, const sf_settings *settings, sf_dataset_spec *dataset,
                    sf_failure *failure);
/** Set the parts and weights of a draft that has its datasets, which `settings` describe. */
int sf_draft_sources(sf_draft *draft, const sf_settings *settings, const sf_settings *datasets,
                     sf_failure *failure);

typedef struct {
    uint32_t rank, world_size;
    uint32_t local_ranks; /* on this machine; 0 if unknown */
    uint32_t machines;    /* likewise */
} sf_ranks;

int sf_ranks_from_environment(sf_ranks *ranks, sf_failure *failure);
/** Set `job` and `process` in a spec that has its split. `launched` is what the launcher said. */
void sf_identify_job(const sf_ranks *launched, sf_feed_spec *feed);

#endif
