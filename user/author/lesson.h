/* SPDX-License-Identifier: MIT */
/* From the denials of a run to a policy with the grants that it lacked. */
#ifndef SBX_AUTHOR_LESSON_H
#define SBX_AUTHOR_LESSON_H

#include "author/needs.h"
#include "author/notes.h"

/* A learned policy extends this preset, and never lifts its denies. */
#define LESSON_BASE "minimal"

struct lesson {
	struct notes notes;
	struct needs needs;
	struct policy *guard;
	char *home;
	uint64_t lost; /* denials that were not recorded */
};

/* BROAD is as in struct needs. LESSON needs lesson_done() after a failure too. */
int lesson_init(struct lesson *lesson, const char *workspace, bool broad, struct sbx_error *err);
void lesson_done(struct lesson *lesson);
#define auto_lesson auto_cleanup(lesson_done)

/* DENIAL is a record of a result or of the log. */
void lesson_add(struct lesson *lesson, struct json_object *denial);
/* Adds the grants to POLICY, and gives it as text that the caller frees. */
int lesson_conclude(struct lesson *lesson, struct json_object *policy, char **text,
		    struct sbx_error *err);

#endif
