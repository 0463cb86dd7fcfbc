#include "runtime/server/exchange/relay.h"

#include "io/base/vector.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#define MAX_ANSWER_BYTES (SF_RELAY_MAX_KEYS * (SF_BUNDLE_MAX_BYTES + SF_KIB))

void sf_relay_close(sf_relay *relay)
{
    sf_fd_close(&relay->fd);
    sf_part_buffer_free(&relay->request);
    sf_part_buffer_free(&relay->answer);
    relay->is_busy = false;
}

/* The size of the answer with its length, as far as that is known. */
static size_t expected_bytes(const sf_relay *relay)
{
    uint32_t length = 0;
    if (relay->answer.bytes >= sizeof length)
        memcpy(&length, relay->answer.data, sizeof length);
    return sizeof length + length;
}

/* Send or receive once, without waiting. Returns 0 or errno. */
static int move_bytes(sf_relay *relay, bool is_sending)
{
    sf_part_buffer *answer = &relay->answer;
    size_t expected = expected_bytes(relay);
    if (expected > MAX_ANSWER_BYTES ||
        !sf_vector_reserve(&answer->data, &answer->capacity, expected, 1))
        return ENOMEM;
    ssize_t count =
        is_sending
            ? send(relay->fd, relay->request.data + relay->sent_bytes,
                   relay->request.bytes - relay->sent_bytes, MSG_DONTWAIT | MSG_NOSIGNAL)
            : recv(relay->fd, answer->data + answer->bytes, expected - answer->bytes, MSG_DONTWAIT);
    if (count <= 0)
        return count < 0 ? errno : ECONNRESET;
    *(is_sending ? &relay->sent_bytes : &answer->bytes) += (size_t)count;
    return 0;
}

/* Go on with the current request. Returns whether its answer is complete. */
static bool finish(sf_relay *relay, uint32_t patience_ms)
{
    while (relay->answer.bytes < expected_bytes(relay)) {
        bool is_sending = relay->sent_bytes < relay->request.bytes;
        int number = move_bytes(relay, is_sending);
        if (number != 0 && number != EAGAIN) {
            sf_relay_close(relay);
            return false;
        }
        struct pollfd socket = {relay->fd, is_sending ? POLLOUT : POLLIN, 0};
        if (number == EAGAIN && poll(&socket, 1, (int)patience_ms) == 0)
            return false;
    }
    relay->is_busy = false;
    return true;
}

bool sf_relay_call(sf_relay *relay, sf_part request, sf_part *answer)
{
    if (relay->fd < 0 || (relay->is_busy && !finish(relay, 0)))
        return false;
    relay->request.bytes = relay->sent_bytes = 0;
    sf_part_buffer_free(&relay->answer);
    if (!sf_part_buffer_add(&relay->request, request.data, request.bytes))
        return false;
    relay->is_busy = true;
    return finish(relay, relay->patience_ms) &&
           sf_part_take(&(sf_part){relay->answer.data, relay->answer.bytes}, answer);
}

bool sf_relay_take_word(sf_part *answer, const char *word)
{
    sf_part rest = *answer;
    sf_part first;
    if (!sf_part_take(&rest, &first) || first.bytes != strlen(word) ||
        memcmp(first.data, word, first.bytes) != 0)
        return false;
    *answer = rest;
    return true;
}
