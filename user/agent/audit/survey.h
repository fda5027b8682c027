/* SPDX-License-Identifier: MIT */
/* Each distinct denial of one sandbox, for a client that learns a policy from thousands of them. */
#ifndef SBX_AGENT_AUDIT_SURVEY_H
#define SBX_AGENT_AUDIT_SURVEY_H

#include "base/buffer.h"
#include "rules/denial.h"

/* Zeroed, it is off. */
struct survey {
	bool on;
	struct sighting *sightings;
	size_t bytes;
	uint64_t lost;
};

/* Returns whether DENIAL needs no other report: the survey is on, and audit mode let it through. */
bool survey_add(struct survey *survey, const struct denial *denial);
/* Turns it on, and returns a list of {op, target, rule}, and of a loss, since the last call. */
struct json_object *survey_take(struct survey *survey);
void survey_done(struct survey *survey);

#endif
