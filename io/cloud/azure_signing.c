#include "io/cloud/azure_signing.h"

#include "io/cloud/sigv4.h"
#include "io/locations/azure.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

enum {
    MAX_KEY_LETTERS = 128 /* an account's key has 88 */
};

char *sf_azure_add_sas(const sf_access *access, const char *url)
{
    const char *sas = sf_azure_find_signature(access->az_signed_urls, url);
    if (!sas && (!*access->az_endpoint || sf_url_is_under(url, access->az_endpoint)))
        sas = access->az_sas;
    if (!sas || !*sas || sf_azure_query_has(url, "sig="))
        return strdup(url);
    char *line = strndup(sas, strcspn(sas, "\n"));
    char *encoded = line ? sf_url_encode(line, "%&=:,/") : NULL;
    char *whole = encoded ? sf_printed("%s%c%s", url, strchr(url, '?') ? '&' : '?', encoded) : NULL;
    free(encoded);
    free(line);
    return whole;
}

bool sf_azure_has_key(const sf_access *access, const char *url)
{
    return *access->az_key && *access->az_account && sf_url_is_under(url, access->az_endpoint);
}

/* The parameters of the query, each as "name:value". */
static bool add_parameters(sf_strings *lines, const char *query)
{
    bool is_added = true;
    for (const char *at = query; is_added && *at; at += strcspn(at, "&")) {
        at++;
        char *line = strndup(at, strcspn(at, "&"));
        if (line && strchr(line, '='))
            *strchr(line, '=') = ':';
        if (line)
            sf_url_decode(line);
        is_added = sf_strings_adopt(lines, line);
    }
    return is_added;
}

/* Returns NULL if memory is short. The empty lines stand for headers that are never sent. */
static char *text_to_sign(const sf_transfer *transfer)
{
    const char *path = transfer->url.path;
    const char *query = path + strcspn(path, "?");
    sf_strings headers = {0};
    sf_strings parameters = {0};
    char *text = NULL;
    size_t bytes;
    FILE *stream = sf_canonical_headers(&transfer->headers, "x-ms-", &headers) &&
                           add_parameters(&parameters, query)
                       ? open_memstream(&text, &bytes)
                       : NULL;
    if (stream) {
        sf_strings_sort_unique(&parameters, 0);
        fprintf(stream, "GET\n\n\n\n\n\n\n\n\n\n\n%s%s\n", transfer->sends_range ? "bytes=" : "",
                transfer->sends_range ? sf_transfer_range(transfer).text : "");
        for (size_t i = 0; i < headers.count; i++)
            fprintf(stream, "%s\n", headers.items[i]);
        fprintf(stream, "/%s%.*s", transfer->access->az_account, (int)(query - path), path);
        for (size_t i = 0; i < parameters.count; i++)
            fprintf(stream, "\n%s", parameters.items[i]);
        fclose(stream);
    }
    sf_strings_free(&parameters);
    sf_strings_free(&headers);
    return text;
}

int sf_azure_sign(sf_transfer *transfer, time_t now)
{
    const char *given = transfer->access->az_key;
    uint8_t key[MAX_KEY_LETTERS];
    int letters = (int)sf_min(strlen(given), MAX_KEY_LETTERS + 1);
    int key_bytes =
        letters <= MAX_KEY_LETTERS ? EVP_DecodeBlock(key, (const uint8_t *)given, letters) : -1;
    if (key_bytes <= 0)
        return sf_fail(&transfer->failure, SF_CAUSE_SOURCE, "the Azure account's key is malformed");
    key_bytes -= letters - (int)strcspn(given, "=");

    struct tm parts;
    char date[64];
    strftime(date, sizeof date, "x-ms-date: %a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &parts));
    char *text = sf_strings_adopt(&transfer->headers, strdup(date)) ? text_to_sign(transfer) : NULL;
    if (!text)
        return sf_fail_memory(&transfer->failure);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    uint8_t signature[2 * SHA256_DIGEST_LENGTH];
    HMAC(EVP_sha256(), key, key_bytes, (const uint8_t *)text, strlen(text), digest, NULL);
    free(text);
    EVP_EncodeBlock(signature, digest, sizeof digest);
    return sf_strings_adopt(&transfer->headers,
                            sf_printed("Authorization: SharedKey %s:%s",
                                       transfer->access->az_account, (const char *)signature))
               ? 0
               : sf_fail_memory(&transfer->failure);
}
