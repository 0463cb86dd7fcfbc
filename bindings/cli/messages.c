#include "bindings/cli/messages.h"

#include "bindings/cli/progress.h"
#include "io/base/text.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int complain(int status, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sf_text_sanitize(text);
    progress_clear();
    fprintf(stderr, "shardfeed: %s\n", text);
    return status;
}

int complain_of(const sf_error *err)
{
    return complain(err->code == SF_ESETTING ? EXIT_USAGE : EXIT_FAILURE, "%s", err->message);
}

int complain_of_failure(const sf_failure *failure)
{
    return complain(failure->cause == SF_CAUSE_SETTING ? EXIT_USAGE : EXIT_FAILURE, "%s%s",
                    failure->text,
                    failure->error_class == SF_CLASS_DAMAGE
                        ? "; replace the shard; shardfeed verify lists all damaged ones"
                        : "");
}

int complain_of_output(void)
{
    return ferror(stdout) ? complain(EXIT_FAILURE, "cannot write the output: %s", strerror(errno))
                          : 0;
}
