/* The addresses of one host's name. They are looked up on a thread of their own, so that a slow
 * name server holds up nothing else. New connections take them in turn, and avoid those that have
 * failed. Call these functions on the reactor's thread. */
#ifndef SF_IO_TRANSPORTS_ADDRESSES_H
#define SF_IO_TRANSPORTS_ADDRESSES_H

#include "io/locations/url.h"

#include <netinet/in.h>

#define SF_MAX_ADDRESSES 16

typedef struct {
    char text[INET6_ADDRSTRLEN]; /* numeric, and without brackets */
} sf_address;

/** The addresses that a transfer may use, the best first. With none, libcurl looks the name up. */
typedef struct {
    uint32_t count;
    sf_address each[SF_MAX_ADDRESSES];
} sf_route;

typedef enum {
    SF_NAME_FOUND,
    SF_NAME_PENDING, /* ask again soon */
    SF_NAME_UNKNOWN, /* the name server says that there is no such name */
    SF_NAME_FAILED,  /* there was no answer */
} sf_name_status;

/** All zero is a name that has not been looked up. */
typedef struct {
    sf_route known;
    uint64_t avoided_until_ms[SF_MAX_ADDRESSES];
    uint32_t turn;
    bool prefers_ipv6;
    struct sf_lookup *lookup;    /* the one under way, or NULL */
    uint64_t started_ms, due_ms; /* of the latest look-up, and of the next */
    int error;                   /* of the latest look-up, as getaddrinfo() gives it */
} sf_addresses;

/** Choose the route of a transfer to `url`. Earlier addresses stay in use while a look-up runs, or
 * if it fails. A first one that takes longer than patience_ms counts as failed. `failure` is filled
 * if the name is unknown or has failed. */
sf_name_status sf_addresses_route(sf_addresses *addresses, const sf_url *url, uint64_t patience_ms,
                                  sf_route *route, sf_failure *failure);

void sf_addresses_note_reply(sf_addresses *addresses, const sf_address *address);
/** The address was silent or unreachable. Avoid it for a while, and look the name up again. */
void sf_addresses_note_fault(sf_addresses *addresses, const sf_address *address, uint64_t now_ms);

/** A look-up that is under way is left to end by itself. */
void sf_addresses_clear(sf_addresses *addresses);

/** The place of an address in a route, or the route's count. */
uint32_t sf_route_find(const sf_route *route, const sf_address *address);

static inline bool sf_address_is_ipv6(const sf_address *address)
{
    return strchr(address->text, ':') != NULL;
}

#endif
