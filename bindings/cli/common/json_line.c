#include "bindings/cli/common/json_line.h"

#include <string.h>
#include <unistd.h>

bool json_print_line(json_t *value)
{
    static int is_terminal = -1;
    if (is_terminal < 0)
        is_terminal = isatty(STDOUT_FILENO);
    char *text = json_dumps(value, is_terminal ? JSON_ENSURE_ASCII : 0);
    json_decref(value);
    if (!text)
        return false;
    const char *at = text;
    for (const char *del; (del = strchr(at, 0x7f)); at = del + 1)
        printf("%.*s\\u007F", (int)(del - at), at);
    puts(at);
    free(text);
    return true;
}
