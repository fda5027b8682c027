// SPDX-License-Identifier: MIT
#include "policy/resolver.h"

#include <pwd.h>
#include <string.h>

#include "base/path.h"
#include "policy/pattern.h"
#include "policy/rule.h"

#define PASSWD_ENTRY_MAX 16384

enum use {
	USE_WRITABLE,
	USE_GRANT,
	USE_DENY,
	USE_EXCEPT,
};

struct target {
	enum use use;
	struct pattern **patterns;
	size_t *count;
	bool optional; /* a preset's, which may do without a home folder */
	bool if_present;
	bool in_image; /* outside the workspace, its symlinks are left to image_fit_rules() */
};

void resolver_done(struct resolver *resolver)
{
	free(resolver->account_home);
	patterns_free(resolver->writable, resolver->writable_count);
	buffer_done(&resolver->judged_links);
	buffer_done(&resolver->git_includes);
}

const char *resolver_account_home(struct resolver *resolver)
{
	struct passwd entry, *found = NULL;
	char room[PASSWD_ENTRY_MAX];
	int ret;

	if (resolver->account_asked)
		return resolver->account_home;
	resolver->account_asked = true;
	ret = getpwuid_r(geteuid(), &entry, room, sizeof(room), &found);
	if (!ret && found && found->pw_dir[0] == '/') {
		resolver->account_home = strdup(found->pw_dir);
		ret = resolver->account_home ? 0 : ENOMEM;
	}
	/* Other errors are how some services say that there is no such account. */
	if (ret == EIO || ret == EMFILE || ret == ENFILE || ret == ENOMEM || ret == ERANGE)
		resolver->account_error = ret;
	return resolver->account_home;
}

const char *resolver_home(struct resolver *resolver)
{
	const char *home = view_getenv(resolver->view, "HOME");

	return home && home[0] == '/' ? home : resolver_account_home(resolver);
}

char *resolver_moved(struct resolver *resolver, const char *path)
{
	/* The first that fits and is set counts. A third entry is added to the variable's value. */
	static const char *const movable[][3] = {
		{ ".config/gh", "GH_CONFIG_DIR" },
		{ ".config/gcloud", "CLOUDSDK_CONFIG" },
		{ ".cache/huggingface", "HF_HOME" },
		{ ".local/share/pnpm", "PNPM_HOME" },
		{ ".config", "XDG_CONFIG_HOME" },
		{ ".cache", "XDG_CACHE_HOME" },
		{ ".local/share", "XDG_DATA_HOME" },
		{ ".local/state", "XDG_STATE_HOME" },
		{ ".gnupg", "GNUPGHOME" },
		{ ".docker", "DOCKER_CONFIG" },
		{ ".cargo", "CARGO_HOME" },
		{ ".rustup", "RUSTUP_HOME" },
		{ ".gradle", "GRADLE_USER_HOME" },
		{ ".pyenv", "PYENV_ROOT" },
		{ ".nvm", "NVM_DIR" },
		{ ".volta", "VOLTA_HOME" },
		{ ".claude", "CLAUDE_CONFIG_DIR" },
		{ ".claude.json", "CLAUDE_CONFIG_DIR", "/.claude.json" },
		{ ".codex", "CODEX_HOME" },
		{ ".gemini", "GEMINI_CLI_HOME", "/.gemini" },
		{ ".password-store", "PASSWORD_STORE_DIR" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(movable); i++) {
		const char *folder;
		char *moved;

		if (!path_is_within(path, movable[i][0]))
			continue;
		folder = view_getenv(resolver->view, movable[i][1]);
		if (!folder || *folder != '/')
			continue;
		if (asprintf(&moved, "%s%s%s", folder, movable[i][2] ?: "",
			     path + strlen(movable[i][0])) < 0)
			return NULL;
		return moved;
	}
	return NULL;
}

char *resolver_trusted_path(const struct resolver *resolver, const char *path)
{
	auto_trace struct view_trace trace = { 0 };

	if (!path || view_trace(resolver->view, path, &trace))
		return NULL;
	for (size_t i = 0; i < trace.link_count; i++)
		if (patterns_cover(resolver->writable, resolver->writable_count,
				   trace.links[i].path))
			return NULL;
	return take_ptr(&trace.real);
}

static bool link_is_writable(struct resolver *resolver, const char *path)
{
	struct buffer *judged = &resolver->judged_links;
	bool writable;

	for (size_t at = 0; at < judged->size; at += strlen(judged->data + at) + 1)
		if (!strcmp(judged->data + at + 1, path))
			return judged->data[at] == 'y';
	writable = patterns_cover(resolver->writable, resolver->writable_count, path);
	buffer_add_text(judged, writable ? "y" : "n");
	buffer_add_string(judged, path);
	return writable;
}

static int add(struct resolver *resolver, const struct target *target, const char *prefix,
	       const char *glob)
{
	resolver->pattern_bytes += strlen(prefix) + strlen(glob ?: "");
	if (resolver->pattern_bytes > POLICY_PATTERN_BYTES_MAX)
		return error_set(resolver->err, SBX_ERR_LIMIT,
				 "the policy's paths are longer than %u MiB in all",
				 POLICY_PATTERN_BYTES_MAX >> 20);
	if (patterns_add(target->patterns, target->count, prefix, glob))
		return error_memory(resolver->err);
	return 0;
}

static bool keeps_spelling(enum use use, const struct view_link *link, const char *glob)
{
	/* A grant covers its own name, where an earlier sandbox may have left this symlink. */
	if (use == USE_WRITABLE)
		return !glob && link->owner == geteuid() && !strcmp(link->path, link->spelling);
	return use != USE_GRANT;
}

static int add_path(struct resolver *resolver, const struct target *target, const char *path,
		    const char *glob)
{
	auto_trace struct view_trace trace = { 0 };
	bool gives = target->use == USE_GRANT || target->use == USE_EXCEPT;

	if (target->in_image && !path_is_within(path, resolver->policy->workspace))
		return add(resolver, target, path, glob);
	if (view_trace(resolver->view, path, &trace))
		return view_check(resolver->view, resolver->err);
	for (size_t i = 0; i < trace.link_count; i++) {
		const struct view_link *link = &trace.links[i];
		bool stops = gives && link_is_writable(resolver, link->path);
		int ret = 0;

		if (stops || keeps_spelling(target->use, link, glob))
			ret = add(resolver, target, link->spelling, glob);
		if (ret || stops)
			return ret;
	}
	/* The presets list the places of many tools, and each costs time. */
	if (target->use == USE_GRANT && target->if_present &&
	    !view_type(resolver->view, trace.real))
		return 0;
	/* People switch a file off by linking it to /dev/null, which every program needs. */
	if (target->use == USE_DENY && trace.link_count && !strcmp(trace.real, "/dev/null"))
		return 0;
	return add(resolver, target, trace.real, glob);
}

static int add_below(struct resolver *resolver, const struct target *target, const char *folder,
		     const struct parsed_pattern *parsed)
{
	auto_free char *path = path_join(folder, parsed->literal);

	if (!path)
		return error_memory(resolver->err);
	path_normalise(path);
	return add_path(resolver, target, path, parsed->glob);
}

static int add_anchored(struct resolver *resolver, const struct target *target, const char *text)
{
	auto_parsed struct parsed_pattern parsed = { 0 };
	const char *home, *other = NULL;
	auto_free char *moved = NULL;
	int ret = pattern_parse(text, &parsed, resolver->err);

	if (ret)
		return ret;
	if (parsed.anchor != ANCHOR_HOME)
		return add_below(resolver, target,
				 parsed.anchor == ANCHOR_NONE ? "/" : resolver->policy->workspace,
				 &parsed);
	home = resolver_home(resolver);
	if (target->use == USE_DENY || target->use == USE_EXCEPT)
		other = resolver_account_home(resolver);
	if (resolver->account_error)
		return error_system(resolver->err, resolver->account_error,
				    "cannot look up this account's home");
	if (!home && target->optional)
		return 0;
	if (!home)
		return error_set(resolver->err, SBX_ERR_INVALID,
				 "\"%.200s\": HOME is not set, and this account has no home", text);
	ret = add_below(resolver, target, home, &parsed);
	if (!ret && other && strcmp(other, home) != 0)
		ret = add_below(resolver, target, other, &parsed);
	if (target->optional && target->use != USE_WRITABLE)
		moved = resolver_moved(resolver, parsed.literal);
	return ret || !moved ? ret : add_path(resolver, target, moved, parsed.glob);
}

/* A subfolder is copied together with the tree around it, so both paths end in the same names. */
static void cut_common_names(char *one, char *other)
{
	for (;;) {
		char *a = strrchr(one, '/'), *b = strrchr(other, '/');

		if (!a || !b || a == one || b == other || strcmp(a, b) != 0)
			return;
		*a = *b = '\0';
	}
}

/* Gives the patterns from FIRST to END, where they lie in FROM, a twin at that place in TO. */
static int add_twins(struct resolver *resolver, const struct target *target, size_t first,
		     size_t end, const char *from, const char *to)
{
	auto_free char *source = strdup(from), *copy = strdup(to);
	int ret = 0;

	if (!source || !copy)
		return error_memory(resolver->err);
	cut_common_names(source, copy);
	for (size_t i = first; !ret && i < end; i++) {
		const struct pattern pattern = (*target->patterns)[i];
		auto_free char *path = NULL;
		const char *rest;

		/*
		 * A deny on the whole origin only keeps the sandbox in its copy, so it is not
		 * repeated there.
		 */
		if (!path_is_within(pattern.prefix, source) ||
		    (from == resolver->origin && !pattern.glob &&
		     path_is_within(from, pattern.prefix)))
			continue;
		rest = pattern.prefix + strlen(source);
		path = path_join(copy, rest + strspn(rest, "/"));
		if (!path)
			return error_memory(resolver->err);
		path_normalise(path);
		ret = add_path(resolver, target, path, pattern.glob);
	}
	return ret;
}

static int add_text(struct resolver *resolver, const struct target *target, const char *text)
{
	const char *workspace = resolver->policy->workspace, *origin = resolver->origin;
	size_t first = *target->count, end;
	int ret = add_anchored(resolver, target, text);

	if (ret || !origin || !strcmp(origin, workspace) ||
	    (target->use != USE_DENY && target->use != USE_EXCEPT))
		return ret;
	end = *target->count;
	return add_twins(resolver, target, first, end, workspace, origin)
		       ?: add_twins(resolver, target, first, end, origin, workspace);
}

int resolver_note_writable(struct resolver *resolver, const char *text)
{
	const struct target target = { USE_WRITABLE, &resolver->writable, &resolver->writable_count,
				       true };

	return add_text(resolver, &target, text);
}

static struct target patterns_of(struct rule *rule)
{
	return (struct target){ rule_infos[rule->kind].denies ? USE_DENY : USE_GRANT,
				&rule->patterns, &rule->pattern_count, rule->origin != ORIGIN_USER,
				rule->origin != ORIGIN_USER && rule->kind == RULE_READ };
}

int resolver_add_pattern(struct resolver *resolver, struct rule *rule, const char *text)
{
	struct target target = patterns_of(rule);

	target.in_image = resolver->policy->image && rule->kind == RULE_EXEC_ALLOW;
	return add_text(resolver, &target, text);
}

int resolver_add_except(struct resolver *resolver, struct rule *rule, const char *text)
{
	const struct target target = { USE_EXCEPT, &rule->excepts, &rule->except_count,
				       rule->origin != ORIGIN_USER };

	return add_text(resolver, &target, text);
}

int resolver_protect(struct resolver *resolver, enum rule_kind kind, const char *path,
		     const char *reason)
{
	auto_free char *shown = strdup(path);
	struct target target;
	struct rule *rule;

	if (!shown)
		return error_memory(resolver->err);
	path_normalise(shown);
	rule = policy_add_rule(resolver->policy, kind, ORIGIN_IMPLIED, "fs.deny_write: %s (%s)",
			       shown, reason);
	if (!rule)
		return error_memory(resolver->err);
	target = patterns_of(rule);
	return add_path(resolver, &target, path, NULL);
}
