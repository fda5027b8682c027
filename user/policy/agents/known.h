/* SPDX-License-Identifier: MIT */
/* The coding agents that have a preset, and which of the user's files each gets. */
#ifndef SBX_POLICY_AGENTS_KNOWN_H
#define SBX_POLICY_AGENTS_KNOWN_H

#include "policy/agents/filters.h"

enum item_kind {
	ITEM_SHOWN, /* a link to the user's, which is read-only */
	/*
	 * The user's own file, writable. A refresh token works only once, so a refresh of a copy
	 * would log the user out.
	 */
	ITEM_LOGIN,
	ITEM_JSON, /* a copy, which follows the user's changes key by key */
	ITEM_TEXT, /* a copy, which is replaced when the user's changes */
};

struct agent_item {
	enum item_kind kind;
	const char *from; /* below ~ */
	const char *to;	  /* below the agent's own folder, at most one folder deep */
	/* Without one, all is copied. */
	json_filter_fn *filter_json;
	text_filter_fn *filter_text;
};

struct coding_agent {
	const char *preset;
	const char *variable; /* gets the agent's own folder */
	/* Gets the login's folder, in place of a link, for an agent that replaces that file. */
	const char *login_variable;
	/* The login's drafts and locks. Each is added to its folder's path, and may end in a star.
	 */
	const char *const *login_helpers;
	const struct agent_item *items; /* the last has no `from` */
};

/* Returns NULL for any other preset. */
const struct coding_agent *coding_agent_find(const char *preset);

#endif
