// SPDX-License-Identifier: MIT
#include "proxy/mask.h"

#include <ctype.h>
#include <nettle/base16.h>
#include <nettle/base64.h>
#include <string.h>

#define ESCAPE_SIZE_MAX (sizeof("\\u00XX") - 1)
/* Shorter texts occur by chance. */
#define TELLING_SIZE 8

/* Also makes base64 for URLs equal to the usual kind. */
static uint8_t fold(uint8_t byte)
{
	if (byte == '-')
		return '+';
	return byte == '_' ? '/' : tolower(byte);
}

static bool is_escape(int byte)
{
	return byte == '%' || byte == '\\';
}

static bool is_line_end(int byte)
{
	return byte == '\r' || byte == '\n';
}

static unsigned int pair_at(const void *bytes)
{
	uint16_t pair;

	memcpy(&pair, bytes, sizeof(pair));
	return pair;
}

static void note_start(struct masks *masks, uint8_t first, uint8_t second)
{
	masks->starts[pair_at((uint8_t[]){ first, second })] = true;
}

/* The first place from AT on where a match could start. The last byte is always one. */
static size_t next_start(const struct masks *masks, const char *text, size_t size, size_t at)
{
	/* One branch for eight places doubles the speed. */
	for (; at + 8 < size; at += 8) {
		bool any = false;

#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			any |= masks->starts[pair_at(text + at + i)];
		if (any)
			break;
	}
	while (at + 1 < size && !masks->starts[pair_at(text + at)])
		at++;
	return at;
}

static void note_starts(struct masks *masks, const uint8_t *pattern)
{
	for (int first = 0; first < 256; first++) {
		if (fold(first) != fold(pattern[0]))
			continue;
		for (int second = 0; second < 256; second++)
			if (!pattern[1] || is_escape(second) || is_line_end(second) ||
			    fold(second) == fold(pattern[1]))
				note_start(masks, first, second);
	}
	for (int second = '2'; second <= '7'; second++)
		note_start(masks, '%', second);
	note_start(masks, '\\', 'u');
	note_start(masks, '\\', pattern[0]);
}

static void add_pattern(struct masks *masks, const char *pattern, size_t size)
{
	const size_t at = masks->patterns.size;

	buffer_printf(&masks->patterns, "%.*s%c", (int)size, pattern, 0);
	if (masks->patterns.failed)
		return;
	note_starts(masks, (uint8_t *)masks->patterns.data + at);
	for (int byte = 0; byte < 256; byte++)
		masks->inside[byte] |= isalnum(byte) || memchr(pattern, byte, size) ||
				       (byte && strchr("%\\+-/_", byte));
	if (masks->span < size * ESCAPE_SIZE_MAX)
		masks->span = size * ESCAPE_SIZE_MAX;
}

/* The digits that depend on the secret alone, when SHIFT other bytes come before it. */
static void add_base64(struct masks *masks, const char *secret, size_t shift, char *room)
{
	const size_t size = shift + strlen(secret);
	const size_t first = (shift * 8 + 5) / 6, end = size * 8 / 6;
	struct base64_encode_ctx encoder;
	size_t made;

	base64_encode_init(&encoder);
	made = base64_encode_update(&encoder, room, shift, (const uint8_t *)"..");
	base64_encode_update(&encoder, room + made, size - shift, (const uint8_t *)secret);
	if (end >= first + TELLING_SIZE)
		add_pattern(masks, room + first, end - first);
}

int masks_add(struct masks *masks, const char *secret)
{
	const size_t size = strlen(secret);
	auto_free char *room = malloc(2 * size + 8);

	if (!room)
		return -ENOMEM;
	add_pattern(masks, secret, size);
	base16_encode_update(room, size, (const uint8_t *)secret);
	if (2 * size >= TELLING_SIZE)
		add_pattern(masks, room, 2 * size);
	for (size_t shift = 0; shift < 3; shift++)
		add_base64(masks, secret, shift, room);
	return masks->patterns.failed ? -ENOMEM : 0;
}

void masks_done(struct masks *masks)
{
	buffer_done(&masks->patterns);
}

/* The size of the escape at TEXT, if it is LEAD and two digits that stand for BYTE. */
static size_t numeric_escape(const char *text, size_t size, const char *lead, uint8_t byte)
{
	const size_t at = strlen(lead);

	if (size < at + 2 || memcmp(text, lead, at) != 0 || !isxdigit((uint8_t)text[at]) ||
	    !isxdigit((uint8_t)text[at + 1]))
		return 0;
	return fold(strtoul((char[]){ text[at], text[at + 1], 0 }, NULL, 16)) == fold(byte) ? at + 2
											    : 0;
}

/* How many bytes at TEXT spell BYTE, or 0. */
static size_t spelling(const char *text, size_t size, uint8_t byte, bool escapes)
{
	size_t taken = 0;

	if (escapes && *text == '%')
		taken = numeric_escape(text, size, "%", byte);
	else if (escapes && *text == '\\' && size > 1 && (uint8_t)text[1] == byte &&
		 strchr("/\"\\", byte))
		taken = 2;
	else if (escapes && *text == '\\')
		taken = numeric_escape(text, size, "\\u00", byte);
	return taken ?: fold(*text) == fold(byte);
}

/* Encoders wrap their lines. */
static size_t line_break(const char *text, size_t size)
{
	if (size > 1 && (!memcmp(text, "\r\n", 2) || !memcmp(text, "\\n", 2)))
		return 2;
	return *text == '\n';
}

/* Returns how many bytes of TEXT match the start of *PATTERN, which is moved past that start. */
static size_t match(const char *text, size_t size, const char **pattern, bool escapes)
{
	size_t at = 0;

	for (; **pattern && at < size; ++*pattern) {
		size_t gap = 0, taken = spelling(text + at, size - at, **pattern, escapes);

		if (!taken && at)
			gap = line_break(text + at, size - at);
		if (gap && at + gap < size)
			taken = spelling(text + at + gap, size - at - gap, **pattern, escapes);
		if (!taken)
			break;
		at += gap + taken;
	}
	return at;
}

/* The size of the secret at TEXT, or 0. With PARTLY, also of one that the text's end cuts off. */
static size_t secret_at(const struct masks *masks, const char *text, size_t size, bool partly)
{
	const struct buffer *patterns = &masks->patterns;
	size_t longest = 0;

	for (const char *pattern = patterns->data; pattern < patterns->data + patterns->size;
	     pattern += strlen(pattern) + 1) {
		/* A secret may itself look as if it had escapes. */
		for (int escapes = 1; escapes >= 0; escapes--) {
			const char *rest = pattern;
			const size_t taken = match(text, size, &rest, escapes);

			if (!*rest || (partly && taken == size && rest - pattern >= TELLING_SIZE))
				longest = taken > longest ? taken : longest;
			if (!taken)
				break;
		}
	}
	return longest;
}

bool masks_apply(const struct masks *masks, char *text, size_t size)
{
	bool found = false;

	for (size_t at = 0; masks->span && at < size; at++) {
		size_t taken;

		at = next_start(masks, text, size, at);
		taken = secret_at(masks, text + at, size - at, false);
		found |= taken > 0;
		for (size_t i = at; i < at + taken; i++)
			if (!is_line_end(text[i]))
				text[i] = '*';
	}
	return found;
}

static size_t find_last_word(const struct masks *masks, const struct buffer *window)
{
	size_t at = window->size;

	while (at && window->size - at < masks->span &&
	       masks->inside[(uint8_t)window->data[at - 1]])
		at--;
	return at;
}

size_t mask_stream_take(struct mask_stream *stream, const struct masks *masks,
			enum mask_release release, const char **data)
{
	const struct buffer *window = &stream->window;
	const size_t start = stream->passed;
	size_t end = window->size;

	masks_apply(masks, window->data, window->size);
	if (release != MASK_ALL)
		end = find_last_word(masks, window);
	if (release == MASK_BUT_LONG_WORD && window->size - end < TELLING_SIZE)
		end = window->size;
	while (release == MASK_BUT_SECRET && end < window->size &&
	       !secret_at(masks, window->data + end, window->size - end, true))
		end++;
	if (end <= start)
		return 0;
	stream->passed = end;
	*data = window->data + start;
	return end - start;
}

void mask_stream_trim(struct mask_stream *stream, const struct masks *masks)
{
	const size_t old = stream->passed > masks->span ? stream->passed - masks->span : 0;

	if (old)
		buffer_consume(&stream->window, old);
	stream->passed -= old;
}

void mask_stream_done(struct mask_stream *stream)
{
	buffer_done(&stream->window);
	stream->passed = 0;
}
