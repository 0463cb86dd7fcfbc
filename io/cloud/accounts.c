#include "io/cloud/accounts.h"

#include "io/base/text.h"
#include "io/cloud/aws_profile.h"
#include "io/locations/azure.h"
#include "io/locations/hub.h"
#include "io/locations/location.h"

#include <errno.h>

/* Owns strings, and records whether memory was short, so that callers need to check only once. */
typedef struct {
    sf_strings *owned;
    const sf_key_commands *commands;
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

/* The Hub's own library takes these values for true. */
static bool is_switched_on(const char *variable)
{
    const char *value = SF_FIRST_SET(variable);
    return strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
           strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0;
}

static void read_hub(sf_access *access, keeper *k)
{
    if (is_switched_on("HF_HUB_OFFLINE"))
        access->hub_offline = "1";
    if (access->hub_offline || is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return;
    if (*SF_FIRST_SET("HF_OIDC_RESOURCE") && *k->commands->library) {
        access->hub_command = KEEP_PRINTED(k, "%s hub", k->commands->library);
        return;
    }
    access->hub_token = VARIABLE(k, "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    const char *cache = path_or(k, SF_FIRST_SET("XDG_CACHE_HOME"), "~/.cache");
    const char *home =
        path_or(k, SF_FIRST_SET("HF_HOME"), KEEP_PRINTED(k, "%s/huggingface", cache));
    const char *path = path_or(k, SF_FIRST_SET("HF_TOKEN_PATH"), KEEP_PRINTED(k, "%s/token", home));
    if (!*access->hub_token && euidaccess(path, R_OK) == 0) {
        access->hub_token_file = path;
        access->library_command = k->commands->library;
    }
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

static int find_s3_keys(sf_access *access, keeper *k, const profile *p, sf_failure *failure)
{
    const sf_key_commands *commands = k->commands;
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
    if (needs_botocore && !*commands->aws && !*commands->library)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the AWS profile '%.100s' assumes a role, which takes botocore; pip install "
                       "botocore, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                       p->name);
    const profile_section *found = p->sections;
    if (needs_botocore) {
        access->s3_command = either(commands->aws, KEEP_PRINTED(k, "%s aws", commands->library));
    } else if (*setting(k, p, "aws_access_key_id", &found)) {
        access->s3_key_file = found->path;
        access->s3_section = found->section;
    } else {
        access->s3_command = either(setting(k, p, "credential_process", NULL), commands->aws);
        if (!*access->s3_command)
            access->library_command = commands->library;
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

static int apply_profile(sf_access *access, keeper *k, const profile *p, sf_failure *failure)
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
        sf_access_set_certificates(access, path_or(k, bundle, ""));
    access->s3_addressing = setting(k, p, "s3.addressing_style", NULL);
    access->s3_endpoint = find_s3_endpoint(k, p);
    int rc = check_endpoint(k, &access->s3_endpoint, "AWS_ENDPOINT_URL", failure);
    return rc < 0 ? rc : find_s3_keys(access, k, p, failure);
}

static int read_s3(sf_access *access, keeper *k, sf_failure *failure)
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
        rc = apply_profile(access, k, &p, failure);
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
    if (!*access->gs_command && !*access->gs_token)
        access->library_command = k->commands->library;
    return check_endpoint(k, &access->gs_endpoint, "STORAGE_EMULATOR_HOST", failure);
}

/* A malformed account is no error here, since only an az:// URL needs one, and has said so. */
static const char *read_azure_endpoint(keeper *k, sf_azure_account *account)
{
    sf_failure ignored;
    return sf_azure_account_read(account, &ignored) == 0 ? keep(k, strdup(account->endpoint)) : "";
}

static void read_azure(sf_access *access, keeper *k, const sf_azure_account *account)
{
    access->library_command = k->commands->library;
    if (!account->name || !account->key || !account->sas)
        return;
    access->az_account = keep(k, strdup(account->name));
    access->az_key = keep(k, strdup(account->key));
    access->az_sas = keep(k, strdup(account->sas));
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

static bool is_set(const char *text)
{
    return text && *text;
}

int sf_accounts_read(sf_access *access, const char *const *locations, size_t count,
                     const sf_key_commands *commands, sf_strings *owned, sf_failure *failure)
{
    keeper k = {.owned = owned, .commands = commands};
    sf_azure_account azure;
    const char *azure_endpoint = read_azure_endpoint(&k, &azure);
    const char *hub_endpoint = keep(&k, sf_hub_endpoint());
    bool used[SF_SCHEME_PIPE + 1] = {0};
    bool on_hub = false;
    bool in_azure = false;
    for (size_t i = 0; i < count; i++) {
        sf_hub_file file;
        if (!sf_starts_with(locations[i], "http"))
            used[sf_url_scheme(locations[i])] = true;
        on_hub = on_hub || sf_hub_split(locations[i], hub_endpoint, &file);
        in_azure = in_azure || sf_azure_root_bytes(locations[i], azure_endpoint) > 0;
    }
    if (on_hub) {
        access->hub_endpoint = hub_endpoint;
        read_hub(access, &k);
    }
    if (in_azure) {
        access->az_endpoint = azure_endpoint;
        read_azure(access, &k, &azure);
    }
    sf_azure_account_clear(&azure);
    int rc = used[SF_SCHEME_S3] ? read_s3(access, &k, failure) : 0;
    if (rc == 0 && used[SF_SCHEME_GS])
        rc = read_gs(access, &k, failure);
    if (rc == 0 &&
        (used[SF_SCHEME_PIPE] || is_set(access->library_command) || is_set(access->hub_command) ||
         is_set(access->s3_command) || is_set(access->gs_command)))
        rc = read_command_environment(access, &k, failure);
    return rc == 0 && k.short_of_memory ? sf_fail_memory(failure) : rc;
}

/* A container's first SAS is taken. A location that has another keeps it. */
static void take_signature(sf_access *access, keeper *k, char *location, int root_bytes)
{
    char *query = strchr(location, '?');
    const char *lines = access->az_signed_urls ? access->az_signed_urls : "";
    const char *known = sf_azure_find_signature(lines, location);
    if (!known)
        access->az_signed_urls = KEEP_PRINTED(k, "%s\n%.*s%s", lines, root_bytes, location, query);
    if (!known || (strcspn(known, "\n") == strlen(query + 1) && sf_starts_with(known, query + 1)))
        *query = 0;
}

int sf_accounts_take_signatures(sf_access *access, char *const *locations, size_t count,
                                sf_strings *owned, sf_failure *failure)
{
    keeper k = {.owned = owned};
    sf_azure_account azure;
    const char *endpoint = read_azure_endpoint(&k, &azure);
    sf_azure_account_clear(&azure);
    for (size_t i = 0; i < count; i++) {
        /* "sr=b" starts the kinds of SAS that are for one blob, a snapshot or a version. */
        bool is_wide = sf_azure_query_has(locations[i], "sig=") &&
                       !sf_azure_query_has(locations[i], "sr=b") &&
                       !sf_azure_query_has(locations[i], "snapshot=") &&
                       !sf_azure_query_has(locations[i], "versionid=");
        size_t root_bytes = is_wide ? sf_azure_root_bytes(locations[i], endpoint) : 0;
        if (root_bytes > 0)
            take_signature(access, &k, locations[i], (int)root_bytes);
    }
    return k.short_of_memory ? sf_fail_memory(failure) : 0;
}
