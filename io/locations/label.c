#include "io/locations/label.h"

#include "io/formats/sniff.h"
#include "io/locations/url.h"

#include <ctype.h>
#include <stdio.h>

static int name_bytes(const char *text, const char *others)
{
    int bytes = 0;
    while (isalnum((uint8_t)text[bytes]) || (text[bytes] && strchr(others, text[bytes])))
        bytes++;
    return bytes;
}

/* The first word of a command that is named like a shard, or "". */
static sf_url_label shard_in_command(const char *command)
{
    sf_url_label word = {""};
    for (const char *at = command; *at && !sf_name_is_shard(word.text);) {
        int bytes = name_bytes(at, "-._");
        snprintf(word.text, sizeof word.text, "%.*s", bytes < 200 ? bytes : 0, at);
        at += bytes ? bytes : 1;
    }
    return sf_name_is_shard(word.text) ? word : (sf_url_label){""};
}

/* A command line may hold credentials anywhere, even in a first word that sets a variable. */
static sf_url_label redact_command(const char *command)
{
    const char *program = command + strspn(command, " ");
    int bytes = name_bytes(program, "-._/");
    sf_url_label shard = shard_in_command(command);
    sf_url_label label;
    snprintf(label.text, sizeof label.text, "pipe:%.*s ...%s%.200s", bytes < 100 ? bytes : 0,
             program, *shard.text ? " " : "", shard.text);
    return label;
}

sf_url_label sf_url_redact(const char *url)
{
    const char *command = sf_url_is_file(url) ? NULL : strstr(url, "pipe:");
    if (command && (command == url || strchr(": \t\n", command[-1])))
        return redact_command(command + strlen("pipe:"));
    bool is_literal = sf_url_is_file(url) || sf_url_has_bucket(url);
    const char *slashes = is_literal ? NULL : strstr(url, "://");
    sf_url_label label;
    sf_url parts;
    /* What makes it malformed may well be a password or a secret key, which can hold slashes. */
    if (slashes && strchr(slashes, '@') && !sf_starts_with(url, "hf://") &&
        !sf_url_split(url, &parts)) {
        snprintf(label.text, sizeof label.text, "%.*s://...", (int)sf_min(slashes - url, 32), url);
        return label;
    }
    size_t scheme_bytes = slashes ? (size_t)(slashes + 3 - url) : 0;
    const char *rest = slashes ? sf_url_skip_user(slashes + 3) : url;
    size_t bytes = slashes ? strcspn(rest, "?#") : strlen(rest);

    /* The end of a long name tells shards apart. */
    enum {
        HEAD_BYTES = 100,
        TAIL_BYTES = 250
    };
    size_t tail = bytes > HEAD_BYTES + TAIL_BYTES ? TAIL_BYTES : 0;
    snprintf(label.text, sizeof label.text, "%.*s%.*s%s%.*s", (int)sf_min(scheme_bytes, 32), url,
             tail ? HEAD_BYTES : (int)bytes, rest, tail ? "..." : "", (int)tail,
             rest + bytes - tail);
    return label;
}

sf_url_label sf_url_file_name(const char *location)
{
    if (sf_url_is_pipe(location))
        return shard_in_command(location);
    sf_url url;
    bool remote = sf_url_split(location, &url);
    const char *path = remote ? url.path : location;
    const char *end = path + (remote ? strcspn(path, "?") : strlen(path));
    const char *slash = memrchr(path, '/', (size_t)(end - path));
    const char *name = slash ? slash + 1 : path;
    sf_url_label label;
    char whole[3 * sizeof label.text];
    snprintf(whole, sizeof whole, "%.*s", (int)(end - name), name);
    if (remote)
        sf_url_decode(whole);
    snprintf(label.text, sizeof label.text, "%.*s", (int)sizeof label.text - 1, whole);
    return label;
}
