/* The proxies, certificates, credentials and timeouts with which one caller reaches its shards. The
 * server outlives the process that started it, so all of this comes from the client, and none from
 * the server's environment. */
#ifndef SF_IO_LOCATIONS_ACCESS_H
#define SF_IO_LOCATIONS_ACCESS_H

#include "io/base/failure.h"
#include "io/base/vector.h"
#include "io/locations/url.h"

#define SF_ACCESS_TEXTS 29

/** The strings are borrowed. After decoding from an OPEN message, an unset string is empty, never
 * NULL. */
typedef struct {
    union {
        struct {
            const char *http_proxy, *https_proxy, *no_proxy;
            const char *ca_file, *ca_folder;
            /* The rest is set only where a location needs it. */
            const char *hub_endpoint;
            const char *hub_offline; /* is not empty if no request may go to the Hub */
            const char *s3_endpoint, *s3_region, *s3_addressing;
            const char *gs_endpoint;
            const char *az_endpoint, *az_account;
            /* Credentials are given, or lie in a file, or come from a command. */
            const char *hub_token, *hub_token_file, *hub_command;
            const char *s3_key_id, *s3_secret, *s3_token;
            const char *s3_key_file, *s3_section, *s3_command;
            const char *gs_token, *gs_command;
            const char *az_key, *az_sas;
            const char *az_signed_urls; /* a line "CONTAINER?SAS" for each that came with a SAS */
            /* It takes a service's name, and prints what that service's own library finds. */
            const char *library_command;
            const char *folder; /* in which commands run */
        };
        const char *texts[SF_ACCESS_TEXTS];
    };
    const char *const *headers;     /* each "Name: value" */
    const char *const *environment; /* of commands */
    uint32_t header_count, environment_count;
    uint32_t stall_timeout_ms, retry_timeout_ms;
} sf_access;

_Static_assert(offsetof(sf_access, folder) == offsetof(sf_access, texts[SF_ACCESS_TEXTS - 1]),
               "texts covers them all");

/** The value of the first of these variables that is set and not empty, or "". */
const char *sf_first_set(const char *const *names);
#define SF_FIRST_SET(...) sf_first_set((const char *const[]){__VA_ARGS__, NULL})

/** Fill in the proxies and certificates from the usual variables. */
void sf_access_read_environment(sf_access *access);

/** Trust the certificates at `path` alone, which is a bundle or a folder. */
void sf_access_set_certificates(sf_access *access, const char *path);

bool sf_header_has_control(const char *header);

/** Returns SF_CAUSE_SETTING for a header that is malformed or would change the request's framing,
 * and otherwise 0. The message never holds the header's value. */
int sf_access_check_header(const char *header, sf_failure *failure);

/** Whether a header of this name is in the list. `name` includes its colon. */
bool sf_headers_have(const sf_strings *headers, const char *name);

/** Whether a text can be a region of S3, and so a part of a host's name. */
bool sf_access_is_region(const char *text);
#define SF_REGION_BYTES 48

/** The proxy for a URL, or "". no_proxy is left to libcurl. */
const char *sf_access_proxy(const sf_access *access, const sf_url *url);

/** The first bundle of certificates that is found below `root`, or "". The libcurl in a wheel knows
 * only where the system that built it keeps them. */
const char *sf_access_system_certificates(const char *root);

#endif
