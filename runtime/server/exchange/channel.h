/* A channel carries messages from a stream to the streams with the same key on other machines.
 *
 * Messages are opaque bytes. They may be lost, repeated, reordered or damaged, and may come from
 * another job of the same user that has the same key. A channel never returns its own messages. One
 * that joins late first gets the recent messages of the others, as far as they are still kept.
 *
 * All calls and callbacks are on the reactor's thread, and no call blocks or runs a callback. */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_CHANNEL_H
#define SF_RUNTIME_SERVER_EXCHANGE_CHANNEL_H

#include "io/base/base.h"

#define SF_CHANNEL_MAX_MESSAGE_BYTES SF_MIB

typedef enum {
    SF_CHANNEL_CLOSED,  /* Nothing carries messages now, so nobody should wait for a peer. */
    SF_CHANNEL_OPENING, /* A transport is being tried, which usually takes milliseconds. */
    SF_CHANNEL_OPEN,
} sf_channel_state;

/** The callbacks may publish and await, but must not close the channel. */
typedef struct {
    /** `message` is borrowed for the call, and has no alignment. */
    void (*received)(void *owner, const uint8_t *message, size_t bytes);
    /** The state has been set. Each call with SF_CHANNEL_OPEN means that earlier messages may have
     * reached nobody, even if the channel was open before. */
    void (*changed)(void *owner, sf_channel_state state);
    void *owner;
} sf_channel_listener;

typedef struct sf_channel sf_channel;

/** The functions below describe these. */
typedef struct {
    void (*join)(sf_channel *channel, uint64_t key);
    bool (*publish)(sf_channel *channel, const void *message, size_t bytes);
    void (*await)(sf_channel *channel, bool awaited);
    void (*close)(sf_channel *channel);
} sf_channel_ops;

/** An implementation embeds this, sets `ops`, and keeps `state` up to date. The state may go from
 * closed to opening without a call of `changed`. */
struct sf_channel {
    const sf_channel_ops *ops;
    sf_channel_state state;
    sf_channel_listener listener;
    const char *problem; /* NULL, or why a transport that the user has set could not be used */
};

/** Start to carry the messages of `key`, a hash of all that they depend on. Call it once. Until
 * then the channel is closed; on return it may be opening. */
static inline void sf_channel_join(sf_channel *channel, uint64_t key, sf_channel_listener listener)
{
    channel->listener = listener;
    channel->ops->join(channel, key);
}

/** Copy a message of 1 to SF_CHANNEL_MAX_MESSAGE_BYTES bytes, and send it soon. Small messages
 * travel together. Returns false, and drops it, if the channel is not open or its queue is full. */
static inline bool sf_channel_publish(sf_channel *channel, const void *message, size_t bytes)
{
    return channel->ops->publish(channel, message, bytes);
}

/** Say whether a message is awaited. While one is, it arrives within tens of milliseconds in a
 * small job, and about half a second on 64 machines. Otherwise it takes up to a second more.
 * Repeating a value costs nothing. */
static inline void sf_channel_await(sf_channel *channel, bool awaited)
{
    channel->ops->await(channel, awaited);
}

/** Free the channel. No callback follows. `channel` may be NULL. */
static inline void sf_channel_close(sf_channel *channel)
{
    if (channel)
        channel->ops->close(channel);
}

#endif
