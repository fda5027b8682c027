// SPDX-License-Identifier: MIT
#include "policy/caches.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

#include "base/system.h"
#include "policy/path.h"
#include "policy/pattern.h"
#include "policy/resolver.h"

#define RULE_START "fs.write: ~/.cache/sbx/"
#define STAND_IN "/tmp/.cache/sbx"
#define TAG_BYTES 6

struct fitter {
	struct policy *policy;
	const char *home;
	/* For each item, a canonical path and a symlink's target, or "" for a folder. */
	struct buffer *wanted;
};

bool rule_is_cache(const struct rule *rule)
{
	return rule->preset && !strncmp(rule->text, RULE_START, strlen(RULE_START));
}

static void want(const struct fitter *fitter, const char *path, const char *target)
{
	if (path_is_within(path, fitter->policy->workspace))
		return;
	buffer_add_string(fitter->wanted, path);
	buffer_add_string(fitter->wanted, target);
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
static int fit_cargo(const struct fitter *fitter, const char *spelled, const char *real)
{
	auto_free char *config = find_cargo_config(fitter);
	auto_free char *plain = path_join(spelled, "cargo");
	auto_free char *link = NULL;
	auto_free char *home = NULL;
	char tag[2 * TAG_BYTES + 1] = "";
	uint8_t digest[TAG_BYTES];
	struct sha256_ctx hash;
	int moved;

	if (!config)
		return 0;
	sha256_init(&hash);
	sha256_update(&hash, strlen(config), (const uint8_t *)config);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(tag, sizeof(digest), digest);
	if (!plain || asprintf(&home, "%s/cargo-%s", real, tag) < 0)
		return -ENOMEM;
	link = path_join(home, "config.toml");
	moved = link ? move_variables(fitter->policy, plain, home) : -ENOMEM;
	if (moved <= 0)
		return moved;
	if (!view_type(fitter->policy->view, home))
		want(fitter, home, "");
	if (!view_type(fitter->policy->view, link))
		want(fitter, link, config);
	return 0;
}

/* Wants whichever of ~/.cache, ~/.cache/sbx and REAL are absent, but never the home itself. */
static void want_folders(const struct fitter *fitter, const char *real, int levels)
{
	auto_free char *parent = path_parent(real);

	if (!parent || !levels || view_type(fitter->policy->view, real))
		return;
	want_folders(fitter, parent, levels - 1);
	want(fitter, real, "");
}

static int fit(const struct fitter *fitter, struct rule *rule)
{
	struct view *view = fitter->policy->view;
	const char *tool = rule->text + strlen(RULE_START);
	auto_buffer struct buffer spelled = { 0 };
	auto_free char *stand_in = path_join(STAND_IN, tool);
	auto_free char *given = path_join(fitter->home, ".cache");
	auto_free char *caches = given ? view_resolve(view, given) : NULL;
	auto_free char *own = caches ? path_join(caches, "sbx") : NULL;
	auto_free char *real = own ? path_join(own, tool) : NULL;

	buffer_printf(&spelled, "%s/.cache/sbx/%s", fitter->home, tool);
	if (!real || !stand_in || spelled.failed)
		return -ENOMEM;
	if (rule->pattern_count != 1 || strcmp(rule->patterns->prefix, real) != 0) {
		/* A symlink is in the way, which a sandbox in the home folder may have left. */
		patterns_free(rule->patterns, rule->pattern_count);
		rule->patterns = NULL;
		rule->pattern_count = 0;
	} else if (view_type(view, real) == S_IFDIR && !access(real, W_OK | X_OK)) {
		return strcmp(tool, "rust") ? 0 : fit_cargo(fitter, spelled.data, real);
	} else {
		want_folders(fitter, real, 3);
	}
	return move_variables(fitter->policy, spelled.data, stand_in) < 0 ? -ENOMEM : 0;
}

int caches_fit(struct policy *policy, struct buffer *wanted, struct sbx_error *err)
{
	auto_cleanup(resolver_done) struct resolver resolver = { policy, policy->view };
	int ret = 0;

	for (size_t i = 0; !ret && i < policy->rule_count; i++) {
		struct fitter fitter = { policy, NULL, wanted };

		if (rule_is_cache(&policy->rules[i]))
			fitter.home = resolver_home(&resolver);
		if (fitter.home)
			ret = fit(&fitter, &policy->rules[i]);
	}
	return view_check(policy->view, err) ?: ret || wanted->failed ? error_memory(err) : 0;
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

bool caches_make(const struct buffer *wanted)
{
	bool any = false;

	for (size_t at = 0; at < wanted->size;) {
		const char *path = wanted->data + at;
		const char *target = path + strlen(path) + 1;

		any |= make(path, target);
		at += strlen(path) + strlen(target) + 2;
	}
	return any;
}
