/* SPDX-License-Identifier: MIT */
/* A piece of a text, with no NUL after it. Words compare without regard to case. */
#ifndef SBX_PROXY_PARSE_SPAN_H
#define SBX_PROXY_PARSE_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
	const char *at;
	size_t size;
};

#define SPAN(text) ((struct span){ text, sizeof(text) - 1 })
#define SPAN_ARGUMENTS(span) (int)(span).size, (span).at

bool span_is(struct span a, struct span b);
bool span_starts_with(struct span text, struct span start);
/* Whether WORD is in a LIST that is separated by commas. */
bool span_lists(struct span list, struct span word);
struct span span_skip(struct span text, size_t size);
/* Returns what comes before the first SEPARATOR, or all, and leaves what follows it in REST. */
struct span span_cut(struct span *rest, char separator);
struct span span_trim(struct span text);
/* BASE is 10 or 16. */
bool span_number(struct span text, unsigned int base, uint64_t *size);

#endif
