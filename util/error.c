/* Formats an fs_error. */
#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>

void fs_error_format(fs_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
}
