// SPDX-License-Identifier: MIT
#include "author/needs.h"

#include <limits.h>
#include <string.h>

#include "author/compose.h"
#include "base/jsonc.h"
#include "base/path.h"
#include "policy/pattern.h"
#include "rules/floor.h"
#include "rules/net.h"
#include "rules/reach.h"

/* A folder with this many of its names in use is granted whole. */
#define CROWD 3
#define NO_GRANT "no grant: "

/* Folders that hold unrelated things. The relative ones are in the home folder. */
static const char *const commons[] = {
	"/dev",	  "/home",   "/media", "/mnt",	       "/opt",	       "/run",	   "/run/user",
	"/srv",	  "/tmp",    "/var",   "/var/cache",   "/var/lib",     "/var/log", "/var/tmp",
	".cache", ".config", ".local", ".local/share", ".local/state",
};
/* System folders, in which an upgrade renames and moves files. */
static const char *const system_folders[] = { "/usr", "/lib", "/lib64", "/bin", "/sbin", "/sys" };

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static bool is_too_wide(const struct needs *needs, const char *folder)
{
	const char *workspace = needs->guard->workspace, *home = needs->home;
	bool in_home = home && home[1] && path_is_within(folder, home);

	if (!strcmp(folder, workspace))
		return false;
	if (path_is_within(workspace, folder) || (home && path_is_within(home, folder)) ||
	    (path_is_within(folder, "/dev") && !floor_hides(folder)))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(commons); i++)
		if (!strcmp(commons[i], in_home ? folder + strlen(home) + 1 : folder))
			return true;
	return false;
}

static void enter(struct needs *needs, struct json_object **set, const char *key,
		  struct json_object *value)
{
	*set = *set ?: json_object_new_object();
	if (*set && !json_object_object_add(*set, key, value))
		return;
	json_object_put(value);
	needs->failed = true;
}

static bool has(struct json_object *set, const char *key)
{
	return json_object_object_get_ex(set, key, NULL);
}

static void withhold(struct needs *needs, const char *op, const char *target, const char *why)
{
	auto_buffer struct buffer access = { 0 };

	buffer_printf(&access, "%s %s", op, target);
	enter(needs, &needs->withheld, access.data ?: op, json_object_new_string(why));
}

static void grant(struct needs *needs, const char *section, const char *key, const char *text)
{
	needs->grants = needs->grants ?: json_object_new_object();
	needs->failed |=
		!text || !compose_append(needs->grants, section, key, json_object_new_string(text));
}

static void grant_path(struct needs *needs, const char *section, const char *key, const char *path)
{
	const char *workspace = needs->guard->workspace, *home = needs->home;
	auto_buffer struct buffer text = { 0 };

	if (workspace[1] && path_is_within(path, workspace)) {
		buffer_add_text(&text, "$WORKSPACE");
		path += strlen(workspace);
	} else if (home && home[1] && path_is_within(path, home)) {
		buffer_add_text(&text, "~");
		path += strlen(home);
	}
	pattern_escape(&text, path, false);
	grant(needs, section, key, text.failed ? NULL : text.data);
}

static void add_path(struct needs *needs, const char *op, const char *path, const char *rule)
{
	unsigned int right = !strcmp(op, "write") ? SBX_RIGHT_WRITE : SBX_RIGHT_READ;
	struct decision decision;

	policy_decide(needs->guard, path, &decision);
	if (decision.denied & right)
		withhold(needs, op, path, decision.denied_by[__builtin_ctz(right)]->text);
	else if (!strcmp(rule, NO_GRANT "net.unix"))
		grant_path(needs, "net", "unix", path);
	else if (!strcmp(rule, NO_GRANT "exec.allow"))
		grant_path(needs, "exec", "allow", path);
	else if (is_too_wide(needs, path) && strcmp(rule, FLOOR_RULE_DEVICE) != 0)
		withhold(needs, op, path, "a grant would open all that is below it");
	else
		enter(needs, right == SBX_RIGHT_WRITE ? &needs->writes : &needs->reads, path, NULL);
}

/* RANGE is the private network that a name led to, or NULL. */
static void add_destination(struct needs *needs, const char *target, const char *range)
{
	const char *port = strrchr(target, ':');
	auto_buffer struct buffer text = { 0 };
	struct net_entry entry;
	const char *special;

	if (net_parse(target, SBX_NET_ALLOW, &entry, NULL) || strpbrk(target, "*/")) {
		withhold(needs, "connect", target, "it is no host");
		return;
	}
	special = entry.name[0] ? NULL
				: reach_special((const struct in6_addr *)entry.ranges->address);
	if (special && !strstr(special, "loopback") && !strstr(special, "private")) {
		withhold(needs, "connect", target, special);
		return;
	}
	if (range && (starts_with(range, "127.") || starts_with(range, "::1")))
		range = "localhost";
	if (range && entry.name[0] && port)
		buffer_printf(&text, "%s%s", range, port);
	else if (port && (starts_with(target, "127.0.0.1:") || starts_with(target, "[::1]:")))
		buffer_printf(&text, "localhost%s", port);
	else if (entry.name[0] && (!port || !strcmp(port, ":80") || !strcmp(port, ":443")))
		buffer_add_text(&text, entry.name);
	else
		buffer_add_text(&text, target);
	/* While learning, a look-up that matters is followed by its connection. */
	if (port || !needs->broad)
		grant(needs, "net", "allow", text.failed ? NULL : text.data);
}

void needs_add(struct needs *needs, const char *op, const char *target, const char *rule)
{
	bool lacks = starts_with(rule, NO_GRANT), connects = !strcmp(op, "connect");

	if (*target == '/' && (lacks || !strcmp(rule, FLOOR_RULE_DEVICE)))
		add_path(needs, op, target, rule);
	else if (connects &&
		 (lacks || (starts_with(rule, "floor: ") && strchr("0123456789[", *target))))
		add_destination(needs, target, NULL);
	else if (connects && needs->broad && starts_with(rule, "net.deny: "))
		add_destination(needs, target, rule + strlen("net.deny: "));
	else if (!strcmp(op, "listen") && lacks && strrchr(target, ':') &&
		 strrchr(target, ':')[1] != '0')
		grant(needs, "net", "listen", strrchr(target, ':') + 1);
	else
		withhold(needs, op, target, rule);
}

/* Returns an object that has, for each folder, how many of its names lead to one of PATHS. */
static struct json_object *count_names(struct needs *needs, struct json_object *paths)
{
	auto_json struct json_object *seen = NULL;
	struct json_object *counts = NULL;

	json_object_object_foreach(paths, key, unused) {
		auto_free char *path = strdup(key);
		char *slash;

		(void)unused;
		while (path && !has(seen, path) && (slash = strrchr(path, '/')) != path) {
			enter(needs, &seen, path, NULL);
			*slash = '\0';
			enter(needs, &counts, path,
			      json_object_new_int(json_object_get_int(jsonc_get(counts, path)) +
						  1));
		}
	}
	return counts;
}

/* Cuts PATH down to the folder that is to be granted for it, if any. */
static void generalise(const struct needs *needs, struct json_object *counts, bool writes,
		       char *path)
{
	const char *workspace = needs->guard->workspace;

	if (needs->broad && path_is_within(path, workspace)) {
		path[strlen(workspace)] = '\0';
		return;
	}
	for (size_t i = 0; needs->broad && !writes && i < ARRAY_SIZE(system_folders); i++)
		if (path_is_within(path, system_folders[i]) &&
		    !is_too_wide(needs, system_folders[i]))
			path[strlen(system_folders[i])] = '\0';
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		/*
		 * What is written is often under a temporary name, which the next run does not
		 * have.
		 */
		bool parent = writes && needs->broad && !strchr(slash + 1, '/');
		bool top = slash == strchr(path + 1, '/');

		*slash = '\0';
		if (!is_too_wide(needs, path) && !(writes && top) &&
		    (parent || json_object_get_int(jsonc_get(counts, path)) >= CROWD))
			return;
		*slash = '/';
	}
}

static int compare(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool is_covered(struct json_object *set, const char *path, bool by_itself)
{
	char folder[PATH_MAX];
	char *slash;

	snprintf(folder, sizeof(folder), "%s", path);
	while ((slash = strrchr(folder, '/'))) {
		if (has(set, folder) && (by_itself || strcmp(folder, path) != 0))
			return true;
		*slash = '\0';
	}
	return false;
}

/* Replaces *PATHS by the folders that stand for them, and grants those that no other covers. */
static void grant_paths(struct needs *needs, struct json_object **paths, bool writes)
{
	auto_json struct json_object *used = take_ptr(paths);
	auto_json struct json_object *counts = used ? count_names(needs, used) : NULL;
	auto_buffer struct buffer sorted = { 0 };

	if (!used)
		return;
	json_object_object_foreach(used, key, unused) {
		char path[PATH_MAX];

		(void)unused;
		snprintf(path, sizeof(path), "%s", key);
		generalise(needs, counts, writes, path);
		enter(needs, paths, path, NULL);
	}
	if (needs->failed)
		return;
	json_object_object_foreach(*paths, folder, none) {
		(void)none;
		if (!is_covered(*paths, folder, false) &&
		    (writes || !is_covered(needs->writes, folder, true)))
			buffer_add(&sorted, &folder, sizeof(folder));
	}
	needs->failed |= sorted.failed;
	if (sorted.size)
		qsort(sorted.data, sorted.size / sizeof(char *), sizeof(char *), compare);
	for (size_t i = 0; i < sorted.size / sizeof(char *); i++)
		grant_path(needs, "fs", writes ? "write" : "read", ((const char **)sorted.data)[i]);
}

int needs_conclude(struct needs *needs, struct sbx_error *err)
{
	grant_paths(needs, &needs->writes, true);
	grant_paths(needs, &needs->reads, false);
	return needs->failed ? error_memory(err) : 0;
}

void needs_done(struct needs *needs)
{
	json_object_put(needs->grants);
	json_object_put(needs->withheld);
	json_object_put(needs->reads);
	json_object_put(needs->writes);
}
