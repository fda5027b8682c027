/* SPDX-License-Identifier: MIT */
/* A path of another sandbox's settings, as a policy spells it and as it would resolve here. */
#ifndef SBX_AUTHOR_IMPORT_PLACE_H
#define SBX_AUTHOR_IMPORT_PLACE_H

#include "author/import.h"
#include "policy/pattern.h"

struct place {
	const char *source;
	struct buffer text;
	struct pattern pattern; /* with symlinks resolved, if its prefix exists */
	mode_t type;		/* of the prefix, or 0 if that is absent */
	bool relative;
	bool is_link;	  /* the prefix's last name is a symlink */
	bool passes_link; /* any of its names is */
};

void place_done(struct place *place);
#define auto_place auto_cleanup(place_done)

/* With GLOBS, wildcards in SOURCE are wildcards. ERR may be NULL. */
int place_read(struct place *place, const struct import *import, const char *source, bool globs,
	       struct sbx_error *err);
/* The same, but notes a failure, which is a refusal if the path DENIES. Returns whether it worked.
 */
bool place_take(struct place *place, struct setting *setting, const char *source, bool denies,
		bool globs);
void place_append(const struct place *place, struct import *import, const char *section,
		  const char *key);

/* Adds a deny_read rule, and takes EXCEPTS, which is a list of patterns or NULL. */
void import_deny_reading(struct import *import, const char *pattern, struct json_object *excepts,
			 bool links);
/* Whether a grant to write there means the same in a sandbox with its own /tmp and /dev. */
bool place_may_be_written(const struct place *place, struct setting *setting);

#endif
