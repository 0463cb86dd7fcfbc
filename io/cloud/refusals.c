#include "io/cloud/refusals.h"

#include "io/base/text.h"

#include <inttypes.h>

enum {
    MIN_SECRET_BYTES = 6,
    MAX_SKEW_S = 900, /* S3 and Azure refuse a signature whose time is further off */
};

typedef struct {
    char text[sizeof((sf_reply *)0)->message];
} quote;

static void hide_words(quote *said, const char *secrets)
{
    static const char gaps[] = " \t,&=?";
    for (const char *word = secrets; *(word += strspn(word, gaps)); word += strcspn(word, gaps)) {
        size_t bytes = strcspn(word, gaps);
        for (char *at = said->text;
             bytes >= MIN_SECRET_BYTES && (at = memmem(at, strlen(at), word, bytes)); at += 3) {
            memmove(at + 3, at + bytes, strlen(at + bytes) + 1);
            memset(at, '.', 3);
        }
    }
}

static quote quote_of(const sf_transfer *transfer)
{
    quote said;
    memcpy(said.text, transfer->reply.message, sizeof said.text);
    char *query = strdup(transfer->location + strcspn(transfer->location, "?"));
    if (!query)
        return (quote){""};
    hide_words(&said, query);
    sf_url_decode(query);
    hide_words(&said, query);
    free(query);
    for (size_t i = 0; i < transfer->headers.count; i++)
        hide_words(&said,
                   transfer->headers.items[i] + strcspn(transfer->headers.items[i], ":") + 1);
    return said;
}

static const char *advise_on_missing_keys(sf_service service, const char *location)
{
    switch (service) {
    case SF_SERVICE_HUB:
        return "check the repository's name; a private or gated one needs HF_TOKEN, or hf auth "
               "login";
    case SF_SERVICE_S3:
        return "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
               "AWS_PROFILE, or install botocore for roles";
    case SF_SERVICE_GCS:
        return "no token was found; set GCS_OAUTH_TOKEN or SHARDFEED_GS_TOKEN_COMMAND, or install "
               "google-auth and set GOOGLE_APPLICATION_CREDENTIALS";
    case SF_SERVICE_AZURE:
        return "no credentials were found; set AZURE_STORAGE_SAS_TOKEN, or install azure-identity "
               "and run az login";
    case SF_SERVICE_NONE:
        break;
    }
    return strchr(location, '?') ? "if the URL is presigned, it may have expired"
                                 : "check the credentials, and pass them in headers";
}

static const char *advise_on_access(const sf_attempt *attempt, sf_service service)
{
    const sf_transfer *transfer = &attempt->transfer;
    bool is_signed = attempt->is_signed || sf_headers_have(&transfer->headers, "Authorization:");
    if (!attempt->own_origin)
        return "the host that the request was redirected to refuses it";
    if (service == SF_SERVICE_HUB && (is_signed || attempt->withholds_token))
        return "check the token, the repository's name, and that you have accepted its terms; hf "
               "auth login renews a token that has expired";
    if (!is_signed)
        return advise_on_missing_keys(service, attempt->request->shard->location);
    if (service == SF_SERVICE_AZURE && sf_azure_query_has(transfer->location, "sig="))
        return "check that the SAS has not expired, and that it may read and list";
    /* S3 gives no sign that a bucket is of this kind. */
    if (service == SF_SERVICE_S3 && strcmp(transfer->reply.code, "AccessDenied") == 0 &&
        !sf_headers_have(&transfer->headers, "x-amz-request-payer:"))
        return "check the credentials and their permissions; if the requester pays for this "
               "bucket, accept that with the header 'x-amz-request-payer: requester'";
    return "check the credentials and their permissions";
}

static const char *advise(const sf_attempt *attempt, sf_service service)
{
    const sf_reply *reply = &attempt->transfer.reply;
    if (reply->status == 402 && (service == SF_SERVICE_HUB || strstr(reply->code, "Egress")))
        return "the account's allowance of downloads over 30 days is used up; wait, raise it, or "
               "set cache_size so that later epochs fetch nothing";
    if (strcmp(reply->code, "UserProjectMissing") == 0)
        return "the requester pays for this bucket; accept that with the header "
               "'x-goog-user-project: PROJECT'";
    if (strcmp(reply->code, "PathStyleRequestNotAllowed") == 0 ||
        strcmp(reply->code, "SecondLevelDomainForbidden") == 0)
        return "the endpoint needs the bucket in the host's name, so name it by its host";
    if (reply->status == 401 || reply->status == 403 ||
        strcmp(reply->code, "PublicAccessNotPermitted") == 0)
        return advise_on_access(attempt, service);
    if (reply->status == 404 && service == SF_SERVICE_AZURE && !attempt->is_signed)
        return "check the URL; a private container also needs credentials, and none were found";
    return reply->status == 404 || reply->status == 410 ? "check the URL and the pattern's range"
                                                        : "";
}

static const char *meaning_of(int status)
{
    switch (status) {
    case 401:
        return "unauthorized";
    case 402:
        return "payment required";
    case 403:
        return "forbidden";
    case 404:
    case 410:
        return "not found";
    case 429:
        return "too many requests";
    default:
        return "";
    }
}

static bool advise_on_clock(sf_transfer *transfer)
{
    const sf_reply *reply = &transfer->reply;
    int64_t skew_s = reply->date > 0 ? time(NULL) - reply->date : 0;
    bool signs_time = sf_headers_have(&transfer->headers, "x-amz-date:") ||
                      sf_headers_have(&transfer->headers, "x-ms-date:");
    bool is_off = imaxabs(skew_s) >= MAX_SKEW_S;
    if (strcmp(reply->code, "RequestTimeTooSkewed") != 0 &&
        !(signs_time && is_off && reply->status == 403))
        return false;
    char advice[200] = "this machine's clock is wrong; set it, for example with NTP";
    if (is_off)
        snprintf(
            advice, sizeof advice,
            "this machine's clock is %jd minutes %s the service's; set it, for example with NTP",
            (imaxabs(skew_s) + 30) / 60, skew_s > 0 ? "ahead of" : "behind");
    sf_failure_advise(&transfer->failure, advice);
    return true;
}

void sf_refusal_explain(sf_attempt *attempt, sf_service service, const char *key_problem)
{
    sf_transfer *transfer = &attempt->transfer;
    const sf_reply *reply = &transfer->reply;
    const char *meaning = meaning_of(reply->status);
    bool has_detail = *meaning || *reply->code;
    quote said = quote_of(transfer);
    const char *words = sf_text_trim(said.text);
    sf_failure_set(&transfer->failure, SF_CAUSE_SOURCE, "HTTP %d%s%s%s%s%s%s%s%s", reply->status,
                   has_detail ? " (" : "", meaning, *meaning && *reply->code ? ", " : "",
                   reply->code, has_detail ? ")" : "", *words ? ": \"" : "", words,
                   *words ? "\"" : "");
    const char *advice = advise_on_clock(transfer) ? "" : advise(attempt, service);
    if (*advice)
        sf_failure_advise(&transfer->failure, advice);
    if (*key_problem && reply->status < 429) {
        char problem[400];
        snprintf(problem, sizeof problem, "cannot get credentials: %.350s", key_problem);
        sf_failure_advise(&transfer->failure, problem);
    }
}
