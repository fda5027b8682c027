/* SPDX-License-Identifier: MIT */
/* From what a sandbox was denied to the few grants that would let it through. */
#ifndef SBX_AUTHOR_NEEDS_H
#define SBX_AUTHOR_NEEDS_H

#include "base/json.h"
#include "policy/policy.h"

struct needs {
	/* Set by the caller. */
	const struct policy *guard; /* what this denies is never granted; it names the workspace */
	const char *home;	    /* canonical; may be NULL */
	bool broad;		    /* for runs to come, and not just for this one */

	struct json_object *grants; /* a policy, once needs_conclude() has run */
	struct json_object
		*withheld; /* an object: "OP TARGET" to why it is not granted; raw text */
	struct json_object *reads, *writes; /* objects, as sets of paths */
	bool failed;
};

/* TARGET is raw. */
void needs_add(struct needs *needs, const char *op, const char *target, const char *rule);
int needs_conclude(struct needs *needs, struct sbx_error *err);
void needs_done(struct needs *needs);

#endif
