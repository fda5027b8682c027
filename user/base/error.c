// SPDX-License-Identifier: MIT
#include "base/error.h"

#include <stdarg.h>
#include <string.h>

#include "base/cleanup.h"

static const struct {
	const char *name;
	int errnum;
} codes[] = {
	[SBX_OK] = { "ok", EINVAL },
	[SBX_ERR_INVALID] = { "invalid", EINVAL },
	[SBX_ERR_POLICY_DENIED] = { "policy_denied", EACCES },
	[SBX_ERR_IO] = { "io", EIO },
	[SBX_ERR_PROTOCOL] = { "protocol", EPROTO },
	[SBX_ERR_TIMEOUT] = { "timeout", ETIMEDOUT },
	[SBX_ERR_LIMIT] = { "limit", E2BIG },
	[SBX_ERR_UNIMPLEMENTED] = { "unimplemented", ENOSYS },
	[SBX_ERR_INTERNAL] = { "internal", ENOTRECOVERABLE },
	[SBX_ERR_NOT_FOUND] = { "not_found", ENOENT },
	[SBX_ERR_FORBIDDEN] = { "forbidden", EPERM },
	[SBX_ERR_UNAVAILABLE] = { "unavailable", ECONNRESET },
	[SBX_ERR_UNENFORCEABLE] = { "unenforceable", EOPNOTSUPP },
	[SBX_ERR_CONFLICT] = { "conflict", EBUSY },
};

static void printf_like(3, 0)
	fill(struct sbx_error *err, enum sbx_code code, const char *format, va_list args)
{
	err->code = code;
	err->hint[0] = '\0';
	vsnprintf(err->message, sizeof(err->message), format, args);
}

/* If both do not fit, the message is cut so that the cause is kept. */
static void append_cause(struct sbx_error *err, const char *cause)
{
	size_t room = sizeof(err->message) - 3;
	size_t tail = strnlen(cause, room);
	size_t head = strnlen(err->message, room - tail);

	memcpy(err->message + head, ": ", 2);
	memcpy(err->message + head + 2, cause, tail);
	err->message[head + 2 + tail] = '\0';
}

int(error_set)(struct sbx_error *err, enum sbx_code code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (err)
		fill(err, code, format, args);
	va_end(args);
	return -codes[code].errnum;
}

int(error_system)(struct sbx_error *err, int errnum, const char *format, ...)
{
	char text[128];
	va_list args;

	errnum = errnum ? abs(errnum) : EIO;
	if (!err)
		return -errnum;
	va_start(args, format);
	fill(err, SBX_ERR_IO, format, args);
	va_end(args);
	append_cause(err, strerror_r(errnum, text, sizeof(text)));
	return -errnum;
}

int(error_memory)(struct sbx_error *err)
{
	error_set(err, SBX_ERR_INTERNAL, "out of memory");
	return -ENOMEM;
}

void error_hint(struct sbx_error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (err)
		vsnprintf(err->hint, sizeof(err->hint), format, args);
	va_end(args);
}

void error_prefix(struct sbx_error *err, const char *format, ...)
{
	char cause[sizeof(err->message)];
	va_list args;

	if (!err)
		return;
	memcpy(cause, err->message, sizeof(cause));
	va_start(args, format);
	vsnprintf(err->message, sizeof(err->message), format, args);
	va_end(args);
	append_cause(err, cause);
}

const char *error_code_name(enum sbx_code code)
{
	return codes[(size_t)code < ARRAY_SIZE(codes) ? code : SBX_ERR_INTERNAL].name;
}

enum sbx_code error_code_parse(const char *name)
{
	for (size_t code = SBX_OK + 1; name && code < ARRAY_SIZE(codes); code++)
		if (!strcmp(codes[code].name, name))
			return code;
	return SBX_ERR_INTERNAL;
}
