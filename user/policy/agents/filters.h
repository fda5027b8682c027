/* SPDX-License-Identifier: MIT */
/*
 * What a sandbox's copy of an agent's settings has. Other programs' secrets are left out, and the
 * agent's own sandbox is turned off. An absent file counts as an empty one.
 */
#ifndef SBX_POLICY_AGENTS_FILTERS_H
#define SBX_POLICY_AGENTS_FILTERS_H

#include "base/buffer.h"
#include "base/json.h"

struct filter_facts {
	const char *workspace;
	bool has_login; /* the user's is shared */
};

/* Changes an object in place. */
typedef void json_filter_fn(struct json_object *settings, const struct filter_facts *facts);
typedef void text_filter_fn(const char *text, const struct filter_facts *facts, struct buffer *out);

json_filter_fn filter_claude_state, filter_claude_settings, filter_gemini_settings;
text_filter_fn filter_codex_settings, filter_gemini_variables;

#endif
