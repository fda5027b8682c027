// SPDX-License-Identifier: MIT
#include "base/text.h"

#include <stdint.h>
#include <string.h>

static size_t size_by_lead(unsigned char lead)
{
	if (lead < 0x80)
		return 1;
	if (lead < 0xc2 || lead > 0xf4)
		return 0;
	if (lead < 0xe0)
		return 2;
	return lead < 0xf0 ? 3 : 4;
}

static size_t decode(const char *text, size_t size, uint32_t *code)
{
	static const uint32_t lowest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length = size ? size_by_lead(bytes[0]) : 0;

	if (!length || length > size)
		return 0;
	*code = length == 1 ? bytes[0] : bytes[0] & (0xffU >> (length + 1));
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}
	if (*code < lowest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

bool text_is_ascii(const char *text, size_t size)
{
	unsigned char all = 0;

	for (size_t i = 0; i < size; i++)
		all |= text[i];
	return all < 0x80;
}

size_t utf8_char_size(const char *text, size_t size)
{
	uint32_t code;

	return decode(text, size, &code);
}

size_t utf8_cut(const char *text, size_t size)
{
	for (size_t back = 1; back <= 3 && back <= size; back++) {
		unsigned char byte = text[size - back];

		if ((byte & 0xc0) != 0x80)
			return size_by_lead(byte) > back ? size - back : size;
	}
	return size;
}

void utf8_repair(struct buffer *out, const char *text, size_t size)
{
	size_t run = 0;

	for (size_t at = 0; at < size;) {
		size_t length = utf8_char_size(text + at, size - at);

		at += length;
		if (length)
			continue;
		buffer_add(out, text + run, at - run);
		buffer_add_text(out, "\xef\xbf\xbd");
		run = ++at;
	}
	buffer_add(out, text + run, size - run);
}

static bool is_printable(uint32_t code)
{
	return code >= 0x20 && !(code >= 0x7f && code <= 0x9f) &&
	       !(code >= 0x2028 && code <= 0x202e) && !(code >= 0x2066 && code <= 0x2069);
}

/* The size of the printable character at TEXT, or 0. */
static size_t printable_size(const char *text, size_t size)
{
	uint32_t code = 0;
	size_t length = decode(text, size, &code);

	return is_printable(code) ? length : 0;
}

static bool is_ambiguous_backslash(const char *text, size_t size)
{
	return text[0] == '\\' && size > 1 &&
	       (text[1] == 'x' || text[1] == '\\' || !printable_size(text + 1, size - 1));
}

static void escape(struct buffer *out, const char *text, size_t size, bool backslashes)
{
	size_t run = 0;

	for (size_t at = 0; at < size;) {
		size_t length = printable_size(text + at, size - at);

		if (length && !(backslashes && is_ambiguous_backslash(text + at, size - at))) {
			at += length;
			continue;
		}
		buffer_add(out, text + run, at - run);
		if (length)
			buffer_add_text(out, "\\\\");
		else
			buffer_printf(out, "\\x%02x", (unsigned char)text[at]);
		run = ++at;
	}
	buffer_add(out, text + run, size - run);
}

void text_escape(struct buffer *out, const char *text, size_t size)
{
	escape(out, text, size, true);
}

void text_unescape(struct buffer *out, const char *text)
{
	for (; *text; text++) {
		bool is_byte = text[0] == '\\' && text[1] == 'x' &&
			       strspn(text + 2, "0123456789abcdefABCDEF") >= 2;
		char byte =
			(char)(is_byte ? strtoul((char[]){ text[2], text[3], 0 }, NULL, 16) : 0);

		buffer_add(out, byte ? &byte : text, 1);
		text += byte ? 3 : text[0] == '\\' && text[1] == '\\';
	}
}

void text_escape_json(struct buffer *out, const char *text, size_t size)
{
	size_t run = 0;

	for (size_t at = 0; at < size;) {
		uint32_t code = 0;
		size_t length = decode(text + at, size - at, &code);

		if (length && is_printable(code)) {
			at += length;
			continue;
		}
		buffer_add(out, text + run, at - run);
		buffer_printf(out, "\\u%04x", length ? code : 0xfffd);
		at += length ?: 1;
		run = at;
	}
	buffer_add(out, text + run, size - run);
}

void text_print(FILE *stream, const char *text)
{
	auto_buffer struct buffer safe = { 0 };

	escape(&safe, text, strlen(text), false);
	fputs(safe.failed ? "?" : safe.data, stream);
}
