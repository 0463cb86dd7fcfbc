#include "io/transports/addresses.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    REFRESH_MS = 60000,
    AVOID_MS = 60000,
    MIN_GAP_MS = 250, /* between two look-ups, so that all waiting requests see a failure */
};

/* getaddrinfo() cannot be cancelled, so whichever of the two threads lets go last frees this. */
typedef struct sf_lookup {
    atomic_int holders;
    char name[sizeof((sf_url *)0)->origin];
    int error; /* this and `found` are valid once the reactor's thread is the only holder */
    sf_route found;
} sf_lookup;

uint32_t sf_route_find(const sf_route *route, const sf_address *address)
{
    uint32_t at = 0;
    while (at < route->count && strcmp(route->each[at].text, address->text) != 0)
        at++;
    return at;
}

static int find(const char *name, int flags, sf_route *found)
{
    struct addrinfo *list;
    int error = getaddrinfo(
        name, NULL, &(struct addrinfo){.ai_flags = flags, .ai_socktype = SOCK_STREAM}, &list);
    for (const struct addrinfo *at = error ? NULL : list; at && found->count < SF_MAX_ADDRESSES;
         at = at->ai_next) {
        sf_address own;
        /* libcurl cannot be handed an address with a zone, and so looks those up itself. */
        if (getnameinfo(at->ai_addr, at->ai_addrlen, own.text, sizeof own.text, NULL, 0,
                        NI_NUMERICHOST) == 0 &&
            !strchr(own.text, '%') && sf_route_find(found, &own) == found->count)
            found->each[found->count++] = own;
    }
    if (!error)
        freeaddrinfo(list);
    return error;
}

static void release(sf_lookup *lookup)
{
    if (lookup && atomic_fetch_sub(&lookup->holders, 1) == 1)
        free(lookup);
}

static void *look_up(void *argument)
{
    sf_lookup *lookup = argument;
    lookup->error = find(lookup->name, 0, &lookup->found);
    release(lookup);
    return NULL;
}

static void adopt(sf_addresses *addresses, const sf_route *found)
{
    const sf_addresses earlier = *addresses;
    addresses->known = *found;
    for (uint32_t i = 0; i < found->count; i++) {
        uint32_t at = sf_route_find(&earlier.known, &found->each[i]);
        addresses->avoided_until_ms[i] =
            at < earlier.known.count ? earlier.avoided_until_ms[at] : 0;
    }
    if (earlier.known.count == 0)
        addresses->prefers_ipv6 = sf_address_is_ipv6(found->each);
}

/* Returns false if the name needs a look-up. As in libcurl, localhost never does. */
static bool find_at_once(const char *name, sf_route *found)
{
    const char *dot = strrchr(name, '.');
    if (strcasecmp(dot ? dot + 1 : name, "localhost") == 0) {
        *found = (sf_route){2, {{"127.0.0.1"}, {"::1"}}};
        return true;
    }
    /* Only libcurl understands escapes in a name. */
    return strchr(name, '%') || find(name, AI_NUMERICHOST, found) == 0;
}

static void start_lookup(sf_addresses *addresses, const sf_url *url, uint64_t now_ms)
{
    addresses->started_ms = now_ms;
    addresses->due_ms = now_ms + MIN_GAP_MS;
    addresses->error = EAI_MEMORY;
    sf_lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return;
    int bracket = *url->authority == '[';
    snprintf(lookup->name, sizeof lookup->name, "%.*s", (int)url->host_bytes - 2 * bracket,
             url->authority + bracket);
    atomic_init(&lookup->holders, 2);
    addresses->lookup = lookup;
    pthread_t thread;
    if (find_at_once(lookup->name, &lookup->found))
        atomic_store(&lookup->holders, 1);
    else if (pthread_create(&thread, NULL, look_up, lookup) == 0)
        pthread_detach(thread);
    else
        look_up(lookup);
}

static void end_lookup(sf_addresses *addresses, uint64_t now_ms)
{
    addresses->error = addresses->lookup->error;
    addresses->due_ms = now_ms + (addresses->error ? MIN_GAP_MS : REFRESH_MS);
    if (!addresses->error)
        adopt(addresses, &addresses->lookup->found);
    sf_addresses_clear(addresses);
}

/* The family that has last worked comes first, and its addresses take turns. */
static void choose(sf_addresses *addresses, uint64_t now_ms, sf_route *route)
{
    const sf_route *known = &addresses->known;
    sf_route families[2] = {0};
    bool has_sound = false;
    for (uint32_t i = 0; i < known->count; i++)
        has_sound |= addresses->avoided_until_ms[i] <= now_ms;
    for (uint32_t i = 0; i < known->count; i++) {
        sf_route *own = &families[sf_address_is_ipv6(&known->each[i]) != addresses->prefers_ipv6];
        if (!has_sound || addresses->avoided_until_ms[i] <= now_ms)
            own->each[own->count++] = known->each[i];
    }
    route->count = 0;
    for (const sf_route *own = families; own < families + SF_COUNT(families); own++) {
        for (uint32_t i = 0; i < own->count; i++)
            route->each[route->count++] = own->each[(addresses->turn + i) % own->count];
    }
    addresses->turn++;
}

sf_name_status sf_addresses_route(sf_addresses *addresses, const sf_url *url, uint64_t patience_ms,
                                  sf_route *route, sf_failure *failure)
{
    uint64_t now_ms = sf_now_ms();
    if (!addresses->lookup && now_ms >= addresses->due_ms)
        start_lookup(addresses, url, now_ms);
    if (addresses->lookup && atomic_load(&addresses->lookup->holders) == 1)
        end_lookup(addresses, now_ms);
    if (addresses->known.count > 0 || !addresses->error) {
        choose(addresses, now_ms, route);
        return SF_NAME_FOUND;
    }
    if (addresses->lookup && now_ms < addresses->started_ms + patience_ms)
        return SF_NAME_PENDING;
    int error = addresses->lookup ? EAI_AGAIN : addresses->error;
    sf_failure_set(failure, SF_CAUSE_SOURCE, "cannot look up %.*s: %s", (int)url->host_bytes,
                   url->authority, gai_strerror(error));
    return error == EAI_NONAME || error == EAI_NODATA ? SF_NAME_UNKNOWN : SF_NAME_FAILED;
}

void sf_addresses_note_reply(sf_addresses *addresses, const sf_address *address)
{
    addresses->prefers_ipv6 = sf_address_is_ipv6(address);
}

void sf_addresses_note_fault(sf_addresses *addresses, const sf_address *address, uint64_t now_ms)
{
    uint32_t at = sf_route_find(&addresses->known, address);
    if (at < addresses->known.count)
        addresses->avoided_until_ms[at] = now_ms + AVOID_MS;
    addresses->due_ms = sf_min(addresses->due_ms, addresses->started_ms + MIN_GAP_MS);
}

void sf_addresses_clear(sf_addresses *addresses)
{
    release(addresses->lookup);
    addresses->lookup = NULL;
}
