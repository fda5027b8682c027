/* SPDX-License-Identifier: MIT */
/* Reading git's configuration syntax. It reads on where git would stop at an error. */
#ifndef SBX_POLICY_GITCONFIG_H
#define SBX_POLICY_GITCONFIG_H

#include "base/buffer.h"

struct gitconfig {
	const char *at;
	const char *end;
	struct buffer section; /* in lower case, without its subsection */
	struct buffer key;     /* in lower case */
	struct buffer value;
};

/* TEXT must outlive CONFIG. */
void gitconfig_init(struct gitconfig *config, const struct buffer *text);
void gitconfig_done(struct gitconfig *config);
/* Moves to the next key that has a value. Returns 1, 0 at the end, or -ENOMEM. */
int gitconfig_next(struct gitconfig *config);
bool gitconfig_is(const struct gitconfig *config, const char *section, const char *key);

#endif
