// SPDX-License-Identifier: MIT
/* Matching one pattern at a time. The compiler is tested against this. */
#include <string.h>

#include "policy/limits.h"
#include "policy/pattern.h"

static bool is_end(char c)
{
	return !c || c == '/';
}

/* Moves both past one character of NAME, if GLOB's next token, which is no star, accepts it. */
static bool take_character(const char **glob, const char **name)
{
	struct char_set set;
	const char *next;

	if (is_end(**glob))
		return false;
	if (**glob != '?' && **glob != '[') {
		*glob += **glob == '\\';
		return *(*glob)++ == *(*name)++;
	}
	next = char_set_read(*glob, &set);
	if (!next || !char_set_has(&set, *(*name)++))
		return false;
	while (set.wide && is_continuation(**name))
		(*name)++;
	*glob = next;
	return true;
}

static bool name_matches(const char *glob, const char *name)
{
	const char *after_star = NULL, *retry = NULL;

	while (!is_end(*name)) {
		if (*glob == '*') {
			after_star = ++glob;
			retry = name;
		} else if (!take_character(&glob, &name)) {
			if (!after_star)
				return false;
			glob = after_star;
			name = ++retry;
		}
	}
	return is_end(glob[strspn(glob, "*")]);
}

static const char *next_name(const char *text)
{
	text = strchrnul(text, '/');
	return text + (*text == '/');
}

struct match glob_match(const char *glob, uint64_t reached, const char *path)
{
	const char *names[PATTERN_GLOB_NAMES_MAX];
	struct match match = { 0 };
	size_t count = 0;

	for (; *glob && count < PATTERN_GLOB_NAMES_MAX; glob = next_name(glob))
		names[count++] = glob;
	for (; *path; path = next_name(path)) {
		uint64_t next = 0;

		match.names = false;
		for (size_t i = 0; i < count; i++) {
			if (!(reached >> i & 1))
				continue;
			if (glob_is_any_depth(names[i])) {
				reached |= 2ULL << i;
				next |= 1ULL << i;
			} else if (name_matches(names[i], path)) {
				next |= 2ULL << i;
				match.names = true;
			}
		}
		reached = next;
		match.covers |= reached >> count & 1;
	}
	match.reached = reached;
	return match;
}

struct match pattern_match(const struct pattern *pattern, const char *path)
{
	const char *prefix = pattern->prefix;
	struct match match = { 0 };
	size_t same = 0;
	bool on_the_way;

	while (prefix[same] && prefix[same] == path[same])
		same++;
	on_the_way = path[1] && !path[same] && is_end(prefix[same]);
	match.covers = !prefix[1] || (!prefix[same] && is_end(path[same]));
	if (match.covers && pattern->glob)
		match = glob_match(pattern->glob, GLOB_START, path + same + (path[same] == '/'));
	match.names |= on_the_way;
	return match;
}

bool patterns_cover(const struct pattern *patterns, size_t count, const char *path)
{
	for (size_t i = 0; i < count; i++)
		if (pattern_match(&patterns[i], path).covers)
			return true;
	return false;
}
