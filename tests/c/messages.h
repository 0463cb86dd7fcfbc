/* Numbered messages, and an inbox that counts them, for the tests of the exchange. */
#ifndef SF_TESTS_MESSAGES_H
#define SF_TESTS_MESSAGES_H

#include "runtime/server/exchange/carrier.h"
#include "tests/c/support.h"

typedef struct {
    sf_inbox inbox;
    unsigned times[4096]; /* that each number has come */
    unsigned total;
    unsigned limit; /* on the total, if it is not 0 */
} tally;

/** A message is its number, repeated. The caller frees it. */
static inline uint32_t *make_message(uint32_t number, size_t bytes)
{
    uint32_t *words = malloc(bytes);
    for (size_t i = 0; i < bytes / sizeof *words; i++)
        words[i] = number;
    return words;
}

static inline void count_message(tally *counts, const uint8_t *message, size_t bytes)
{
    uint32_t number;
    memcpy(&number, message, sizeof number);
    assert_true(number < SF_COUNT(counts->times));
    assert_true(memcmp(message, message + sizeof number, bytes - sizeof number) == 0);
    counts->times[number]++;
    counts->total++;
}

static inline bool count_messages(sf_inbox *inbox, sf_part messages)
{
    tally *counts = SF_CONTAINER(inbox, tally, inbox);
    if (counts->limit && counts->total >= counts->limit)
        return false;
    for (sf_part message; sf_part_take(&messages, &message);)
        count_message(counts, message.data, message.bytes);
    return true;
}

static inline bool try_send(sf_carrier *carrier, uint32_t number, size_t bytes, uint64_t now_ms)
{
    uint32_t *message = make_message(number, bytes);
    sf_part_buffer list = {0};
    assert_true(sf_part_buffer_add(&list, message, bytes));
    bool works = carrier->send(carrier, (sf_part){list.data, list.bytes}, now_ms);
    sf_part_buffer_free(&list);
    free(message);
    return works;
}

/** Send the numbers from `first` up to `end`, each in a bundle of its own. */
static inline void send_range(sf_carrier *carrier, uint32_t first, uint32_t end, size_t bytes,
                              uint64_t now_ms)
{
    for (uint32_t number = first; number < end; number++)
        assert_true(try_send(carrier, number, bytes, now_ms));
}

/** Returns how many messages have come in all. */
static inline unsigned receive(sf_carrier *carrier, tally *counts, uint64_t now_ms)
{
    counts->inbox.take = count_messages;
    assert_true(carrier->receive(carrier, &counts->inbox, now_ms));
    return counts->total;
}

static inline void assert_each_once(const tally *counts, uint32_t first, uint32_t end)
{
    for (uint32_t number = first; number < end; number++)
        expect(counts->times[number] == 1, "%" PRIu32 " came %u times", number,
               counts->times[number]);
}

#endif
