/* Decides whether a reply is about the same version of a file as the reply that pinned it. It does
 * no I/O and reads no clock.
 *
 * A strong ETag decides alone. Otherwise Last-Modified has to agree too, except on two kinds of
 * server whose dates differ for the same bytes:
 *
 *   replicas   Each has its own date. They are detected when the pinned date returns after another,
 *              which no rewritten file would cause. From then on any date before the pin passes.
 *   clock      The date is always that of the reply. This is detected when it keeps moving.
 *
 * Another ETag is a change if it is dated after the pin. Otherwise it may be a replica's, and
 * io/requests/replicas.h compares the bytes. A listing's ETag gives way to that of the first reply
 * unless something shows a change, since some gateways list other ETags than they serve. */
#ifndef SF_IO_REQUESTS_VALIDATOR_H
#define SF_IO_REQUESTS_VALIDATOR_H

#include "io/transports/reply.h"

/** A file's pinned validator. */
typedef struct {
    sf_validator validator;
    uint64_t disputed_ms; /* when a reply first had another date, or 0 */
    int64_t disputed_s;   /* that date */
    uint32_t listed_s;    /* the date in the listing, or 0 */
    bool is_listed;       /* the validator is a listing's, and no reply has agreed with it yet */
} sf_pin;

/** What has been learnt about the dates and ETags of a dataset's server. It starts as all false. */
typedef struct {
    bool has_replicas, follows_clock;
    bool has_replica_tags; /* two ETags of one file have turned out to have the same bytes */
    bool lists_its_tags;   /* a reply has had the ETag that the listing gave */
} sf_version_habits;

typedef enum {
    SF_VERSION_SAME,
    SF_VERSION_NEW_TAG,
    SF_VERSION_OTHER_TAG, /* it is not dated after the pin */
    SF_VERSION_NEW_INODE,
    SF_VERSION_NEW_DATE,  /* asking again may still reveal replicas */
    SF_VERSION_UNDECIDED, /* the date is the present time, so ask again until it ages or moves */
} sf_version_change;

/** A number that stands for the version, or 0 if the validator tells nothing. */
uint64_t sf_validator_version(const sf_validator *validator);

/** Compare the validator of a reply that was asked for at sent_ms with the pin. A reply that agrees
 * fills in what the pin lacks. */
sf_version_change sf_pin_check(sf_pin *pin, sf_version_habits *habits, const sf_validator *reply,
                               uint64_t sent_ms, uint64_t now_ms);

#endif
