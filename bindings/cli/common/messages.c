#include "bindings/cli/common/messages.h"

#include "bindings/cli/common/progress.h"
#include "io/base/text.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int report(int status, const char *format, ...)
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

int report_error(const sf_error *err)
{
    return report(err->code == SF_ESETTING ? EXIT_USAGE : EXIT_FAILURE, "%s", err->message);
}

int report_failure(const sf_failure *failure)
{
    return report(failure->cause == SF_CAUSE_SETTING ? EXIT_USAGE : EXIT_FAILURE, "%s%s",
                  failure->text,
                  failure->error_class == SF_CLASS_DAMAGE
                      ? "; replace the shard; shardfeed verify lists all damaged ones"
                      : "");
}

int check_stdout(void)
{
    return ferror(stdout) ? report(EXIT_FAILURE, "cannot write the output: %s", strerror(errno))
                          : 0;
}
