// SPDX-License-Identifier: MIT
#include "base/buffer.h"

#include <stdarg.h>
#include <string.h>

void buffer_done(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

char *buffer_reserve(struct buffer *buffer, size_t more)
{
	size_t needed = buffer->size + more + 1;

	if (buffer->failed)
		return NULL;
	if (needed > buffer->capacity) {
		size_t doubled = buffer->capacity * 2 + 64;
		size_t capacity = needed > doubled ? needed : doubled;
		char *data = realloc(buffer->data, capacity);

		if (!data) {
			buffer->failed = true;
			return NULL;
		}
		buffer->data = data;
		buffer->capacity = capacity;
	}
	buffer->data[buffer->size] = '\0';
	return buffer->data + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size)
{
	if (!buffer->data)
		return;
	buffer->size = size;
	buffer->data[size] = '\0';
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
	char *end = buffer_reserve(buffer, size);

	if (!end || !size)
		return;
	memcpy(end, data, size);
	buffer_resize(buffer, buffer->size + size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

void buffer_add_string(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text) + 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	char *text;
	va_list args;
	int size;

	va_start(args, format);
	size = vasprintf(&text, format, args);
	va_end(args);
	if (size < 0) {
		buffer->failed = true;
		return;
	}
	buffer_add(buffer, text, size);
	free(text);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
	if (!size)
		return;
	memmove(buffer->data, buffer->data + size, buffer->size - size);
	buffer_resize(buffer, buffer->size - size);
}

char *buffer_take(struct buffer *buffer)
{
	char *text = buffer_reserve(buffer, 0) ? take_ptr(&buffer->data) : NULL;

	buffer_done(buffer);
	return text;
}
