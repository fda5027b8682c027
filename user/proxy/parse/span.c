// SPDX-License-Identifier: MIT
#include "proxy/parse/span.h"

#include <ctype.h>
#include <string.h>

/* So that a number fits in 63 bits, in either base. */
#define SIZE_DIGITS_MAX 15

bool span_is(struct span a, struct span b)
{
	return a.size == b.size && !strncasecmp(a.at, b.at, a.size);
}

bool span_starts_with(struct span text, struct span start)
{
	return text.size >= start.size && span_is((struct span){ text.at, start.size }, start);
}

struct span span_skip(struct span text, size_t size)
{
	return (struct span){ text.at + size, text.size - size };
}

struct span span_cut(struct span *rest, char separator)
{
	const char *found = memchr(rest->at, separator, rest->size);
	const struct span first = { rest->at, found ? (size_t)(found - rest->at) : rest->size };

	*rest = span_skip(*rest, first.size + !!found);
	return first;
}

struct span span_trim(struct span text)
{
	while (text.size && isblank((uint8_t)text.at[0]))
		text = span_skip(text, 1);
	while (text.size && isblank((uint8_t)text.at[text.size - 1]))
		text.size--;
	return text;
}

bool span_lists(struct span list, struct span word)
{
	while (list.size)
		if (span_is(span_trim(span_cut(&list, ',')), word))
			return true;
	return false;
}

bool span_number(struct span text, unsigned int base, uint64_t *size)
{
	*size = 0;
	for (size_t i = 0; i < text.size; i++) {
		const int digit = tolower((uint8_t)text.at[i]);

		if (i == SIZE_DIGITS_MAX || !(base == 16 ? isxdigit(digit) : isdigit(digit)))
			return false;
		*size = *size * base + (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
	}
	return text.size;
}
