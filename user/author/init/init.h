/* SPDX-License-Identifier: MIT */
/* `policy init`: a starter policy for a project that nobody has vetted. */
#ifndef SBX_AUTHOR_INIT_INIT_H
#define SBX_AUTHOR_INIT_INIT_H

#include "author/notes.h"
#include "base/field.h"

enum entry_kind {
	ENTRY_NOTE,
	ENTRY_VARIABLE,
	ENTRY_HOST,
	ENTRY_PROJECT_HOST,
	ENTRY_KINDS,
};

/* A policy being written. The buffers hold lines of its text, unless they say otherwise. */
struct draft {
	struct notes teller;
	const char *workspace; /* canonical */
	uint64_t patience_ms;  /* how long to wait for each tool */
	struct buffer folders; /* the workspace and its subfolders, each with its NUL */
	struct buffer presets;
	struct buffer notes;
	struct buffer hosts;
	struct buffer variables;
	struct json_object *said; /* a key for each note, host and variable so far */
	size_t counts[ENTRY_KINDS];
	size_t bytes_read;
};

/* Where a URL was found. */
struct origin {
	const char *label;
	bool project; /* in the project's files, not in the user's settings */
};

/* init.c */
/* Adds the policy for the workspace of a DRAFT that is empty but for its first three fields. */
int init_compose(struct draft *draft, struct buffer *text, struct sbx_error *err);

/* draft.c. These take untrusted text, and keep it from being read as policy syntax. */
void draft_done(struct draft *draft);
void draft_extend(struct draft *draft, const char *preset);
/* A comment in the policy, and a line on stderr. */
void draft_note(struct draft *draft, const char *format, ...) printf_like(2, 3);
/* The first value for a name stays. */
void draft_set(struct draft *draft, const char *name, const char *value);
/* Allows the host of the URL in TEXT. CLEAN, which may be NULL, gets it without credentials. */
bool draft_allow(struct draft *draft, const struct origin *origin, const char *text, size_t size,
		 struct buffer *clean);
/*
 * Likewise for a LIST of URLs between any of SEPARATORS. Sets VARIABLE to it, unless that is NULL.
 */
void draft_carry(struct draft *draft, const char *label, const char *variable, const char *list,
		 const char *separators);
void draft_write(const struct draft *draft, struct buffer *text);

/* ask.c */
/*
 * Runs one of the user's programs away from the project and the network, with the variables in
 * SETTINGS, and adds its output to ANSWER. Returns its exit status, or -errno after a note.
 */
int tool_ask(struct draft *draft, const char *const *argv, const char *const *settings,
	     struct buffer *answer);
bool tool_exists(const struct draft *draft, const char *name);

/* tools.c. Each adds the registries of one toolchain. */
void survey_node(struct draft *draft);
void survey_python(struct draft *draft);
void survey_rust(struct draft *draft);
void survey_go(struct draft *draft);

/* project.c */
void project_list_folders(struct draft *draft);
/* Whether any of the folders has a file by one of NAMES, which are null-terminated. */
bool project_has(const struct draft *draft, const char *const *names);
/* Reads a regular file of settings. */
bool tool_settings_read(struct draft *draft, const char *path, struct buffer *text);
/* Moves *REST past the next "KEY = VALUE", "KEY: VALUE" or "KEY VALUE", which it cuts in place. */
bool tool_settings_next(char **rest, char **section, char **key, char **value);
/*
 * Allows the URLs in a file. KEYS are null-terminated patterns for "SECTION/KEY", in which the
 * section may be empty. Returns whether the first of them was met.
 */
bool tool_settings_scan(struct draft *draft, const char *path, const struct origin *origin,
			const char *const *keys);
/* The same for each file of the project that has this NAME. */
bool project_scan(struct draft *draft, const char *name, const char *const *keys);

#endif
