// SPDX-License-Identifier: MIT
#include "policy/implied/settings.h"

#include <string.h>

#include "base/path.h"
#include "policy/implied/homes.h"
#include "policy/implied/redact.h"
#include "policy/pattern.h"
#include "policy/rule.h"
#include "rules/git/config.h"

/* The redacted copy is sent in the spec. */
#define SETTINGS_FILE_MAX (128U << 10)
#define INCLUDE_DEPTH_MAX 10 /* as in git */
#define INCLUDES_MAX 256
#define REASON "settings"
#define NPM_PREFIX "npm_config_"

/* After the first failure nothing more is added. */
struct survey {
	struct resolver *resolver;
	struct policy *policy;
	const char *home;
	bool grants;
	size_t includes;
	int error;
};

static bool leave_nothing(const struct buffer *text, struct buffer *out)
{
	return true;
}

static const struct setting {
	const char *path; /* below ~ */
	redact_fn *redact;
	bool starts_login; /* it would put the user's tools back on the PATH */
} settings[] = {
	{ ".gitconfig", redact_git },
	{ ".config/git/config", redact_git },
	{ ".cargo/config.toml", redact_lines },
	{ ".cargo/config", redact_lines },
	{ ".config/uv/uv.toml", redact_lines },
	{ ".config/pip/pip.conf", redact_lines },
	{ ".pip/pip.conf", redact_lines },
	{ ".config/go/env", redact_lines },
	{ ".m2/settings.xml", redact_maven },
	{ ".npmrc", leave_nothing },
	{ ".yarnrc", leave_nothing },
	{ ".yarnrc.yml", leave_nothing },
	{ ".bunfig.toml", leave_nothing },
	{ ".config/pnpm/rc", leave_nothing },
	{ ".config/pnpm/config.yaml", leave_nothing },
	{ ".bashrc", leave_nothing },
	{ ".bash_logout", leave_nothing },
	{ ".profile", leave_nothing, true },
	{ ".bash_profile", leave_nothing, true },
	{ ".bash_login", leave_nothing, true },
	{ ".zprofile", leave_nothing, true },
};

static void note(struct survey *survey, int ret)
{
	survey->error = survey->error ?: ret;
}

static bool names_exactly(const struct rule *rule, const char *path)
{
	for (size_t i = 0; rule && i < rule->pattern_count; i++)
		if (!rule->patterns[i].glob && !strcmp(rule->patterns[i].prefix, path))
			return true;
	return false;
}

static bool is_granted_by_name(const struct policy *policy, const char *path)
{
	for_each_rule(rule, policy)
		if (rule->origin == ORIGIN_USER && rule->kind <= RULE_WRITE &&
		    names_exactly(rule, path))
			return true;
	return false;
}

/*
 * Excepts PATH from the presets' denies that name exactly it. It stays unreadable until it is
 * granted.
 */
static bool lift_denies(struct policy *policy, const char *path)
{
	struct decision decision;

	for (policy_decide(policy, path, &decision); decision.denied & SBX_RIGHT_READ;
	     policy_decide(policy, path, &decision)) {
		struct rule *rule = (struct rule *)decision.denied_by[0];

		if (decision.granted & SBX_RIGHT_READ || rule->origin == ORIGIN_USER ||
		    !names_exactly(rule, path) ||
		    patterns_add(&rule->excepts, &rule->except_count, path, NULL))
			return false;
	}
	return true;
}

static void add_login_text(struct survey *survey, struct buffer *out)
{
	const char *path = view_getenv(survey->resolver->view, "PATH");

	if (!path)
		return;
	buffer_add_text(out, "export PATH='");
	for (; *path; path++)
		buffer_printf(out, *path == '\'' ? "%c\\''" : "%c", *path);
	buffer_add_text(out, "'\n");
}

/* dash drops variables with such names, and npm would then ask the public registry for a scope. */
static void add_npm_scopes(const struct policy *policy, struct buffer *out)
{
	for (char **entry = policy->env_set; *entry; entry++)
		if (!strncmp(*entry, NPM_PREFIX "@", strlen(NPM_PREFIX "@")))
			buffer_printf(out, "%s\n", *entry + strlen(NPM_PREFIX));
}

/* Returns the file's text, or NULL. With UNTRUSTED, a sandbox may have chosen its path. */
static const struct buffer *add_file(struct survey *survey, const char *path,
				     const struct setting *setting, bool untrusted)
{
	static const struct buffer unknown;
	auto_free char *real = resolver_trusted_path(survey->resolver, path);
	auto_buffer struct buffer copy = { 0 };
	const struct buffer *text = &unknown;
	struct policy *policy = survey->policy;
	bool is_blank = setting->redact == leave_nothing;
	unsigned int rights;
	bool has_secret;

	if (!real || view_type(survey->resolver->view, real) != S_IFREG)
		return NULL;
	rights = policy_rights(policy, real);
	if (rights & SBX_RIGHT_WRITE || (is_blank && rights & SBX_RIGHT_READ) ||
	    is_granted_by_name(policy, real) ||
	    !(rights & SBX_RIGHT_READ || survey->grants || is_blank || untrusted))
		return NULL;
	if (!is_blank && view_read(survey->resolver->view, real, SETTINGS_FILE_MAX, &text))
		return NULL;
	has_secret = setting->redact(text, &copy);
	if (setting->starts_login)
		add_login_text(survey, &copy);
	if (!strcmp(setting->path, ".npmrc"))
		add_npm_scopes(policy, &copy);
	if (copy.failed)
		note(survey, -ENOMEM);
	else if ((has_secret || (untrusted && !(rights & SBX_RIGHT_READ))) &&
		 lift_denies(policy, real))
		note(survey, policy_add_cover(policy, real, copy.data ?: "", false));
	else if (!has_secret && !untrusted && !(rights & SBX_RIGHT_READ))
		note(survey, policy_grant(policy, RULE_READ, real, REASON));
	return text;
}

static char *expand(const struct survey *survey, const char *folder, const char *value)
{
	if (!strncmp(value, "~/", 2))
		return path_join(survey->home, value + 1 + strspn(value + 1, "/"));
	if (!folder && *value != '/')
		return NULL;
	return path_join(folder ?: "/", value);
}

static bool names_public_file(const struct git_config *entry)
{
	static const char *const keys[][2] = {
		{ "core", "excludesfile" },	 { "core", "attributesfile" },
		{ "core", "hookspath" },	 { "commit", "template" },
		{ "gpg", "allowedsignersfile" }, { "http", "sslcainfo" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (git_config_is(entry, keys[i][0], keys[i][1]))
			return true;
	return false;
}

static void grant_named(struct survey *survey, const char *value)
{
	auto_free char *path = expand(survey, NULL, value);
	auto_free char *real = resolver_trusted_path(survey->resolver, path);

	if (real && survey->grants && view_type(survey->resolver->view, real) &&
	    !homes_is_shared(survey->resolver, real) &&
	    !(policy_rights(survey->policy, real) & SBX_RIGHT_READ))
		note(survey,
		     policy_grant(survey->policy, RULE_READ, real, "git's settings name it"));
}

static void add_git_file(struct survey *survey, const char *path, unsigned int depth)
{
	const struct buffer *text = add_file(survey, path, &settings[0], false);
	auto_free struct git_config *config = text ? malloc(sizeof(*config)) : NULL;
	auto_free char *folder = text ? path_parent(path) : NULL;
	int item;

	if (!config || !folder || depth == INCLUDE_DEPTH_MAX)
		return;
	git_config_init(config, text->data, text->size);
	while ((item = git_config_next(config)) > GIT_END) {
		auto_free char *included = NULL;

		if (item != GIT_ENTRY)
			continue;
		if (names_public_file(config))
			grant_named(survey, config->value);
		if (git_config_is(config, "include", "path") ||
		    git_config_is(config, "includeif", "path"))
			included = expand(survey, folder, config->value);
		if (included && survey->includes++ < INCLUDES_MAX)
			add_git_file(survey, included, depth + 1);
	}
}

static void add_setting(struct survey *survey, const char *path, const struct setting *setting)
{
	if (setting->redact == redact_git)
		add_git_file(survey, path, 0);
	else
		add_file(survey, path, setting, false);
}

/* The presets deny ~/.ssh as a whole, and no rule of theirs may have a glob. */
static void grant_public_keys(struct survey *survey)
{
	struct policy *policy = survey->policy;
	auto_free char *given = path_join(survey->home, ".ssh");
	auto_free char *folder = resolver_trusted_path(survey->resolver, given);
	auto_buffer struct buffer names = { 0 };

	if (!folder || view_list_ending(survey->resolver->view, folder, ".pub", &names))
		return;
	for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
		auto_free char *path = path_join(folder, names.data + at);
		bool is_key = path && view_type(survey->resolver->view, path) == S_IFREG &&
			      !patterns_cover(survey->resolver->writable,
					      survey->resolver->writable_count, path);

		for (struct rule *rule = policy->rules;
		     is_key && rule < policy->rules + policy->rule_count; rule++)
			if (rule->origin != ORIGIN_USER && rule->kind == RULE_DENY_READ &&
			    names_exactly(rule, folder))
				note(survey,
				     patterns_add(&rule->excepts, &rule->except_count, path, NULL));
		if (is_key)
			note(survey, policy_grant(policy, RULE_READ, path, "a public key"));
	}
}

int settings_add_rules(struct resolver *resolver, bool grants)
{
	struct survey survey = { resolver, resolver->policy, resolver_home(resolver), grants };
	const char *global = view_getenv(resolver->view, "GIT_CONFIG_GLOBAL");
	const struct buffer *includes = &resolver->git_includes;

	for (size_t at = 0; at < includes->size; at += strlen(includes->data + at) + 1)
		add_file(&survey, includes->data + at, &settings[0], true);
	for (size_t i = 0; survey.home && i < ARRAY_SIZE(settings); i++) {
		auto_free char *path = path_join(survey.home, settings[i].path);
		auto_free char *moved = resolver_moved(resolver, settings[i].path);

		add_setting(&survey, path, &settings[i]);
		add_setting(&survey, moved, &settings[i]);
	}
	if (survey.home && global && *global == '/')
		add_git_file(&survey, global, 0);
	if (survey.home && grants)
		grant_public_keys(&survey);
	return survey.error || includes->failed ? error_memory(resolver->err) : 0;
}
