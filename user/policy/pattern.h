/* SPDX-License-Identifier: MIT */
/* The syntax of path patterns, and a plain matcher for them. */
#ifndef SBX_POLICY_PATTERN_H
#define SBX_POLICY_PATTERN_H

#include "policy/policy.h"

enum anchor {
	ANCHOR_NONE,
	ANCHOR_HOME,
	ANCHOR_WORKSPACE,
};

/* Tells whether *TEXT starts with ~ or $WORKSPACE as a whole name, and if so moves past it. */
enum anchor pattern_take_anchor(const char **text);

/* A pattern as written, taken apart. */
struct parsed_pattern {
	enum anchor anchor; /* ANCHOR_NONE stands for the root */
	char *literal;	    /* relative to the anchor, without escapes; may hold ".." */
	char *glob;	    /* as in struct pattern; never ends in a "**" name */
};

int pattern_parse(const char *text, struct parsed_pattern *out, struct sbx_error *err);
void parsed_pattern_done(struct parsed_pattern *parsed);
#define auto_parsed auto_cleanup(parsed_pattern_done)

/* Adds the pattern that matches just PATH. With GLOBS, its wildcards stay. */
void pattern_escape(struct buffer *out, const char *path, bool globs);

/* What a "?" or a "[...]" accepts. */
struct char_set {
	uint64_t ascii[2];
	uint64_t wide; /* 1 if also every other character: a byte and its continuation bytes */
};

/* Reads the set at GLOB, and returns what follows it, or NULL if it is malformed. */
const char *char_set_read(const char *glob, struct char_set *out);

static inline bool is_continuation(unsigned char byte)
{
	return (byte & 0xc0) == 0x80;
}

/* Whether a character of the set starts with BYTE. */
static inline bool char_set_has(const struct char_set *set, unsigned char byte)
{
	if (byte >= 0x80)
		return set->wide && !is_continuation(byte);
	return set->ascii[byte >> 6] >> (byte & 63) & 1;
}

/* Whether the name that starts at GLOB is "**". */
static inline bool glob_is_any_depth(const char *glob)
{
	return glob[0] == '*' && glob[1] == '*';
}

struct match {
	bool covers;	  /* the pattern matches the path or a folder above it */
	bool names;	  /* a name of the pattern other than "**" matches the path's last name */
	uint64_t reached; /* bit N: the first N names of the glob match the path */
};

#define GLOB_START 1
/* Matches a relative PATH that follows one which REACHED so far. */
struct match glob_match(const char *glob, uint64_t reached, const char *path);
struct match pattern_match(const struct pattern *pattern, const char *path);
bool patterns_cover(const struct pattern *patterns, size_t count, const char *path);

/* Appends a copy of PREFIX and GLOB, unless the last few hold it already. Returns -ENOMEM or 0. */
int patterns_add(struct pattern **patterns, size_t *count, const char *prefix, const char *glob);
void patterns_free(struct pattern *patterns, size_t count);

#endif
