// SPDX-License-Identifier: MIT
/* fnmatch() is of no use here: without locale files, its "?" is a byte and not a character. */
#include "pool/worker/files/glob.h"

#include <string.h>

#include "base/text.h"

/* Takes one character, or one stray byte, as a number that keeps the order of characters. */
static uint32_t take_char(const char **text)
{
	size_t size = utf8_char_size(*text, strnlen(*text, 4)) ?: 1;
	uint32_t value = 0;

	while (size--)
		value = value << 8 | (unsigned char)*(*text)++;
	return value;
}

static uint32_t take_literal(const char **glob)
{
	if (**glob == '\\' && (*glob)[1])
		++*glob;
	return take_char(glob);
}

/* AT follows a "[". Returns what follows the "]", or NULL if there is none. */
static const char *match_set(const char *at, uint32_t wanted, bool *matches)
{
	bool negated = *at == '!' || *at == '^';
	bool found = false;

	at += negated;
	for (const char *first = at; *at && (*at != ']' || at == first);) {
		uint32_t low = take_literal(&at), high = low;

		if (at[0] == '-' && at[1] && at[1] != ']') {
			at++;
			high = take_literal(&at);
		}
		found |= low <= wanted && wanted <= high;
	}
	*matches = found != negated;
	return *at ? at + 1 : NULL;
}

/* Moves past one element other than "*", and tells whether it takes WANTED. */
static bool match_char(const char **glob, uint32_t wanted)
{
	bool matches = false;
	const char *after = **glob == '[' ? match_set(*glob + 1, wanted, &matches) : NULL;

	if (after) {
		*glob = after;
		return matches;
	}
	if (**glob == '?') {
		++*glob;
		return true;
	}
	return **glob && take_literal(glob) == wanted;
}

static bool match_name(const char *glob, const char *name)
{
	const char *after_star = NULL, *retry = NULL;

	while (*name) {
		if (*glob == '*') {
			after_star = ++glob;
			retry = name;
		} else if (!match_char(&glob, take_char(&name))) {
			if (!after_star)
				return false;
			take_char(&retry);
			glob = after_star;
			name = retry;
		}
	}
	return !glob[strspn(glob, "*")];
}

int glob_add(struct glob *glob, char *text, struct sbx_error *err)
{
	for (const char *name; (name = strsep(&text, "/"));) {
		if (!name[0] || !strcmp(name, "."))
			continue;
		if (glob->count == GLOB_NAMES_MAX)
			return error_set(err, SBX_ERR_LIMIT, "a glob may have %d names",
					 GLOB_NAMES_MAX);
		glob->names[glob->count++] = name;
	}
	return 0;
}

static bool is_any_depth(const struct glob *glob, size_t index)
{
	return !strcmp(glob->names[index], "**");
}

/* "**" may stand for no name at all, except at the end. */
static uint64_t widen(const struct glob *glob, uint64_t state)
{
	for (size_t i = 0; i + 1 < glob->count; i++)
		if (state >> i & 1 && is_any_depth(glob, i))
			state |= 2ULL << i;
	return state;
}

uint64_t glob_start(const struct glob *glob)
{
	return widen(glob, 1);
}

uint64_t glob_step(const struct glob *glob, uint64_t state, const char *name)
{
	uint64_t next = 0;

	for (size_t i = 0; i < glob->count; i++) {
		if (!(state >> i & 1))
			continue;
		if (is_any_depth(glob, i))
			next |= 3ULL << i;
		else if (match_name(glob->names[i], name))
			next |= 2ULL << i;
	}
	return widen(glob, next);
}
