/* SPDX-License-Identifier: MIT */
/* Denials, grouped by rule and target in bounded memory. A zeroed tally is empty. */
#ifndef SBX_LIB_TALLY_H
#define SBX_LIB_TALLY_H

#include "base/field.h"

struct tally {
	struct group *groups;
	struct buffer key; /* the latest line's */
	size_t bytes;
	uint64_t denials;
	uint64_t ungrouped; /* of those, in rare groups that had to make room */
	uint64_t lost;
};

int tally_add(struct tally *tally, const char *line);
/* As `audit summary --json` prints it, with the COUNT most frequent groups. The caller owns it. */
struct json_object *tally_json(struct tally *tally, uint64_t count);
void tally_done(struct tally *tally);

#endif
