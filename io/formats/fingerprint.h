/* A cheap fingerprint of a shard's content: a hash of its stored bytes in each of three places.
 * States and indexes keep it, so docs/formats.md fixes the places and the hash. */
#ifndef SF_IO_FORMATS_FINGERPRINT_H
#define SF_IO_FORMATS_FINGERPRINT_H

#include "io/base/base.h"

typedef enum {
    SF_FINGERPRINT_HEAD,
    SF_FINGERPRINT_MIDDLE,
    SF_FINGERPRINT_TAIL,
    SF_FINGERPRINT_PLACES,
} sf_fingerprint_place;

typedef struct {
    /* A hash of 0 matches any other. It stands for a place that was not read, or that holds one
     * byte over and over, as padding or the end of an interrupted download does. */
    uint32_t hashes[SF_FINGERPRINT_PLACES];
} sf_fingerprint;

/** The fingerprint of one of a stream's or a dataset's shards. */
typedef struct {
    uint32_t shard;
    sf_fingerprint fingerprint;
} sf_shard_fingerprint;

/* At most so many shards are fingerprinted at the start: of one dataset, and of all the datasets in
 * a state. */
#define SF_MAX_DATASET_FINGERPRINTS 16
#define SF_MAX_STATE_FINGERPRINTS 64

/** Of the places that both fingerprints have a hash for, how many agree and how many differ. */
typedef struct {
    unsigned agreeing, differing;
    sf_fingerprint_place first_differing;
} sf_fingerprint_match;

static inline sf_fingerprint_match sf_fingerprint_compare(const sf_fingerprint *a,
                                                          const sf_fingerprint *b)
{
    sf_fingerprint_match match = {0};
    for (sf_fingerprint_place place = 0; place < SF_FINGERPRINT_PLACES; place++) {
        if (!a->hashes[place] || !b->hashes[place])
            continue;
        if (a->hashes[place] == b->hashes[place])
            match.agreeing++;
        else if (match.differing++ == 0)
            match.first_differing = place;
    }
    return match;
}

/** What an index records of a shard's content. A zeroed one records nothing. */
typedef struct sf_shard_content {
    sf_fingerprint fingerprint;
    /* Where the last member of a plain tar ends, which is where `tar -r` puts the next header. */
    uint64_t members_end;
} sf_shard_content;

static inline bool sf_shard_content_is_known(const sf_shard_content *content)
{
    return content->fingerprint.hashes[SF_FINGERPRINT_HEAD] || content->members_end;
}

#endif
