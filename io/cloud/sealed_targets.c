#include "io/cloud/sealed_targets.h"

#include "io/cloud/provider.h"
#include "io/transports/reply.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

/* A sealed target is the nonce, the tag and the encrypted URL, by AES-256-GCM. */
enum {
    NONCE_BYTES = 12,
    TAG_BYTES = 16,
    HEAD_BYTES = NONCE_BYTES + TAG_BYTES,
    MAX_URL_BYTES = 16384,
};

/* Each file has its own key, so the target of one cannot pass for that of another. */
static bool run_cipher(const sf_shard *shard, uint8_t *head, const uint8_t *in, size_t bytes,
                       uint8_t *out, bool seals)
{
    const char *token = sf_cloud_hub_token(shard->tenant);
    uint8_t key[SHA256_DIGEST_LENGTH];
    int written;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool is_done = cipher &&
                   HMAC(EVP_sha256(), token, (int)strlen(token), (const uint8_t *)shard->location,
                        strlen(shard->location), key, NULL) &&
                   EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, head, seals) &&
                   EVP_CipherUpdate(cipher, out, &written, in, (int)bytes) &&
                   (seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_BYTES,
                                                 head + NONCE_BYTES)) &&
                   EVP_CipherFinal_ex(cipher, out + written, &written) > 0 &&
                   (!seals || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_BYTES,
                                                  head + NONCE_BYTES));
    EVP_CIPHER_CTX_free(cipher);
    return is_done;
}

uint8_t *sf_target_seal(const sf_shard *shard, size_t *bytes)
{
    const char *url = shard->redirect.url;
    const sf_access *access = shard->tenant->access;
    /* The user's own header may be what gives access, and the key would then be no secret. */
    if (!url || strlen(url) > MAX_URL_BYTES ||
        (access->header_count > 0 && !*sf_cloud_hub_token(shard->tenant)))
        return NULL;
    *bytes = HEAD_BYTES + strlen(url);
    uint8_t *sealed = malloc(*bytes);
    if (sealed && getrandom(sealed, NONCE_BYTES, 0) == NONCE_BYTES &&
        run_cipher(shard, sealed, (const uint8_t *)url, strlen(url), sealed + HEAD_BYTES, true))
        return sealed;
    free(sealed);
    return NULL;
}

static bool names_content(const sf_shard *shard, const sf_url *url, uint64_t known_origin)
{
    char *path = strndup(url->path, strcspn(url->path, "?"));
    const char *slash = path ? strrchr(path, '/') : NULL;
    bool is_named = slash && !strchr(url->path, '#') && !url->has_user &&
                    sf_hash_text(url->origin) == known_origin &&
                    strspn(slash + 1, "0123456789abcdef") == 2 * (size_t)SHA256_DIGEST_LENGTH &&
                    strlen(slash + 1) == 2 * (size_t)SHA256_DIGEST_LENGTH &&
                    sf_etag_version(slash + 1) == shard->version;
    free(path);
    return is_named;
}

char *sf_target_unseal(const sf_shard *shard, const uint8_t *sealed, size_t bytes,
                       uint64_t known_origin)
{
    if (bytes <= HEAD_BYTES || bytes > HEAD_BYTES + MAX_URL_BYTES)
        return NULL;
    uint8_t head[HEAD_BYTES];
    memcpy(head, sealed, sizeof head);
    char *text = calloc(bytes - HEAD_BYTES + 1, 1);
    sf_url url;
    if (text &&
        run_cipher(shard, head, sealed + HEAD_BYTES, bytes - HEAD_BYTES, (uint8_t *)text, false) &&
        sf_url_split(text, &url) &&
        (*sf_cloud_hub_token(shard->tenant) || names_content(shard, &url, known_origin)))
        return text;
    free(text);
    return NULL;
}
