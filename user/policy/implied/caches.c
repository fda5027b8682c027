// SPDX-License-Identifier: MIT
#include "policy/implied/caches.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

#include "base/path.h"
#include "base/system.h"
#include "policy/pattern.h"
#include "policy/rule.h"

#define RULE_TEXT "fs.write: ~/" CACHES_BELOW_HOME
#define STAND_IN "/tmp/" CACHES_BELOW_HOME
/* From ~/.cache down to the project's files. */
#define LEVELS 5

struct fitter {
	struct resolver *resolver;
	struct policy *policy;
	const char *home;
	const char *files; /* where the variables lead */
};

static void make_tag(const char *text, const void *more, size_t size, char tag[CACHE_TAG_SIZE])
{
	uint8_t digest[CACHE_TAG_SIZE / 2];
	struct sha256_ctx hash;

	sha256_init(&hash);
	sha256_update(&hash, strlen(text) + 1, (const uint8_t *)text);
	sha256_update(&hash, size, more);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(tag, sizeof(digest), digest);
	tag[CACHE_TAG_SIZE - 1] = '\0';
}

int cache_tag(const char *project, char tag[CACHE_TAG_SIZE])
{
	struct statx st;

	if (statx(AT_FDCWD, project, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &st) < 0)
		return -errno;
	make_tag(project, (int64_t[]){ st.stx_btime.tv_sec, st.stx_btime.tv_nsec },
		 st.stx_mask & STATX_BTIME ? 2 * sizeof(int64_t) : 0, tag);
	return 0;
}

static const char *project_of(const struct resolver *resolver)
{
	return resolver->origin ?: resolver->policy->workspace;
}

/* Where all caches lie, with no symlink below ~/.cache resolved. The caller frees it. */
static char *find_top(struct resolver *resolver)
{
	const char *home = resolver_home(resolver);
	auto_free char *given = home ? path_join(home, ".cache") : NULL;
	auto_free char *caches = given ? view_resolve(resolver->view, given) : NULL;

	return caches ? path_join(caches, "sbx") : NULL;
}

char *caches_locate(struct resolver *resolver, const char *name)
{
	auto_free char *top = find_top(resolver);
	auto_buffer struct buffer files = { 0 };
	auto_free char *real = NULL;
	char tag[CACHE_TAG_SIZE];

	if (!top || path_is_within(top, resolver->policy->workspace) ||
	    cache_tag(project_of(resolver), tag))
		return NULL;
	buffer_printf(&files, "%s/" CACHES_PROJECTS "/%s/%s", top, tag, name);
	real = files.failed ? NULL : view_resolve(resolver->view, files.data);
	/* A symlink in the way may have been left by a sandbox in the home folder. */
	return real && !strcmp(real, files.data) ? take_ptr(&real) : NULL;
}

int caches_add_pattern(struct resolver *resolver, struct rule *rule)
{
	auto_free char *files = caches_locate(resolver, CACHE_FILES);

	if (files && patterns_add(&rule->patterns, &rule->pattern_count, files, NULL))
		return error_memory(resolver->err);
	return 0;
}

/* An empty TARGET stands for a folder, and any other for a symlink. */
static void want(const struct fitter *fitter, const char *path, const char *target)
{
	if (view_type(fitter->policy->view, path))
		return;
	buffer_add_string(&fitter->policy->to_make, path);
	buffer_add_string(&fitter->policy->to_make, target);
}

/* Never the home itself. */
static void want_folders(const struct fitter *fitter, const char *real, int levels)
{
	auto_free char *parent = path_parent(real);

	if (!parent || !levels || view_type(fitter->policy->view, real))
		return;
	want_folders(fitter, parent, levels - 1);
	want(fitter, real, "");
}

/* Rewrites the variables whose values lie within FROM. Returns how many there were. */
static int move_variables(struct policy *policy, const char *from, const char *to)
{
	int count = 0;

	for (char **entry = policy->env_set; *entry; entry++) {
		const char *value = strchr(*entry, '=') + 1;
		char *moved;

		if (!path_is_within(value, from))
			continue;
		if (asprintf(&moved, "%.*s%s%s", (int)(value - *entry), *entry, to,
			     value + strlen(from)) < 0)
			return -ENOMEM;
		free(*entry);
		*entry = moved;
		count++;
	}
	return count;
}

/* The user's settings, unless Cargo will meet them anyway on its way up from the workspace. */
static char *find_cargo_config(const struct fitter *fitter)
{
	static const char *const names[] = { "config", "config.toml" };
	struct view *view = fitter->policy->view;
	const char *chosen = view_getenv(view, "CARGO_HOME");
	auto_free char *given = path_join(fitter->home, chosen && *chosen ? chosen : ".cargo");
	auto_free char *parent = given ? path_parent(given) : NULL;
	auto_free char *above = parent ? view_resolve(view, parent) : NULL;

	if (!above || (!strcmp(basename(given), ".cargo") &&
		       path_is_within(fitter->policy->workspace, above)))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		auto_free char *path = path_join(given, names[i]);
		auto_free char *real = path ? view_resolve(view, path) : NULL;

		if (real && view_type(view, real) == S_IFREG)
			return take_ptr(&real);
	}
	return NULL;
}

/*
 * Cargo has one variable for its caches and its settings, and doubles the lists of settings that it
 * reads twice. So only a workspace that would miss them gets a home with a link to them.
 */
static int fit_cargo(const struct fitter *fitter)
{
	auto_free char *config = find_cargo_config(fitter);
	auto_free char *plain = path_join(fitter->files, "cargo");
	auto_free char *link = NULL;
	auto_free char *home = NULL;
	char tag[CACHE_TAG_SIZE];
	int moved;

	if (!config)
		return 0;
	make_tag(config, "", 0, tag);
	if (!plain || asprintf(&home, "%s-%s", plain, tag) < 0)
		return -ENOMEM;
	link = path_join(home, "config.toml");
	moved = link ? move_variables(fitter->policy, plain, home) : -ENOMEM;
	if (moved <= 0)
		return moved;
	want(fitter, home, "");
	want(fitter, link, config);
	return 0;
}

static char *find_in_home(const struct fitter *fitter, const char *name)
{
	auto_free char *path =
		resolver_moved(fitter->resolver, name) ?: path_join(fitter->home, name);
	auto_free char *real = path ? view_resolve(fitter->policy->view, path) : NULL;

	return real && view_type(fitter->policy->view, real) == S_IFDIR ? take_ptr(&real) : NULL;
}

static bool workspace_has(const struct fitter *fitter, const char *name)
{
	auto_free char *path = path_join(fitter->policy->workspace, name);

	return path && view_type(fitter->policy->view, path);
}

/*
 * pnpm refuses a node_modules that was linked from a store at another path. So the sandbox's own
 * store is mounted where the user's lies.
 */
static int fit_pnpm(const struct fitter *fitter, bool lasts)
{
	auto_free char *theirs = NULL;
	auto_free char *own = NULL;
	const char *store;
	struct rule *rule;

	if (!workspace_has(fitter, "pnpm-lock.yaml") &&
	    !workspace_has(fitter, "node_modules/.modules.yaml"))
		return 0;
	theirs = lasts ? find_in_home(fitter, ".local/share/pnpm/store") : NULL;
	store = own = path_join(fitter->files, "pnpm-store");
	if (!own)
		return -ENOMEM;
	if (theirs)
		want(fitter, own, "");
	if (theirs && view_type(fitter->policy->view, own) == S_IFDIR &&
	    policy_rights(fitter->policy, theirs) & SBX_RIGHT_READ) {
		rule = policy_add_rule(fitter->policy, RULE_WRITE, ORIGIN_CACHE,
				       RULE_TEXT " (pnpm's store)");
		if (!rule || patterns_add(&rule->patterns, &rule->pattern_count, theirs, NULL) ||
		    policy_add_cover(fitter->policy, theirs, own, true))
			return -ENOMEM;
		store = theirs;
	}
	return policy_set_default(fitter->policy, "npm_config_store_dir", store)
		       ?: policy_set_default(fitter->policy, "pnpm_config_store_dir", store);
}

/* pnpm, bun and uv install hard links into a store, whose files all the user's projects run. */
static int protect_stores(const struct fitter *fitter)
{
	static const char *const installs[] = { "node_modules", ".venv", "venv", ".pixi" };
	struct rule *rule = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(installs); i++) {
		auto_free char *path = NULL;

		if (!workspace_has(fitter, installs[i]))
			continue;
		path = path_join(fitter->policy->workspace, installs[i]);
		if (!rule)
			rule = policy_add_rule(fitter->policy, RULE_NO_SHARING, ORIGIN_IMPLIED,
					       "fs.deny_write: hard links into stores of packages");
		if (!path || !rule ||
		    patterns_add(&rule->patterns, &rule->pattern_count, path, NULL))
			return -ENOMEM;
	}
	return 0;
}

static const char *find_variable(const struct policy *policy, const char *name)
{
	size_t size = strlen(name);

	for (char **entry = policy->env_set; *entry; entry++)
		if (!strncmp(*entry, name, size) && (*entry)[size] == '=')
			return *entry + size + 1;
	return NULL;
}

/*
 * Git's rules hold in the cache too, or a remote could lead git outside to hooks in it. They allow
 * a bare repository of any name only below modules/, so that is where these tools' go.
 */
static int fit_repositories(const struct fitter *fitter)
{
	static const char *const places[][2] = { { "CARGO_HOME", "git/db" },
						 { "GOMODCACHE", "cache/vcs" },
						 { "XDG_CACHE_HOME", "uv/git-v0/db" } };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		const char *top = find_variable(fitter->policy, places[i][0]);
		auto_buffer struct buffer target = { 0 };
		auto_free char *link = NULL;
		auto_free char *folder = NULL;

		if (!top || !path_is_within(top, fitter->files))
			continue;
		link = path_join(top, places[i][1]);
		folder = link ? path_parent(link) : NULL;
		buffer_printf(&target, "%s/bare.git/modules/%s", fitter->files, places[i][0]);
		if (!folder || target.failed)
			return -ENOMEM;
		want_folders(fitter, target.data, LEVELS);
		want_folders(fitter, folder, LEVELS);
		want(fitter, link, target.data);
	}
	return 0;
}

/* These install programs into the user's cache, where XDG_CACHE_HOME no longer leads. */
static int fit_installs(const struct fitter *fitter)
{
	static const char *const installs[][2] = {
		{ "PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright" },
		{ "COREPACK_HOME", ".cache/node/corepack" },
	};
	/* With a network, Corepack can fetch the version that a project asks for. */
	size_t count = ARRAY_SIZE(installs) - !!(fitter->policy->flags & SBX_TABLE_PROXY);
	int ret = 0;

	for (size_t i = 0; !ret && i < count; i++) {
		auto_free char *real = find_in_home(fitter, installs[i][1]);

		if (real && policy_rights(fitter->policy, real) & SBX_RIGHT_READ)
			ret = policy_set_default(fitter->policy, installs[i][0], real);
	}
	return ret;
}

/* Maven's variable holds options, and it splits them at spaces. */
static int fit_maven(const struct fitter *fitter)
{
	auto_buffer struct buffer option = { 0 };
	const char *repository = find_variable(fitter->policy, "SBX_MAVEN_REPOSITORY");

	if (!repository)
		return 0;
	buffer_printf(&option, "-Dmaven.repo.local=%s",
		      strpbrk(repository, " \t\n") ? STAND_IN "/maven" : repository);
	return option.failed ? -ENOMEM
			     : policy_set_default(fitter->policy, "MAVEN_OPTS", option.data);
}

/* The cache or the agent's folder that RULE grants, or NULL. */
static const char *folder_of(const struct policy *policy, const struct rule *rule)
{
	if (rule->origin == ORIGIN_CACHE && rule->pattern_count &&
	    policy_rights(policy, rule->patterns->prefix) & SBX_RIGHT_WRITE)
		return rule->patterns->prefix;
	return NULL;
}

static const char *find_granted(const struct policy *policy)
{
	for_each_rule(rule, policy) {
		const char *folder = folder_of(policy, rule);

		if (folder && !strcmp(basename(folder), CACHE_FILES))
			return folder;
	}
	return NULL;
}

static void want_agents_folders(const struct fitter *fitter, const char *own)
{
	for_each_rule(rule, fitter->policy) {
		const char *folder = folder_of(fitter->policy, rule);

		if (folder && folder != own)
			want_folders(fitter, folder, LEVELS);
	}
}

static int deny_others(struct policy *policy, enum rule_kind kind, const char *top)
{
	struct rule *deny =
		policy_add_rule(policy, kind, ORIGIN_IMPLIED, "fs.%s: %s (other projects' caches)",
				rule_infos[kind].key, top);

	if (!deny)
		return -ENOMEM;
	for_each_rule(rule, policy) {
		const char *own = folder_of(policy, rule);

		if (own && patterns_add(&deny->excepts, &deny->except_count, own, NULL))
			return -ENOMEM;
	}
	return patterns_add(&deny->patterns, &deny->pattern_count, top, NULL);
}

/*
 * A policy that opens the home folder must not reach other projects through their caches, nor read
 * the logins in coding agents' folders.
 */
static int protect_others(struct resolver *resolver)
{
	auto_free char *top = find_top(resolver);
	auto_free char *projects = top ? path_join(top, CACHES_PROJECTS) : NULL;
	unsigned int rights = projects ? policy_rights(resolver->policy, top) : 0;
	int ret = 0;

	if (rights & SBX_RIGHT_WRITE)
		ret = deny_others(resolver->policy, RULE_DENY_WRITE, top);
	if (!ret && rights & SBX_RIGHT_READ)
		ret = deny_others(resolver->policy, RULE_DENY_READ, projects);
	return ret;
}

static int fit(struct fitter *fitter)
{
	auto_free char *spelled = path_join(fitter->home, CACHES_BELOW_HOME);
	const char *own = find_granted(fitter->policy);
	auto_free char *folder = own ? path_parent(own) : NULL;
	auto_free char *link = folder ? path_join(folder, CACHE_PROJECT) : NULL;
	bool lasts =
		own && view_type(fitter->policy->view, own) == S_IFDIR && !access(own, W_OK | X_OK);
	int ret = 0;

	if (!spelled || (own && !link))
		return -ENOMEM;
	if (own) {
		want_folders(fitter, own, LEVELS);
		want(fitter, link, project_of(fitter->resolver));
	}
	want_agents_folders(fitter, own);
	fitter->files = lasts ? own : STAND_IN;
	if (move_variables(fitter->policy, spelled, fitter->files) < 0)
		return -ENOMEM;
	if (lasts)
		ret = fit_cargo(fitter) ?: fit_repositories(fitter);
	ret = ret ?: protect_others(fitter->resolver);
	ret = ret ?: protect_stores(fitter);
	ret = ret ?: fit_pnpm(fitter, lasts);
	ret = ret ?: fit_maven(fitter);
	return ret ?: fit_installs(fitter);
}

int caches_fit(struct resolver *resolver)
{
	struct fitter fitter = { resolver, resolver->policy, resolver_home(resolver) };
	int ret = fitter.home ? fit(&fitter) : 0;

	return ret || resolver->policy->to_make.failed ? error_memory(resolver->err) : 0;
}

static bool make(const char *path, const char *target)
{
	auto_free char *parent = path_parent(path);
	auto_close int fd = parent ? open_exact(AT_FDCWD, parent) : -1;
	const char *name = basename(path);
	struct stat st;

	/* Under sudo, HOME may be that of a user who could not remove what root made. */
	if (fd < 0 || fstat(fd, &st) || !S_ISDIR(st.st_mode) || st.st_uid != geteuid())
		return false;
	return !(*target ? symlinkat(target, fd, name) : mkdirat(fd, name, 0700)) ||
	       errno == EEXIST;
}

bool caches_make(const struct policy *policy)
{
	const struct buffer *wanted = &policy->to_make;
	bool any = false;

	for (size_t at = 0; at < wanted->size;) {
		const char *path = wanted->data + at;
		const char *target = path + strlen(path) + 1;

		any |= make(path, target);
		at += strlen(path) + strlen(target) + 2;
	}
	return any;
}
