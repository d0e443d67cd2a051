#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void perfmon_error_set(struct perfmon_error *err, int code, const char *format, ...)
{
	va_list arguments;

	if (!err)
		return;
	err->code = code;
	va_start(arguments, format);
	vsnprintf(err->text, sizeof(err->text), format, arguments);
	va_end(arguments);
}

void perfmon_error_prefix(struct perfmon_error *err, const char *format, ...)
{
	char prefix[256];
	va_list arguments;

	if (!err)
		return;
	struct perfmon_error cause = *err;

	va_start(arguments, format);
	vsnprintf(prefix, sizeof(prefix), format, arguments);
	va_end(arguments);
	perfmon_error_set(err, cause.code, "%s%s", prefix, cause.text);
}
