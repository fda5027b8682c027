/* SPDX-License-Identifier: MIT */
/* Growing bytes. A zeroed buffer is empty. */
#ifndef SBX_BASE_BUFFER_H
#define SBX_BASE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

#include "base/cleanup.h"
#include "base/error.h"

struct buffer {
	char *data; /* NUL-terminated once anything was added */
	size_t size;
	size_t capacity;
	bool failed; /* an allocation failed: later additions do nothing, so check once at the end
		      */
};

void buffer_done(struct buffer *buffer);
#define auto_buffer auto_cleanup(buffer_done)

/* Makes room for MORE bytes and a NUL, and returns where they go, or NULL. */
char *buffer_reserve(struct buffer *buffer, size_t more);
/* Sets the size, within what was reserved. */
void buffer_resize(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
/* Adds TEXT with its terminator, for lists of strings. */
void buffer_add_string(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) printf_like(2, 3);
/* Removes the first SIZE bytes. */
void buffer_consume(struct buffer *buffer, size_t size);
/* Returns the content as a string that the caller frees, or NULL after a failure. */
char *buffer_take(struct buffer *buffer);

#endif
