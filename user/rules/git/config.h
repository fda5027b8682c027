/* SPDX-License-Identifier: MIT */
/*
 * Git's configuration syntax, read as git reads it and written in one plain form. No heap is used.
 */
#ifndef SBX_RULES_GIT_CONFIG_H
#define SBX_RULES_GIT_CONFIG_H

#include <stdbool.h>
#include <stddef.h>

#define GIT_CONFIG_MAX (1U << 20)
#define GIT_NAME_MAX 4096
#define GIT_VALUE_MAX 32768
/* The most that SIZE bytes take once they are written again. */
#define GIT_WRITTEN_MAX(size) (3 * (size_t)(size) + 64)

enum git_item {
	GIT_END,
	GIT_SECTION,
	GIT_ENTRY,
	GIT_COMMENT, /* or an empty line */
};

struct git_config {
	const char *at, *end;
	bool in_line; /* the current line has had an item */
	bool at_end;
	char section[GIT_NAME_MAX]; /* "remote.origin", with the first part in lower case */
	char key[GIT_NAME_MAX];	    /* in lower case */
	char value[GIT_VALUE_MAX];
	bool has_value;
	const char *comment; /* from its mark on, or empty; also after an entry's value */
	size_t comment_size;
};

/* TEXT must outlive CONFIG. */
void git_config_init(struct git_config *config, const char *text, size_t size);
/*
 * Returns the next item; -EINVAL where git would stop; -E2BIG for a NUL or past the limits above.
 */
int git_config_next(struct git_config *config);
/* Whether the entry is SECTION.KEY or SECTION.*.KEY. Either may be NULL for any. */
bool git_config_is(const struct git_config *config, const char *section, const char *key);
/* What follows the section's first dot, or NULL. */
const char *git_config_subsection(const struct git_config *config);

struct git_text {
	char *data;
	size_t room;
	size_t size; /* above `room` if it did not fit */
};

void git_text_add(struct git_text *text, const char *data, size_t size);
/* Adds a line for the ITEM that was read last. */
void git_config_write(const struct git_config *config, enum git_item item, struct git_text *out);

#endif
