/* shardfeed streams shards of WebDataset tar, Parquet or JSON Lines into training, in one order on
 * any number of ranks.
 *
 *     const char *url = "http://host/train-{0000..1023}.tar";
 *     sf_settings settings = {
 *         .struct_size = sizeof settings, .urls = &url, .url_count = 1, .batch_size = 64};
 *     sf_feed *feed;
 *     sf_batch *batch;
 *     sf_error err;
 *     int rc = sf_feed_open(&settings, &feed, &err);
 *     while (rc == 0 || rc == SF_ETIMEOUT) {
 *         if ((rc = sf_feed_next(feed, 1000, &batch, &err)) == 0) {
 *             train(batch);
 *             sf_batch_release(batch);
 *         }
 *     }
 *     sf_feed_close(feed);
 *
 * A feed and its batches belong to one thread at a time; different feeds are independent. The
 * library neither prints nor exits. Wherever `err` appears it may be NULL, and is filled only on
 * failure. */
#ifndef SHARDFEED_H
#define SHARDFEED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef SF_BUILDING_SHARED
#define SF_API __attribute__((visibility("default")))
#else
#define SF_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SF_END = 1,       /* the epoch is over */
    SF_ETIMEOUT = -1, /* nothing yet; call again */
    SF_ESETTING = -2, /* a setting or a call is impossible */
    SF_ESOURCE = -3,  /* a shard cannot be read */
    SF_EDATA = -4,    /* a shard is damaged or of no known format, or the dataset is empty */
    SF_ESYSTEM = -5,  /* this machine refused something */
};

typedef struct {
    int code;
    char message[1020]; /* names the shard or setting, and the cause; never a credential */
} sf_error;

typedef enum {
    SF_SHUFFLE_PIECES,  /* byte ranges of all shards, and the samples within each */
    SF_SHUFFLE_SHARDS,  /* whole shards, and the samples within windows of them */
    SF_SHUFFLE_NONE,    /* storage order */
    SF_SHUFFLE_SAMPLES, /* all samples uniformly, each with a request of its own; needs an index */
} sf_shuffle;

/** What to do when the last global batch of an epoch is short. */
typedef enum {
    SF_TAIL_PAD,   /* even it out over the ranks with fewer than world_size repeats */
    SF_TAIL_DROP,  /* leave it out */
    SF_TAIL_EXACT, /* no repeats, so some ranks may take one step fewer */
} sf_tail;

/** What to do about damage in a shard or an image. Any other fault is retried, or is an error. */
typedef enum {
    SF_ON_ERROR_RAISE,
    SF_ON_ERROR_SKIP, /* leave out the samples at it, the same ones on each rank and in each run */
} sf_on_error;

typedef enum {
    SF_WEIGHT_PER_DATASET, /* a weight is a share of the samples */
    SF_WEIGHT_PER_SHARD,   /* it is multiplied by the dataset's number of shards, as in open_clip */
} sf_weighting;

/** From so many samples since the start of epoch 0 on, a mix has these weights. */
typedef struct {
    uint64_t from_sample;
    const double *weights; /* one for each dataset; only their ratios count */
} sf_mix_step;

/** From so many samples on, a curriculum admits the samples up to this difficulty. */
typedef struct {
    uint64_t from_sample;
    double highest_difficulty;
} sf_curriculum_step;

typedef enum {
    SF_CROP_RANDOM, /* as torchvision's RandomResizedCrop */
    SF_CROP_CENTER, /* as its Resize and CenterCrop */
    SF_CROP_NONE,   /* the whole image is resized */
} sf_crop_kind;

typedef enum {
    SF_INTERPOLATION_BILINEAR,
    SF_INTERPOLATION_BICUBIC,
    SF_INTERPOLATION_NEAREST,
} sf_interpolation;

typedef enum {
    SF_LAYOUT_NCHW,
    SF_LAYOUT_NHWC,
} sf_layout;

/** How to turn a JPEG, PNG or WebP field into RGB; see docs/images.md. Zero means the default. */
typedef struct {
    size_t struct_size; /* sizeof(sf_image_settings) */
    const char *field;  /* or alternatives, as in "jpg;png"; required */
    uint32_t height;    /* required */
    uint32_t width;     /* default: the height */
    sf_crop_kind crop;
    sf_layout layout;
    double scale[2];  /* the least and most of the area in a random crop; default 0.08 and 1 */
    double ratio[2];  /* the same for its width over its height; default 3/4 and 4/3 */
    uint32_t resize;  /* the shorter side before a centre crop; default: 8/7 of the larger size */
    uint32_t threads; /* default: none, so sf_feed_await_images() does the work */
    float mean[3], std[3];  /* with either, floats: (v / 255 - mean) / std; otherwise bytes */
    bool no_flip;           /* by default half of the random crops are mirrored */
    bool full_scale;        /* never decode a JPEG at a reduced scale */
    uint64_t max_pixels;    /* a larger image counts as damaged; default 178,956,970 */
    uint64_t flip;          /* if not zero, half of the images are mirrored, whatever the crop */
    uint64_t interpolation; /* an sf_interpolation */
} sf_image_settings;

/** Zero means the default. New members are only ever added at the end. */
typedef struct sf_settings {
    size_t struct_size; /* sizeof(sf_settings) */

    const char *const *urls; /* each a URL, path, pattern, folder or list; see docs/sources.md */
    size_t url_count;
    const char *const *headers; /* each "Name: value"; sent to the shards' own origins only */
    size_t header_count;

    uint32_t batch_size; /* for this rank; required */
    uint32_t rank;
    uint32_t world_size; /* default: this and rank come from sf_detect_rank() */
    sf_tail tail;

    /* The order depends on these, the shards and the global batch size alone. */
    uint64_t seed;
    sf_shuffle shuffle;
    uint32_t lanes;       /* a power of two; default: a loaded state's, or else automatic */
    uint64_t piece_bytes; /* default: automatic */
    uint64_t epoch_size;  /* samples of all ranks together; default: one pass */

    uint64_t memory_bytes;     /* for all feeds that share these reads; default: automatic */
    uint32_t max_requests;     /* in flight to one host from this machine; default 32 */
    uint32_t stall_timeout_ms; /* until a silent request is retried; default 30 s */
    uint32_t retry_timeout_ms; /* until a request that keeps failing is an error; default 600 s */
    uint64_t end_epoch;        /* read nothing from this epoch on; default: no end */

    const char *server_program; /* to start if no server answers; default: shardfeed in PATH */

    /* Each a field or alternatives, as in "jpg;png". A sample that lacks one is left out of the
     * order. */
    const char *const *required_fields;
    size_t required_field_count;
    size_t
        held_batches; /* borrowed at once, for which memory is set aside; default 1, at most 64 */
    /* From shardfeed index, or files with counts: a URL, path or pattern. Where an index is needed
     * and not given, local shards and remote ones under 1 GiB are indexed on demand. */
    const char *index;
    /* Only these samples, by their places in storage order. Needs an index. */
    const uint64_t *subset;
    size_t subset_count;

    /* A mix takes the place of `urls`, and needs epoch_size. Of each of its datasets only urls,
     * headers, required_fields, index, subset, with_ids, format, fields, filters, config and split
     * count. Steps rise from sample 0. */
    const struct sf_settings *const *mix;
    size_t mix_count;
    const sf_mix_step *mix_steps;
    size_t mix_step_count;
    sf_weighting weighting;

    /* A curriculum: a difficulty for each sample of the dataset, or of the subset, and steps that
     * rise from sample 0. Needs an index. epoch_size defaults to difficulty_count. */
    const double *difficulty;
    size_t difficulty_count;
    const sf_curriculum_step *curriculum;
    size_t curriculum_step_count;

    uint64_t cache_bytes; /* of shards on the local disk, for all jobs together; default: none */
    /* A shell command that prints S3's keys as a credential_process does, for when neither the
     * environment nor the profile has any. Default: SHARDFEED_AWS_KEY_COMMAND. */
    const char *aws_key_command;
    sf_on_error on_error;
    const sf_image_settings *image; /* for sf_feed_decode_images() */
    uint64_t with_ids;              /* if not zero, sf_batch_id() works; needs an index */
    /* The version of the order, 1 or 2. Default: that of a loaded state, or else 2. */
    uint64_t order;

    const char *format; /* "tar", "parquet" or "jsonl"; default: from the names and contents */
    /* The fields that a row of Parquet or JSON Lines is read with, each a name or alternatives.
     * Default: all. Required fields are read too, an image's field is not, and a tar's sample
     * always has all of its own. A Parquet file that lacks one is an error, unless the field is
     * required.
     */
    const char *const *fields;
    size_t field_count;
    const char *filters;        /* JSON, as in [["score", ">=", 3]]; see docs/filters.md */
    const char *config, *split; /* of a Hub repository or a local copy of one */
    /* A shell command that prints the credentials of the service whose name is added to it, for
     * when nothing else gives any; see docs/stores.md. Default: SHARDFEED_KEY_COMMAND. */
    const char *key_command;
    /* JSON, as in {"by": "json.seconds", "edges": [2, 5]}; see docs/buckets.md. A dataset of a mix
     * may have its own, with as many buckets. */
    const char *buckets;
} sf_settings;

typedef struct sf_feed sf_feed;
typedef struct sf_batch sf_batch;

/** Check the settings and connect to this machine's server, starting it if need be. Nothing in
 * `settings` is used afterwards. It waits while remote lists and listings are read. Shards are
 * examined in the background, so their errors come from sf_feed_next(). Returns 0 or a negative
 * code; unless 0, *out is NULL. */
SF_API int sf_feed_open(const sf_settings *settings, sf_feed **out, sf_error *err);

/** Batches that are still borrowed stay valid. `feed` may be NULL. */
SF_API void sf_feed_close(sf_feed *feed);

/** Borrow the next batch, waiting at most timeout_ms (0 polls) or until a signal is handled.
 * Reaching a new server, after a failure or the old one's death, may take longer.
 *
 * Returns 0; SF_END once after each epoch's last batch, upon which the next call begins the next
 * epoch; SF_ETIMEOUT (call again); or another negative code. After a failure the feed keeps its
 * position, and a further call tries again from there. Unless 0, *out is NULL.
 *
 * Several batches may be borrowed at once and released in any order. All batches from the
 * oldest borrowed one on count against memory_bytes, and there may be at most 64 of them. */
SF_API int sf_feed_next(sf_feed *feed, uint32_t timeout_ms, sf_batch **out, sf_error *err);

/** Continue after `position` samples, of all ranks together, of `epoch`. Moving to the current
 * position is free. Without an index, moving into an epoch may have to read the samples before the
 * position. A position does not say which order it was counted in, so one above 0 gives a warning
 * unless `order` is set or a state has been loaded. */
SF_API int sf_feed_seek(sf_feed *feed, uint64_t epoch, uint64_t position, sf_error *err);

/** The position after the batches handed over so far. The epoch advances with its last batch. */
SF_API uint64_t sf_feed_epoch(const sf_feed *feed);
SF_API uint64_t sf_feed_position(const sf_feed *feed);

/** Describe that position as JSON, in a string that the caller passes to free(). Before the first
 * batch this waits for the shards to be examined, as sf_feed_next() does, and may return
 * SF_ETIMEOUT or their error. Unless 0, *json is NULL. */
SF_API int sf_feed_save_state(sf_feed *feed, uint32_t timeout_ms, char **json, sf_error *err);

/** Continue from a state, which may come from any rank, world size and batch size, and from Python.
 * Where `order` or `lanes` is 0, the feed takes the state's. Borrowed batches stay valid.
 * A JSON list of the states of several ranks at one step gives each lane its best cursor.
 * Waits as sf_feed_save_state() does. A state that is damaged, or from other shards or order
 * settings, gives SF_ESETTING. After any failure the feed keeps its position. */
SF_API int sf_feed_load_state(sf_feed *feed, const char *json, size_t bytes, uint32_t timeout_ms,
                              sf_error *err);

/** The samples of an epoch, of all ranks together. Waits as sf_feed_save_state() does, also while
 * an index is made on demand. Gives SF_ESETTING if that would take an index that cannot be had. */
SF_API int sf_feed_count(sf_feed *feed, uint32_t timeout_ms, uint64_t *samples, sf_error *err);

/** The share, from 0 to 1, of a mix's dataset in one of its steps. Both must exist. */
SF_API double sf_feed_share(const sf_feed *feed, size_t step, size_t dataset);

/** The next warning not yet seen, or NULL. It is valid until the next call on the feed. */
SF_API const char *sf_feed_warning(sf_feed *feed);

/** Counters are those of all feeds that share this one's reads, since their server started. */
typedef struct {
    size_t struct_size; /* set this to sizeof(sf_stats) */
    int64_t server_pid;
    const char *io;              /* "io_uring" or "epoll" */
    uint64_t requests;           /* sent, retries included */
    uint64_t retries;            /* high: the network or the host is failing */
    uint64_t throttled;          /* replies of 429 and 503; high: lower max_requests */
    uint64_t bytes_fetched;      /* far above the dataset each epoch: raise memory_bytes */
    uint64_t bytes_direct;       /* of those, received straight into shared memory */
    uint64_t memory_bytes;       /* shared memory in use */
    uint64_t memory_limit_bytes; /* 0 until the shards have been examined */
    uint64_t skipped;          /* this feed's share of the samples left out for fields or damage */
    uint64_t bytes_from_cache; /* read from the disk cache, and so not fetched */
    uint64_t requests_in_flight, request_limit; /* of the busiest host; the limit is 0 in a pause */
    double bytes_per_second; /* this, the other rate and the share are of the last seconds */

    /* This feed's own, from its first batch on. */
    uint64_t samples;
    double samples_per_second;
    double network_seconds; /* waiting in sf_feed_next() */
    double worker_seconds;  /* waiting in sf_feed_await_images() */
    double trainer_seconds; /* the rest */
    double waiting_share;
    const char *bottleneck; /* "network", "workers" or "trainer" */
    const char *verdict;    /* the same as a sentence, with the remedy */
} sf_stats;

SF_API int sf_feed_stats(sf_feed *feed, sf_stats *stats, sf_error *err);

/** One member of a tar's sample, or one field of a row. For a row, the data are of use only if the
 * field is a string, binary or a media file; sf_batch_value() gives every type. */
typedef struct {
    const char *name; /* a member's extension, lower-cased: "jpg", "seg.png"; a row's as written */
    const void *data; /* read-only; aligned to 512 bytes in a tar, and to 8 in a row */
    size_t bytes;
} sf_field;

/** Each comment says which members of sf_value hold the value. Later libraries may add types. */
typedef enum {
    SF_TYPE_MISSING, /* there is no such field or member */
    SF_TYPE_NULL,
    SF_TYPE_BOOL,      /* `integer`: 0 or 1 */
    SF_TYPE_INT,       /* `integer` */
    SF_TYPE_UINT,      /* `integer`, cast to uint64_t */
    SF_TYPE_FLOAT,     /* `real` */
    SF_TYPE_BYTES,     /* `data`; every member of a tar has this type */
    SF_TYPE_TEXT,      /* `data`: UTF-8, which is not terminated */
    SF_TYPE_MEDIA,     /* `data`: the file in one of the Hub's image, audio or video structs */
    SF_TYPE_LIST,      /* see sf_value_take() */
    SF_TYPE_ARRAY,     /* the same, and `data` is a C array of numbers of the type `element` */
    SF_TYPE_STRUCT,    /* see sf_value_take() and sf_value_member() */
    SF_TYPE_MAP,       /* the same */
    SF_TYPE_DATE,      /* `integer`: days since 1970 */
    SF_TYPE_TIME,      /* `integer`: seconds since midnight, times 10 to the power of `decimals` */
    SF_TYPE_DURATION,  /* `integer`, in the same unit */
    SF_TYPE_TIMESTAMP, /* the same since 1970; `data` is the name of its time zone, or empty */
    SF_TYPE_DECIMAL,   /* `data`: big-endian two's complement, of which `decimals` are a fraction */
    SF_TYPE_UUID,      /* `data`: 16 bytes */
    SF_TYPE_BIG_INT,   /* `data`: the decimal text of an integer beyond 64 bits */
} sf_type;

typedef enum {
    SF_NUMBER_INT8,
    SF_NUMBER_INT16,
    SF_NUMBER_INT32,
    SF_NUMBER_INT64,
    SF_NUMBER_UINT8,
    SF_NUMBER_UINT16,
    SF_NUMBER_UINT32,
    SF_NUMBER_UINT64,
    SF_NUMBER_FLOAT16,
    SF_NUMBER_FLOAT32,
    SF_NUMBER_FLOAT64,
} sf_number_type;

/** A field's value, or a value within one. It needs no freeing. */
typedef struct {
    sf_type type;
    sf_number_type element;
    int64_t integer, decimals;
    double real;
    const void *data; /* read-only, aligned to 8 bytes */
    size_t bytes;     /* of `data` */
} sf_value;

/* What these return is valid until sf_batch_release(). `sample` must be below sf_batch_size(). */

SF_API size_t sf_batch_size(const sf_batch *batch);
/** The bytes that the tar has, usually UTF-8. For a row it is "SHARD/STEM/N"; see docs/rows.md. */
SF_API const char *sf_batch_key(const sf_batch *batch, size_t sample);
/** Whether the sample is a repeat, which evens out a last batch or stands in for a damaged one. */
SF_API bool sf_batch_is_pad(const sf_batch *batch, size_t sample);
/** The sample's position in its epoch, the same on any number of ranks. A sample that stands in for
 * a damaged one has that one's position. */
SF_API uint64_t sf_batch_position(const sf_batch *batch, size_t sample);
/** The sample's position in its dataset's storage order, as `subset` takes it. Needs with_ids. */
SF_API uint64_t sf_batch_id(const sf_batch *batch, size_t sample);
/** The bucket of all the batch's samples, or 0 without `buckets`. */
SF_API uint32_t sf_batch_bucket(const sf_batch *batch);
SF_API size_t sf_batch_field_count(const sf_batch *batch, size_t sample);
/** Fields come in their stored order. `index` must be below sf_batch_field_count(). */
SF_API sf_field sf_batch_field(const sf_batch *batch, size_t sample, size_t index);
/** The named field, or the first that the sample has of several, as in "jpg;png". Its data is NULL
 * if there is none. Case counts only in a row, and there a null is a field like any other. */
SF_API sf_field sf_batch_find(const sf_batch *batch, size_t sample, const char *name);
/** The sample as it stands in its shard: whole tar members, with their headers and padding. For a
 * row it returns NULL, and sets *bytes to 0. */
SF_API const void *sf_batch_tar(const sf_batch *batch, size_t sample, size_t *bytes);

/** As sf_batch_field() and sf_batch_find(), with the field's type. */
SF_API sf_value sf_batch_value(const sf_batch *batch, size_t sample, size_t index);
SF_API sf_value sf_batch_find_value(const sf_batch *batch, size_t sample, const char *name);
/** The items of a list or an array, the members of a struct or the entries of a map; otherwise 0.
 */
SF_API size_t sf_value_count(sf_value value);
/** Move the first item of *rest, which is a list, an array, a struct or a map, to *item. A struct
 * gives each member's name and then its value, and a map each key and then its value. Returns false
 * if no item is left, or if *rest has another type. */
SF_API bool sf_value_take(sf_value *rest, sf_value *item);
/** The member of a struct with this name, or the value of a map with this key. Its type is
 * SF_TYPE_MISSING if there is none, or if `value` has another type, so calls can be nested. */
SF_API sf_value sf_value_member(sf_value value, const char *name);

/** The bytes of one decoded image, or 0 if the feed has no image settings. */
SF_API size_t sf_feed_image_bytes(const sf_feed *feed);

/** Have the feed's threads decode a batch's images into `pixels`, which has room for
 * sf_batch_size() of them, aligned for floats, and stays until they have been awaited or the batch
 * is released. It does not wait, so later batches can be under way while one is trained on. A
 * sample without the field gives SF_EDATA. */
SF_API int sf_feed_decode_images(sf_feed *feed, sf_batch *batch, void *pixels, sf_error *err);

/** Wait for those images. Returns 0, SF_ETIMEOUT (call again) or another negative code.
 * With SF_ON_ERROR_SKIP, a sample whose image is damaged gives way, in all its fields, to a pad
 * from another step, so read keys and fields afterwards. If no good one is in reach, that is
 * SF_EDATA. */
SF_API int sf_feed_await_images(sf_feed *feed, sf_batch *batch, uint32_t timeout_ms, sf_error *err);

/** Return the batch's memory, and cancel its images that are not decoded yet. `batch` may be NULL.
 */
SF_API void sf_batch_release(sf_batch *batch);

/** The rank and world size that torchrun, mpirun or srun gave this process, or else 0 and 1.
 * A WORLD_SIZE above 1 without a rank gives SF_ESETTING. */
SF_API int sf_detect_rank(uint32_t *rank, uint32_t *world_size, sf_error *err);

/** Read "4096", "512MiB", "1.5 GB" and the like. K, M, G and T alone are powers of 1024. */
SF_API int sf_size_parse(const char *text, uint64_t *bytes, sf_error *err);

SF_API const char *sf_version(void);

#ifdef __cplusplus
}
#endif

#endif
