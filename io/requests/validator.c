#include "io/requests/validator.h"

/* Dates have whole seconds, and a server may read its clock once for each header. */
#define CLOCK_SLACK_S 1
/* A file that is younger may have been written twice within one second, around its listing. */
#define SETTLED_S 60

uint64_t sf_validator_version(const sf_validator *validator)
{
    if (validator->tag && !validator->is_weak)
        return validator->tag;
    return validator->tag ^ (uint64_t)validator->modified << 32;
}

static bool is_dated_now(const sf_validator *validator)
{
    return validator->modified_s > 0 &&
           validator->modified_s >= validator->date_s - CLOCK_SLACK_S &&
           validator->modified_s <= validator->date_s + CLOCK_SLACK_S;
}

static sf_version_change check_date(sf_pin *pin, sf_version_habits *habits,
                                    const sf_validator *reply, uint64_t sent_ms, uint64_t now_ms)
{
    const sf_validator *pinned = &pin->validator;
    if (reply->modified == pinned->modified) {
        /* An earlier request may have been answered just before the file was replaced. */
        habits->has_replicas |= pin->disputed_ms && sent_ms > pin->disputed_ms;
        return SF_VERSION_SAME;
    }
    if (!pin->disputed_ms) {
        pin->disputed_ms = now_ms;
        pin->disputed_s = reply->modified_s;
    }
    if (habits->has_replicas && reply->modified_s >= 0 && reply->modified_s <= pinned->date_s)
        return SF_VERSION_SAME;
    if (!is_dated_now(pinned) || !is_dated_now(reply))
        return SF_VERSION_NEW_DATE;
    habits->follows_clock |= reply->modified_s > pin->disputed_s + CLOCK_SLACK_S;
    return habits->follows_clock ? SF_VERSION_SAME : SF_VERSION_UNDECIDED;
}

static bool is_listed_file(const sf_pin *pin, const sf_version_habits *habits,
                           const sf_validator *reply)
{
    if (!pin->listed_s || reply->modified_s <= 0)
        return !habits->lists_its_tags;
    if (reply->modified_s < (int64_t)pin->listed_s - CLOCK_SLACK_S ||
        reply->modified_s > (int64_t)pin->listed_s + CLOCK_SLACK_S)
        return false;
    return !habits->lists_its_tags || reply->date_s > reply->modified_s + SETTLED_S;
}

sf_version_change sf_pin_check(sf_pin *pin, sf_version_habits *habits, const sf_validator *reply,
                               uint64_t sent_ms, uint64_t now_ms)
{
    sf_validator *pinned = &pin->validator;
    bool has_tags = pinned->tag && reply->tag;
    if (has_tags && pin->is_listed && pinned->tag == reply->tag)
        habits->lists_its_tags = true;
    else if (has_tags && pin->is_listed && is_listed_file(pin, habits, reply))
        pinned->tag = reply->tag;
    if (has_tags && pinned->tag != reply->tag)
        return pinned->date_s > 0 && reply->modified_s > pinned->date_s ? SF_VERSION_NEW_TAG
                                                                        : SF_VERSION_OTHER_TAG;
    pin->is_listed &= !has_tags;
    /* A chmod changes the ctime alone, and some FUSE file systems change the inode alone. */
    if (pinned->inode != reply->inode && pinned->ctime_ns != reply->ctime_ns)
        return SF_VERSION_NEW_INODE;
    if (pinned->modified && reply->modified && (!has_tags || pinned->is_weak || reply->is_weak)) {
        sf_version_change change = check_date(pin, habits, reply, sent_ms, now_ms);
        if (change != SF_VERSION_SAME)
            return change;
    }
    if (!pinned->tag) {
        pinned->tag = reply->tag;
        pinned->is_weak = reply->is_weak;
    }
    if (!pinned->modified) {
        pinned->modified = reply->modified;
        pinned->modified_s = reply->modified_s;
        pinned->date_s = reply->date_s;
    }
    return SF_VERSION_SAME;
}
