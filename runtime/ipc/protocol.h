/* The messages on the Unix socket between a client and the server. Both run on one machine, so
 * numbers and structs travel as they lie in memory. A feed opens with:
 *
 *   client: OPEN; later START whenever it moves in the stream, and COUNT at most once
 *   server: at times RELAY; WELCOME with the ring, then ARENA; or else REFUSAL or LEAVING
 *
 * Batches, warnings and errors then go through the ring. Before it opens a feed, a client may use
 * another connection to learn what its URLs stand for:
 *
 *   client: LIST or FETCH, in the form of an OPEN with one dataset
 *   server: BUSY each second, at times with a warning; then RESULT with a memfd, or REFUSAL
 *
 * WATCH gets a RESULT too. Before OPEN, LIST or FETCH, the client checks that the server sees the
 * same files as it does:
 *
 *   client: SANDBOX
 *   server: SANDBOX, with a descriptor of its root directory */
#ifndef SF_RUNTIME_IPC_PROTOCOL_H
#define SF_RUNTIME_IPC_PROTOCOL_H

#include "io/formats/sniff.h"
#include "io/locations/access.h"
#include "io/locations/shard_list.h"
#include "runtime/ipc/lane_read.h"
#include "sampler/order.h"
#include "sampler/schedule.h"
#include "sampler/slice.h"

#define SF_PROTOCOL_VERSION 3
#define SF_MAX_MESSAGE_BYTES (2 * SF_GIB)
/* The sources of a mix round their lanes up, and in order 2 each has a cursor of its own.
 * Tokens and buckets need further ones. */
#define SF_MAX_CURSORS (UINT64_C(6) * SF_MAX_LANES)

typedef enum {
    SF_MESSAGE_OPEN = 1,
    SF_MESSAGE_START,
    SF_MESSAGE_COUNT, /* of an epoch's samples, for which the server may have to make an index */
    SF_MESSAGE_WELCOME,
    SF_MESSAGE_ARENA,
    SF_MESSAGE_REFUSAL,
    SF_MESSAGE_LEAVING, /* to make way for a server with the reactor that the client wants */
    SF_MESSAGE_LIST,    /* the shards that the locations stand for, as a packed sf_shard_list */
    SF_MESSAGE_FETCH,   /* the bytes of the first location */
    SF_MESSAGE_PEEK,    /* the same, but at most SF_LIST_HEAD_BYTES of them */
    SF_MESSAGE_BUSY,
    SF_MESSAGE_RESULT,
    SF_MESSAGE_WATCH, /* for the server's status, as JSON */
    SF_MESSAGE_SANDBOX,
    SF_MESSAGE_RELAY, /* with the socket of server/exchange/relay.h, which a client may just close
                       */
} sf_message_type;

/** Goes before each of the client's messages. */
typedef struct {
    uint16_t version, type;
    uint32_t bytes;
} sf_frame;

/** What a process can see and use. See sandbox.h. */
typedef struct {
    uint64_t mount_namespace, mounts_hash, network_namespace;
    uint64_t memory_bytes, address_bytes, file_bytes; /* limits */
    uint64_t is_service;                              /* a server that someone started by hand */
} sf_sandbox;

/** Each of the server's messages. */
typedef struct {
    uint32_t type;
    uint32_t reactor; /* an sf_reactor_kind */
    int64_t pid;
    sf_sandbox sandbox; /* in a SANDBOX message */
    sf_failure failure;
} sf_answer;

/** Settings in which the feeds of one stream may differ. */
typedef struct {
    sf_split split;
    uint64_t end_epoch;   /* nothing is read from this epoch on */
    uint32_t local_ranks; /* how many feeds to expect on this machine */
    uint32_t max_requests;
    uint32_t reactor;       /* the sf_reactor_kind that the client wants */
    uint32_t held_batches;  /* that the client borrows at once */
    uint32_t machines;      /* in the job, or 0 if unknown */
    uint32_t was_served;    /* Its URLs have worked before, so an unknown host is retried. */
    uint64_t job;           /* a hash that the processes of one job have in common; 0 if alone */
    uint64_t process;       /* tells the processes of that job apart */
    uint64_t is_search;     /* it is no trainer, but fetches substitutes for one; see neighbors.h */
    uint64_t address_bytes; /* that the client can still map; 0 if it has no limit */
    uint64_t log_hash;      /* the client's sf_log_setting_hash() */
} sf_feed_spec;

/** Some of a stream's shards, and how to reach them. */
typedef struct {
    sf_access access;
    uint32_t container; /* the sf_container that `format` names, or SF_CONTAINER_UNKNOWN */
    /* Samples that do not meet the requirement are skipped. It comes in both forms of
     * io/formats/fields.h, which are both empty or both not; see sf_dataset_requirement(). */
    const char *requirement, *row_requirement;
    /* The selected top-level names of a row, sorted by strcmp(). A count of 0 selects all. */
    const char *const *fields;
    uint32_t field_count;
    const char *filters;      /* as in io/formats/values/filter.h; empty if there are none */
    const char *buckets;      /* as in io/formats/values/bucket_rule.h; or empty */
    const char *const *index; /* an index, or files with counts */
    uint32_t index_count;
    uint32_t first_shard, shards;
    uint64_t expected_samples; /* that a curriculum has difficulties for, or 0 */
    bool index_is_own;         /* The index gets the caller's headers, whatever its host. */
    bool with_ids;             /* in its samples' descriptors */
} sf_dataset_spec;

/** The form of the dataset's requirement that suits its shards. */
static inline const char *sf_dataset_requirement(const sf_dataset_spec *dataset,
                                                 sf_container container)
{
    return sf_container_has_rows(container) ? dataset->row_requirement : dataset->requirement;
}

/** One source of a mix: a dataset, or a subset of one. A stream that is no mix has one source. */
typedef struct {
    uint32_t dataset, lanes;
    uint64_t seed;
    const uint64_t *ids; /* NULL: the whole dataset */
    uint64_t id_count;
    uint32_t first_cursor; /* of its lanes, in a resume point; set by decoding */
} sf_mix_source_spec;

/** What a stream reads. sharing.c decides which of it two feeds must agree in to share a stream,
 * so a new member here, or in a dataset or source, needs a comparison there. */
typedef struct {
    sf_order_settings order;
    uint64_t memory_bytes; /* 0: automatic */
    uint64_t cache_bytes;
    bool skips_damage;
    const char *cache_folder;    /* may be empty */
    const char *exchange_folder; /* may be empty; the feeds of one stream need not agree in it */
    const char *const *locations;
    const sf_hint *hints; /* for each of them */
    const sf_dataset_spec *datasets;
    uint32_t shards, dataset_count;
    const sf_mix_source_spec *sources; /* one for each source of `weights` */
    sf_weights weights;
    sf_order_settings resume_order; /* set by decoding: `order` with the lanes of all sources */
    uint32_t bucket_cursor;         /* set by decoding: the first cursor of bucket_cursors.h */
} sf_stream_spec;

/** Whether the source's pieces are single samples. Such a source has no windows and no cursors. In
 * order 2, the server may still find that a subset is dense, and give it windows. */
static inline bool sf_mix_source_is_by_sample(const sf_stream_spec *stream,
                                              const sf_mix_source_spec *source)
{
    return source->ids || stream->order.mode >= SF_ORDER_SAMPLES;
}

/** Whether the sources are the bands of a curriculum. With one band, it is simply a subset. */
static inline bool sf_stream_has_bands(const sf_stream_spec *stream)
{
    return stream->weights.sources > stream->dataset_count;
}

/** A shard's name for a message. A number out of range gives the first shard's, since the number
 * may come from shared memory. */
static inline sf_url_label sf_shard_label(const sf_stream_spec *stream, uint32_t shard)
{
    return sf_url_redact(stream->locations[shard < stream->shards ? shard : 0]);
}

/** An OPEN message, and the specs that point into it. */
typedef struct {
    sf_feed_spec feed;
    sf_stream_spec stream;
    uint8_t *message;
    size_t bytes;
    const char **strings;
    sf_dataset_spec *datasets;
    sf_mix_source_spec *sources;
} sf_open_request;

/** The most samples in a slot of the feed's ring. */
static inline uint32_t sf_slot_samples(const sf_feed_spec *feed, const sf_stream_spec *stream)
{
    return stream->order.token_length ? SF_MAX_READ_DOCUMENTS : feed->split.batch_size;
}

/** A START message, which its lane cursors follow. All zero tells the server to stop reading. */
typedef struct {
    uint64_t generation; /* rises with each START, so that the client can skip stale slots */
    uint64_t epoch, position;
    uint64_t cursor_count;
} sf_start;

/** Check the specs and copy them into a new request, which the caller frees. Returns 0 or a
 * negative cause; SF_CAUSE_SETTING names the setting. */
int sf_open_request_encode(sf_open_request *open, const sf_feed_spec *feed,
                           const sf_stream_spec *stream, sf_failure *failure);
/** Check a received message, and fill `open` from it. It takes over `message`, which is from
 * malloc, on failure too. */
int sf_open_request_decode(sf_open_request *open, uint8_t *message, size_t bytes,
                           sf_failure *failure);
/** A zeroed request is left alone. */
void sf_open_request_free(sf_open_request *open);
/** Set was_served, in the message too. */
void sf_open_request_note_served(sf_open_request *open);

#endif
