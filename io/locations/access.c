#include "io/locations/access.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

const char *sf_first_set(const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value)
            return value;
    }
    return "";
}

const char *sf_access_system_certificates(const char *root)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* RHEL, Amazon Linux */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < SF_COUNT(bundles); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s", root, bundles[i]);
        if (access(path, R_OK) == 0)
            return bundles[i];
    }
    return "";
}

void sf_access_set_certificates(sf_access *access, const char *path)
{
    struct stat info;
    bool is_folder = stat(path, &info) == 0 && S_ISDIR(info.st_mode);
    access->ca_file = is_folder ? "" : path;
    access->ca_folder = is_folder ? path : "";
}

void sf_access_read_environment(sf_access *access)
{
    /* As in curl, HTTP_PROXY does not count: under CGI a request header can set it. */
    access->http_proxy = SF_FIRST_SET("http_proxy", "all_proxy", "ALL_PROXY");
    access->https_proxy = SF_FIRST_SET("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY");
    access->no_proxy = SF_FIRST_SET("no_proxy", "NO_PROXY");
    const char *bundle = SF_FIRST_SET("CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE");
    sf_access_set_certificates(access, bundle);
    /* OpenSSL's two variables count together. The other two name all that is trusted. */
    if (!*access->ca_folder && strcmp(bundle, SF_FIRST_SET("SSL_CERT_FILE")) == 0)
        access->ca_folder = SF_FIRST_SET("SSL_CERT_DIR");
    if (!*access->ca_file && !*access->ca_folder)
        access->ca_file = sf_access_system_certificates("");
}

bool sf_header_has_control(const char *header)
{
    while ((uint8_t)*header >= ' ' || *header == '\t')
        header++;
    return *header != 0;
}

int sf_access_check_header(const char *header, sf_failure *failure)
{
    static const char *const reserved[] = {"Range", "Content-Length", "Transfer-Encoding",
                                           "Accept-Encoding"};
    int name_bytes = 0;
    for (const char *c = header; *c && (isalnum((uint8_t)*c) || strchr("!#$%&'*+-.^_`|~", *c)); c++)
        name_bytes++;
    if (name_bytes == 0 || header[name_bytes] != ':')
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "headers: each needs the form 'Name: value', with no space in the name");
    if (sf_header_has_control(header))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "headers: the value of %.*s holds a line break or control character",
                       name_bytes, header);
    for (size_t i = 0; i < SF_COUNT(reserved); i++) {
        if ((size_t)name_bytes == strlen(reserved[i]) &&
            strncasecmp(header, reserved[i], strlen(reserved[i])) == 0)
            return sf_fail(failure, SF_CAUSE_SETTING, "headers: %s is shardfeed's own to set",
                           reserved[i]);
    }
    return 0;
}

bool sf_headers_have(const sf_strings *headers, const char *name)
{
    for (size_t i = 0; i < headers->count; i++) {
        if (sf_starts_in_any_case(headers->items[i], name))
            return true;
    }
    return false;
}

bool sf_access_is_region(const char *text)
{
    size_t bytes = 0;
    while (isalnum((uint8_t)text[bytes]) || text[bytes] == '-' || text[bytes] == '_')
        bytes++;
    return bytes > 0 && bytes < SF_REGION_BYTES && !text[bytes];
}

const char *sf_access_proxy(const sf_access *access, const sf_url *url)
{
    return url->secure ? access->https_proxy : access->http_proxy;
}
