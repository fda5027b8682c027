// SPDX-License-Identifier: MIT
#include "author/notes.h"

#include <stdarg.h>

#include "base/cleanup.h"

void notes_add(const struct notes *notes, const char *format, ...)
{
	auto_free char *text = NULL;
	va_list args;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	if (notes->note && text)
		notes->note(notes->context, text);
}
