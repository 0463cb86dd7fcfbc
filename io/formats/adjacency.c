#include "io/formats/adjacency.h"

#include <stdlib.h>

enum {
    MAX_SLOTS = 1 << 18,
    /* Each field sets a bit in each of four groups. Two lists of fields that miss each other in any
     * group have no field in common. */
    GROUPS = 4,
    GROUP_BITS = 16,
};

typedef struct sf_adjacency_slot {
    uint64_t key, fields; /* The slot is free while `fields` is 0. */
} slot;

/* FNV gives short texts very similar high bits, so the hash is mixed again. */
static uint64_t spread(uint64_t hash)
{
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93U;
    return hash ^ hash >> 32;
}

uint64_t sf_adjacency_field_bits(uint64_t field_hash)
{
    uint64_t hash = spread(field_hash);
    uint64_t bits = 0;
    for (uint64_t group = 0; group < GROUPS; group++, hash /= GROUP_BITS)
        bits |= UINT64_C(1) << (group * GROUP_BITS + hash % GROUP_BITS);
    return bits;
}

static bool may_share_a_field(uint64_t a, uint64_t b)
{
    for (unsigned group = 0; group < GROUPS; group++) {
        if ((uint16_t)((a & b) >> group * GROUP_BITS) == 0)
            return false;
    }
    return true;
}

static slot *find(const sf_adjacency *adjacency, uint64_t key)
{
    for (uint64_t at = key >> 40;; at++) {
        slot *each = &adjacency->slots[at & (adjacency->capacity - 1)];
        if (!each->fields || each->key == key)
            return each;
    }
}

static bool make_room(sf_adjacency *adjacency)
{
    slot *old = adjacency->slots;
    uint32_t old_capacity = adjacency->capacity;
    uint32_t capacity = (uint32_t)sf_clamp(4 * (uint64_t)old_capacity, 1024, MAX_SLOTS);
    slot *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    adjacency->slots = slots;
    adjacency->capacity = capacity;
    adjacency->count = 0;
    adjacency->ignored_bits = capacity == old_capacity ? 4 * adjacency->ignored_bits + 3 : 0;
    for (const slot *each = old; old && each < old + old_capacity; each++) {
        if (each->fields && !(each->key & adjacency->ignored_bits)) {
            *find(adjacency, each->key) = *each;
            adjacency->count++;
        }
    }
    free(old);
    return true;
}

bool sf_adjacency_note(sf_adjacency *adjacency, uint64_t key_hash, uint64_t field_bits)
{
    uint64_t key = spread(key_hash);
    if (key & adjacency->ignored_bits ||
        (2 * adjacency->count >= adjacency->capacity && !make_room(adjacency)))
        return true;
    slot *own = find(adjacency, key);
    if (own->fields && !may_share_a_field(own->fields, field_bits))
        return false;
    adjacency->count += !own->fields;
    *own = (slot){key, own->fields | field_bits};
    return true;
}

/* This is the majority vote of Boyer and Moore. */
static bool is_usual(sf_adjacency *adjacency, uint64_t field_bits)
{
    if (adjacency->usual_lead == 0)
        adjacency->usual_bits = field_bits;
    if (field_bits != adjacency->usual_bits) {
        adjacency->usual_lead--;
        return false;
    }
    /* A sample that has only just taken the lead may be the odd one. */
    return adjacency->usual_lead++ > 0;
}

static bool check(sf_adjacency *adjacency, sf_adjacency_sample sample, bool is_scanned)
{
    uint64_t key = spread(sample.key_hash);
    if (!sf_adjacency_note(adjacency, sample.key_hash, sample.field_bits)) {
        adjacency->unusual[0] = adjacency->unusual[1] = sample;
        adjacency->unusual[1].field_bits = find(adjacency, key)->fields;
        adjacency->unusual_count = (uint32_t)sf_max(adjacency->unusual_count, 2);
        return false;
    }
    if (is_scanned && !is_usual(adjacency, sample.field_bits) && !(key & adjacency->ignored_bits) &&
        adjacency->unusual_count < SF_MAX_UNUSUAL_SAMPLES)
        adjacency->unusual[adjacency->unusual_count++] = sample;
    return true;
}

bool sf_adjacency_check(sf_adjacency *adjacency, sf_adjacency_sample sample, bool is_scanned)
{
    pthread_mutex_lock(&adjacency->lock);
    bool is_adjacent = check(adjacency, sample, is_scanned);
    pthread_mutex_unlock(&adjacency->lock);
    return is_adjacent;
}

uint32_t sf_adjacency_take_unusual(sf_adjacency *adjacency, sf_adjacency_sample *samples)
{
    pthread_mutex_lock(&adjacency->lock);
    uint32_t count = adjacency->unusual_count;
    memcpy(samples, adjacency->unusual, count * sizeof *samples);
    adjacency->unusual_count = 0;
    pthread_mutex_unlock(&adjacency->lock);
    return count;
}

void sf_adjacency_free(sf_adjacency *adjacency)
{
    free(adjacency->slots);
    *adjacency = (sf_adjacency){0};
}
