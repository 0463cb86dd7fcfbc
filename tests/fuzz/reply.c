/* The input is what an HTTP server sends. */
#include "io/transports/reply.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const char *text = (const char *)data;
    sf_reply reply;
    sf_reply_is_page(text, bytes);
    int head_bytes = sf_reply_parse(&reply, text, bytes, 1000000000);
    if (head_bytes <= 0)
        return 0;
    insist((size_t)head_bytes <= bytes && reply.status >= 100 && reply.status <= 999);
    insist(reply.range_first <= reply.range_last);
    insist(reply.range_last < reply.range_total || reply.range_last == SF_UNKNOWN);
    insist(reply.wait_ms == SF_UNKNOWN || reply.wait_ms <= UINT32_MAX);
    sf_reply_read_error(&reply, text + head_bytes, bytes - (size_t)head_bytes);
    insist(memchr(reply.code, 0, sizeof reply.code) &&
           memchr(reply.message, 0, sizeof reply.message) &&
           memchr(reply.region, 0, sizeof reply.region));
    insist(sf_reply_parse(&reply, text, (size_t)head_bytes - 1, 0) == 0);
    return 0;
}

void make_seeds(seed_taker *take)
{
    static const char *const seeds[] = {
        ("HTTP/1.1 206 Partial Content\r\nContent-Length: 100\r\nContent-Range: bytes 0-99/1234\r\n"
         "ETag: W/\"v1\"\r\nLast-Modified: x\r\nConnection: close\r\n\r\n"),
        ("HTTP/1.0 429 No\nRetry-After: Wed, 21 Oct 2015 07:28:30 GMT\nRetry-After: 3\n"
         "Date: Wed, 21 Oct 2015 07:28:00 GMT\nRateLimit: \"api\";r=0;t=55\n\n"),
        ("HTTP/1.1 416 No\r\nContent-Range: bytes */12\r\nX-Amz-Bucket-Region: eu-west-1\r\n"
         "X-Error-Code: Gone\r\nContent-Type: text/html\r\nTransfer-Encoding: chunked\r\n\r\n"
         "<Error><Code>SlowDown</Code><Message>Reduce your rate.</Message></Error>"),
        " <!DOCTYPE html><html>",
    };
    take_texts(take, seeds, SF_COUNT(seeds));
}
