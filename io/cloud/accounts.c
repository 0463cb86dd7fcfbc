#include "io/cloud/accounts.h"

#include "io/base/text.h"
#include "io/cloud/aws_profile.h"
#include "io/locations/hub.h"
#include "io/locations/location.h"

#include <errno.h>

/* Owns strings, and records whether memory was short, so that callers need to check only once. */
typedef struct {
    sf_strings *owned;
    bool short_of_memory;
} keeper;

static const char *keep(keeper *k, char *text)
{
    bool kept = sf_strings_adopt(k->owned, text);
    k->short_of_memory |= !kept;
    return kept ? sf_text_trim(text) : "";
}

#define KEEP_PRINTED(k, ...) keep(k, sf_printed(__VA_ARGS__))
/* Tokens are often pasted with a line end. */
#define VARIABLE(k, ...) keep(k, strdup(SF_FIRST_SET(__VA_ARGS__)))

/* The result is absolute, since the server has another working directory. */
static const char *path_or(keeper *k, const char *given, const char *otherwise)
{
    const char *path = *given ? given : otherwise;
    char *absolute = NULL;
    sf_failure ignored;
    return sf_path_absolute(path, &absolute, &ignored) == 0 ? keep(k, absolute) : path;
}

static int read_hub_token(sf_access *access, keeper *k, sf_failure *failure)
{
    access->hub_token = VARIABLE(k, "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (*access->hub_token)
        return 0;
    const char *cache = path_or(k, SF_FIRST_SET("XDG_CACHE_HOME"), "~/.cache");
    const char *home =
        path_or(k, SF_FIRST_SET("HF_HOME"), KEEP_PRINTED(k, "%s/huggingface", cache));
    const char *path = path_or(k, SF_FIRST_SET("HF_TOKEN_PATH"), KEEP_PRINTED(k, "%s/token", home));
    char *token;
    int rc = sf_text_read_optional(path, 16 * SF_KIB, &token, failure);
    access->hub_token = token ? keep(k, token) : "";
    return rc;
}

static int check_endpoint(keeper *k, const char **endpoint, const char *name, sf_failure *failure)
{
    size_t bytes = strlen(*endpoint);
    while (bytes > 0 && (*endpoint)[bytes - 1] == '/')
        bytes--;
    *endpoint = keep(k, strndup(*endpoint, bytes));
    sf_url url;
    if (**endpoint && (!sf_url_split(*endpoint, &url) || strpbrk(*endpoint, "?#")))
        return sf_fail(failure, SF_CAUSE_SETTING, "%s must be an http:// or https:// URL", name);
    return 0;
}

typedef struct {
    const sf_aws_file *file;
    const char *path, *section;
} profile_section;

typedef struct {
    const char *name;
    profile_section
        sections[3]; /* in the credentials file, and under both its names in the config file */
} profile;

/* Returns the value or "". If `found` is not NULL, it receives the section that has the value. */
static const char *setting(keeper *k, const profile *p, const char *name,
                           const profile_section **found)
{
    for (size_t i = 0; i < SF_COUNT(p->sections); i++) {
        const char *value = sf_aws_setting(p->sections[i].file, p->sections[i].section, name);
        if (value && found)
            *found = &p->sections[i];
        if (value)
            return keep(k, strdup(value));
    }
    return "";
}

static const char *either(const char *first, const char *second)
{
    return *first ? first : second;
}

static int find_s3_keys(sf_access *access, keeper *k, const profile *p, const char *aws_command,
                        sf_failure *failure)
{
    access->s3_key_id = VARIABLE(k, "AWS_ACCESS_KEY_ID");
    access->s3_secret = VARIABLE(k, "AWS_SECRET_ACCESS_KEY");
    access->s3_token = VARIABLE(k, "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN");
    if (!*access->s3_key_id != !*access->s3_secret)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set");
    if (*access->s3_key_id)
        return 0;
    bool needs_botocore = *setting(k, p, "role_arn", NULL) ||
                          *setting(k, p, "sso_role_name", NULL) ||
                          *SF_FIRST_SET("AWS_WEB_IDENTITY_TOKEN_FILE");
    if (needs_botocore && !*aws_command)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the AWS profile '%.100s' assumes a role, which takes botocore; pip install "
                       "botocore, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                       p->name);
    const profile_section *found = p->sections;
    if (needs_botocore) {
        access->s3_command = aws_command;
    } else if (*setting(k, p, "aws_access_key_id", &found)) {
        access->s3_key_file = found->path;
        access->s3_section = found->section;
    } else {
        access->s3_command = either(setting(k, p, "credential_process", NULL), aws_command);
    }
    return 0;
}

static const char *find_s3_endpoint(keeper *k, const profile *p)
{
    const char *given = VARIABLE(k, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT_URL");
    const char *section = KEEP_PRINTED(k, "services %s", setting(k, p, "services", NULL));
    const char *of_services = sf_aws_setting(p->sections[1].file, section, "s3.endpoint_url");
    return either(
        either(given, of_services ? keep(k, strdup(of_services)) : ""),
        either(setting(k, p, "s3.endpoint_url", NULL), setting(k, p, "endpoint_url", NULL)));
}

static int apply_profile(sf_access *access, keeper *k, const profile *p, const char *aws_command,
                         sf_failure *failure)
{
    const profile_section *found = NULL;
    setting(k, p, "", &found);
    if (strcmp(p->name, "default") != 0 && !found)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the AWS profile '%.100s' is neither in %.300s nor in %.300s", p->name,
                       p->sections[0].path, p->sections[1].path);
    access->s3_region = either(
        either(VARIABLE(k, "AWS_REGION", "AWS_DEFAULT_REGION"), setting(k, p, "region", NULL)),
        "us-east-1");
    if (!sf_access_is_region(access->s3_region))
        return sf_fail(failure, SF_CAUSE_SETTING, "the AWS region is malformed");
    const char *bundle = either(SF_FIRST_SET("AWS_CA_BUNDLE"), setting(k, p, "ca_bundle", NULL));
    if (*bundle)
        access->ca_file = path_or(k, bundle, "");
    access->s3_endpoint = find_s3_endpoint(k, p);
    int rc = check_endpoint(k, &access->s3_endpoint, "AWS_ENDPOINT_URL", failure);
    return rc < 0 ? rc : find_s3_keys(access, k, p, aws_command, failure);
}

static int read_s3(sf_access *access, keeper *k, const char *aws_command, sf_failure *failure)
{
    const char *name = either(VARIABLE(k, "AWS_PROFILE", "AWS_DEFAULT_PROFILE"), "default");
    const char *section = KEEP_PRINTED(k, "profile %s", name);
    const char *keys_path =
        path_or(k, SF_FIRST_SET("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials");
    const char *config_path = path_or(k, SF_FIRST_SET("AWS_CONFIG_FILE"), "~/.aws/config");
    sf_aws_file keys = {0};
    sf_aws_file config = {0};
    const profile p = {name,
                       {{&keys, keys_path, name},
                        {&config, config_path, strcmp(name, "default") == 0 ? name : section},
                        {&config, config_path, section}}};
    int rc = sf_aws_file_read(&keys, keys_path, failure);
    if (rc == 0)
        rc = sf_aws_file_read(&config, config_path, failure);
    if (rc == 0)
        rc = apply_profile(access, k, &p, aws_command, failure);
    sf_aws_file_clear(&config);
    sf_aws_file_clear(&keys);
    return rc;
}

static int read_gs(sf_access *access, keeper *k, sf_failure *failure)
{
    const char *emulator = VARIABLE(k, "STORAGE_EMULATOR_HOST");
    access->gs_endpoint = *emulator && !strstr(emulator, "://")
                              ? KEEP_PRINTED(k, "http://%s", emulator)
                              : either(emulator, "https://storage.googleapis.com");
    access->gs_command = SF_FIRST_SET("SHARDFEED_GS_TOKEN_COMMAND");
    access->gs_token =
        VARIABLE(k, "GCS_OAUTH_TOKEN", "GOOGLE_OAUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN");
    return check_endpoint(k, &access->gs_endpoint, "STORAGE_EMULATOR_HOST", failure);
}

static int read_command_environment(sf_access *access, keeper *k, sf_failure *failure)
{
    char *folder = getcwd(NULL, 0);
    if (!folder)
        return sf_fail_errno(failure, errno, "find the working directory");
    size_t count = 0;
    while (environ && environ[count])
        count++;
    const char **kept = calloc(count + 1, sizeof *kept);
    bool has_folder = sf_strings_adopt(k->owned, folder);
    if (!sf_strings_adopt(k->owned, (void *)kept) || !has_folder)
        return sf_fail_memory(failure);
    access->folder = folder;
    access->environment = kept;
    access->environment_count = (uint32_t)count;
    for (size_t i = 0; i < count; i++)
        kept[i] = environ[i];
    qsort((void *)kept, access->environment_count, sizeof *kept, sf_strings_compare);
    return 0;
}

int sf_accounts_read(sf_access *access, const char *const *locations, size_t count,
                     const char *aws_command, sf_strings *owned, sf_failure *failure)
{
    keeper k = {.owned = owned};
    const char *hub_endpoint = keep(&k, sf_hub_endpoint());
    bool used[SF_SCHEME_PIPE + 1] = {0};
    bool on_hub = false;
    for (size_t i = 0; i < count; i++) {
        sf_hub_file file;
        if (!sf_starts_with(locations[i], "http"))
            used[sf_url_scheme(locations[i])] = true;
        on_hub = on_hub || sf_hub_split(locations[i], hub_endpoint, &file);
    }
    int rc = 0;
    if (on_hub) {
        access->hub_endpoint = hub_endpoint;
        rc = read_hub_token(access, &k, failure);
    }
    if (rc == 0 && used[SF_SCHEME_S3])
        rc = read_s3(access, &k, aws_command, failure);
    if (rc == 0 && used[SF_SCHEME_GS])
        rc = read_gs(access, &k, failure);
    if (rc == 0 && (used[SF_SCHEME_PIPE] || (access->s3_command && *access->s3_command) ||
                    (access->gs_command && *access->gs_command)))
        rc = read_command_environment(access, &k, failure);
    return rc == 0 && k.short_of_memory ? sf_fail_memory(failure) : rc;
}
