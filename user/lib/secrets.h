/* SPDX-License-Identifier: MIT */
/* Reading the caller's secrets, and giving a new sandbox its placeholders. */
#ifndef SBX_LIB_SECRETS_H
#define SBX_LIB_SECRETS_H

#include "lib/sandbox.h"

/* Adds the value of SOURCE, which the profile must name, to an empty VALUE. */
int secret_read(const struct profile *profile, const char *source, struct buffer *value,
		struct sbx_error *err);
/* For a sandbox that has run nothing yet. Does nothing unless one of its secrets has a value. */
int secrets_give(struct sbx_sandbox *sandbox, struct sbx_error *err);

#endif
