/* SPDX-License-Identifier: MIT */
/* Turning another sandbox's settings into a policy. */
#ifndef SBX_AUTHOR_IMPORT_H
#define SBX_AUTHOR_IMPORT_H

#include "base/buffer.h"
#include "base/json.h"

struct import {
	/* Set by the caller. */
	bool widen;	       /* also import grants that allow more in sbx than in the source */
	const char *workspace; /* absolute, like the next; only used to compare paths */
	const char *home;

	struct json_object *settings; /* the source file, while it is converted */
	struct policy *base;	      /* what the result extends, if the format needs to know */
	struct json_object *policy;
	struct buffer notes; /* strings of "FATE KEY: reason", with raw text from the file */
	unsigned int refusals;
};

/* FORMAT is "srt" or "koda". Fails if a protection cannot be kept. IMPORT needs import_done(). */
int import_settings(struct import *import, const char *format, const char *file,
		    const struct buffer *text, struct sbx_error *err);
void import_done(struct import *import);

/* The rest is for the formats. */

enum fate {
	FATE_KEPT,
	FATE_CHANGED,
	FATE_UNSUPPORTED,
	FATE_REFUSED, /* a protection that would be lost */
};

/* One key of the source file, and the notes made about it. */
struct setting {
	struct import *import;
	const char *key;
	struct json_object *value;
	struct json_object *section;
	const struct key *known;
	bool noted;
};

/* A table ends in a null name. One with neither `convert` nor `keys` has the fate that is given. */
struct key {
	const char *name;
	enum json_type type;
	void (*convert)(struct setting *setting);
	const char *text; /* for `convert` the policy's key, and otherwise the reason */
	enum fate fate;
	const struct key *keys;
	bool of_objects; /* its list holds objects, not strings */
};

struct format {
	const struct key *keys;
	int (*begin)(struct import *import, struct sbx_error *err);
};
extern const struct format format_srt, format_koda;

void import_note(struct import *import, enum fate fate, const char *key, const char *format, ...)
	printf_like(4, 5);
/* About one ITEM of a list or, for NULL, the whole setting. */
void setting_note(struct setting *setting, enum fate fate, const char *item, const char *reason);
/* Whether to import a grant that allows more in sbx than in the source. Adds a note either way. */
bool setting_may_widen(struct setting *setting, const char *item, const char *reason);
/* Take VALUE. A null SECTION is the top level. */
void import_set(struct import *import, const char *section, const char *key,
		struct json_object *value);
void import_append(struct import *import, const char *section, const char *key,
		   struct json_object *value);

void import_set_variable(struct import *import, const char *name, const char *value);
/* The string at INDEX of LIST, or "" if it is of another type. */
const char *import_item(struct json_object *list, size_t index);
/* The converter for a flag that leaves git's settings writable. */
void import_git_config(struct setting *setting);
/* Adds TEXT to net.deny or net.allow, unless it is malformed. A name without a port gets all. */
void import_destination(struct setting *setting, const char *text, bool denies);

#endif
