#include "runtime/server/exchange_setup.h"

#include "runtime/ipc/message.h"
#include "runtime/server/exchange/exchange.h"
#include "runtime/server/stream/consumer.h"

#include <sys/socket.h>

enum {
    USUAL_LOCAL_RANKS = 8
};

/* A launcher may know of one machine only, while the program numbers its ranks across several. */
static bool may_have_peers(const sf_open_request *open)
{
    const sf_feed_spec *feed = &open->feed;
    return sf_order_has_rounds(&open->stream.order) && !feed->is_search &&
           feed->split.world_size > 1 &&
           (feed->machines != 1 || feed->local_ranks < feed->split.world_size);
}

static uint32_t estimate_machines(const sf_feed_spec *feed)
{
    return feed->machines > 1 ? feed->machines
                              : (uint32_t)sf_max(feed->split.world_size / USUAL_LOCAL_RANKS, 2);
}

int sf_exchange_setup_send_relay(int client_fd, const sf_open_request *open)
{
    int ends[2];
    if (!may_have_peers(open) || *open->stream.exchange_folder || open->feed.machines == 1 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    if (!sf_answer_send(client_fd, &(sf_answer){.type = SF_MESSAGE_RELAY}, &ends[1], 1))
        sf_fd_close(&ends[0]);
    close(ends[1]);
    return ends[0];
}

static bool has_rank(sf_stream *stream, uint32_t rank, uint32_t world_size)
{
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        const sf_split *split = &consumer->spec.split;
        if (!consumer->spec.is_search && split->rank == rank && split->world_size == world_size)
            return true;
    }
    return false;
}

/* Without a launcher, this is the only sign that a job has one machine. */
static bool has_all_ranks(sf_stream *stream, uint32_t world_size)
{
    uint32_t rank = 0;
    while (rank < world_size && has_rank(stream, rank, world_size))
        rank++;
    return rank == world_size;
}

void sf_exchange_setup_offer(sf_stream *stream, const sf_open_request *open, int relay_fd)
{
    const sf_feed_spec *feed = &open->feed;
    if (!stream->channel || !may_have_peers(open)) {
        sf_fd_close(&relay_fd);
    } else if (feed->machines == 0 && has_all_ranks(stream, feed->split.world_size)) {
        sf_fd_close(&relay_fd);
        sf_exchange_withdraw_offers(stream->channel);
    } else if (*open->stream.exchange_folder) {
        sf_exchange_offer_folder(stream->channel, open->stream.exchange_folder,
                                 estimate_machines(feed));
    } else if (relay_fd >= 0) {
        sf_exchange_offer_relay(stream->channel, relay_fd, estimate_machines(feed));
    }
}
