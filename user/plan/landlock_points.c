// SPDX-License-Identifier: MIT
#include "plan/landlock_points.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/landlock_abi.h"
#include "base/path.h"
#include "policy/implied/caches.h"
#include "policy/pattern.h"
#include "policy/root.h"
#include "policy/rule.h"
#include "rules/floor.h"

#define SCAN_ENTRIES_MAX 2000000
/* A point can take a mount and a grant. */
#define POINTS_MAX (SPEC_STEPS_MAX / 2)

struct collector {
	struct plan *plan;
	struct points *points;
	const struct rule *rule;
	size_t scanned;
	char last_folder[PATH_MAX];
	bool user_protects; /* the user has a deny_write rule */
	bool last_closed;
};

static struct view_stat look(const struct collector *collector, const char *path)
{
	struct view_stat st = { 0 };

	view_lstat(collector->plan->policy->view, path, &st);
	return st;
}

static void add(struct collector *collector, const char *path, unsigned int flags)
{
	struct points *points = collector->points;
	struct point point = { NULL, flags, look(collector, path) };

	if (!point.st.type)
		return;
	if (points->count == points->capacity) {
		size_t capacity = points->capacity * 2 + 64;
		struct point *items = reallocarray(points->items, capacity, sizeof(*items));

		if (items)
			*points = (struct points){ items, points->count, capacity };
	}
	point.path = points->count < points->capacity ? strdup(path) : NULL;
	if (point.path)
		points->items[points->count++] = point;
	else
		collector->plan->failed = true;
}

static bool is_writable(const struct collector *collector, const char *path)
{
	struct decision decision = index_decide(&collector->plan->index, path);

	return decision.granted & ~decision.denied & SBX_RIGHT_WRITE;
}

static bool is_executable(const struct collector *collector, const char *path)
{
	char room[VIEW_PATH_SIZE];

	return !access(view_locate(collector->plan->policy->view, path, room), X_OK);
}

/* Most absent names share their folder with the rule before. */
static bool is_closed(struct collector *collector, const char *folder)
{
	if (strcmp(folder, collector->last_folder) != 0) {
		collector->last_closed = view_is_hosts(collector->plan->policy->view, folder) &&
					 access(folder, X_OK);
		memcpy(collector->last_folder, folder, strlen(folder) + 1);
	}
	return collector->last_closed;
}

void points_find_holder(const struct policy *policy, const struct pattern *pattern,
			char folder[PATH_MAX])
{
	snprintf(folder, PATH_MAX, "%s", pattern->prefix);
	if (!pattern->glob)
		path_ascend(folder);
	while (view_type(policy->view, folder) != S_IFDIR && path_ascend(folder))
		;
}

static void add_unenforced(const struct collector *collector, const char *why)
{
	plan_add_unenforced(collector->plan, collector->rule->text,
			    collector->rule->origin == ORIGIN_USER, why);
}

static void add_pinned(struct collector *collector, char *path)
{
	do
		add(collector, path, POINT_PINNED);
	while (path_ascend(path));
}

static void add_denied(struct collector *collector, const char *denied)
{
	char path[PATH_MAX];
	bool exists = look(collector, denied).type;

	snprintf(path, sizeof(path), "%s", denied);
	if (plan_is_private(collector->plan->policy, path)) {
		/* The host's file is out of sight, which is all that a deny on it asks for. */
		if (!exists || !floor_hides(path))
			add_unenforced(collector,
				       "it lies in a private folder, where nothing can be masked");
		return;
	}
	while (!look(collector, path).type && path_ascend(path))
		;
	/* Below a file or a symlink that stays in place, nothing can be made. */
	if (exists || look(collector, path).type != S_IFDIR) {
		add_pinned(collector, path);
	} else if (is_writable(collector, path) && is_closed(collector, path)) {
		/*
		 * An earlier command may have removed the folder's permissions, for this one to
		 * restore them.
		 */
		add(collector, path, POINT_CLOSED);
		add_pinned(collector, path);
		collector->plan->scanned = true;
	} else if (is_writable(collector, path)) {
		add_unenforced(collector, "the name does not exist, and its folder is writable");
		/* The client would move the host's file of that name. */
		if (!view_is_hosts(collector->plan->policy->view, denied))
			return;
		buffer_add_string(&collector->plan->unguarded, denied);
		buffer_add_string(&collector->plan->unguarded, collector->rule->text);
	}
}

static void add_granted(struct collector *collector, const char *granted)
{
	const struct rule *rule = collector->rule;
	bool exists = look(collector, granted).type;
	char path[PATH_MAX];

	add(collector, granted, plan_rule_shows(rule) ? POINT_SHOWN : 0);
	/* A cache is made before a sandbox starts, or else is not used. */
	if (exists || rule->kind != RULE_WRITE || rule->origin == ORIGIN_CACHE)
		return;
	snprintf(path, sizeof(path), "%s", granted);
	while (!look(collector, path).type && path_ascend(path))
		;
	if (!is_writable(collector, path) && !plan_is_private(collector->plan->policy, path))
		add_unenforced(collector,
			       "the path does not exist, and its folder is not writable");
}

static void add_plain(struct collector *collector, const char *path)
{
	add(collector, path, 0);
}

struct scan {
	const struct pattern *pattern;
	void (*found)(struct collector *collector, const char *path);
	char path[PATH_MAX];
};

static DIR *list_folder(const struct collector *collector, const char *path)
{
	char room[VIEW_PATH_SIZE];

	return file_list(AT_FDCWD, view_locate(collector->plan->policy->view, path, room));
}

/* Follows no symlink, and does not look below a match. */
static void scan_folder(struct collector *collector, struct scan *scan, size_t depth)
{
	auto_closedir DIR *dir = depth ? list_folder(collector, scan->path) : NULL;
	size_t end = strlen(scan->path);
	const struct dirent *entry;

	while (dir && collector->scanned++ < SCAN_ENTRIES_MAX && (entry = file_list_next(dir))) {
		if (snprintf(scan->path + end, PATH_MAX - end, "%s%s", end > 1 ? "/" : "",
			     entry->d_name) >= (int)(PATH_MAX - end))
			continue;
		if (scan->pattern ? pattern_match(scan->pattern, scan->path).covers
				  : entry->d_type == DT_CHR)
			scan->found(collector, scan->path);
		else if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
			 strcmp(scan->path, "/proc") != 0 && strcmp(scan->path, "/sys") != 0)
			scan_folder(collector, scan, depth - 1);
	}
	scan->path[end] = '\0';
}

/* For a null PATTERN, finds character devices. */
static void scan_below(struct collector *collector, const char *folder,
		       const struct pattern *pattern,
		       void (*found)(struct collector *collector, const char *path))
{
	const struct policy_root *root = collector->plan->policy->root;
	struct scan scan = { pattern, found };
	size_t depth = 1;

	for (const char *at = pattern ? pattern->glob : ""; *at; at++)
		depth += *at == '/';
	snprintf(scan.path, sizeof(scan.path), "%s", folder);
	collector->plan->scanned = true;
	if (!pattern || strstr(pattern->glob, "**"))
		depth = PATH_MAX / 2;
	scan_folder(collector, &scan, depth);
	if (!root || !pattern)
		return;
	/* An image's folders do not list the way to the host's paths. */
	for_each_host_path(path, root) {
		if (!path_is_within(path, folder) || !strcmp(path, folder) || !strcmp(path, "/sys"))
			continue;
		snprintf(scan.path, sizeof(scan.path), "%s", path);
		if (pattern_match(pattern, path).covers)
			found(collector, path);
		else
			scan_folder(collector, &scan, depth);
	}
}

static void add_pattern(struct collector *collector, const struct pattern *pattern,
			void (*found)(struct collector *collector, const char *path))
{
	bool best_effort = collector->plan->flags & SBX_POLICY_BEST_EFFORT;

	if (!pattern->glob) {
		found(collector, pattern->prefix);
		return;
	}
	add_unenforced(collector,
		       best_effort ? "a glob covers only the paths that match at the start"
				   : "Landlock knows only plain paths, and has no supervisor");
	if (best_effort)
		scan_below(collector, pattern->prefix, pattern, found);
}

/* The kernel asks for the same right whether the loader runs for a program or as one. */
static void add_loaders(struct collector *collector)
{
	const struct policy *policy = collector->plan->policy;
	const struct rule *rule = collector->rule;
	bool any_allowed = false;

	for (size_t i = 0; i < policy->rule_count; i++)
		any_allowed |= policy->rules[i].kind == RULE_EXEC_ALLOW;
	if (!any_allowed)
		return;
	add_unenforced(collector,
		       "the loader can also be run as a program, and then runs any readable one");
	for (size_t i = 0; i < rule->pattern_count; i++)
		if (!rule->patterns[i].glob)
			add(collector, rule->patterns[i].prefix, POINT_RUNS);
}

/* Each device gets a mount of its own, so that none of a folder's is a block device. */
static void add_devices_in(struct collector *collector, const char *folder)
{
	if (floor_folder_of(folder) < 0 && look(collector, folder).type == S_IFDIR)
		scan_below(collector, folder, NULL, add_plain);
}

static void add_rule(struct collector *collector)
{
	const struct rule *rule = collector->rule;
	bool denies = rule_infos[rule->kind].denies;

	if (rule->kind == RULE_EXEC_LOADER) {
		add_loaders(collector);
		return;
	}
	if (rule->kind >= RULE_GUARD && rule->kind <= RULE_NO_SHARING && rule->pattern_count &&
	    (rule->patterns->glob || rule->kind == RULE_NO_SHARING)) {
		add_unenforced(collector, "Landlock knows only plain paths, and has no supervisor");
		return;
	}
	for (size_t i = 0; i < rule->pattern_count; i++) {
		const struct pattern *pattern = &rule->patterns[i];

		if (rule->kind == RULE_WRITE &&
		    policy_find_cover(collector->plan->policy, pattern->prefix))
			continue;
		if (rule->kind == RULE_GUARD &&
		    !plan_is_private(collector->plan->policy, pattern->prefix))
			add(collector, pattern->prefix, POINT_CLOSED);
		add_pattern(collector, pattern, denies ? add_denied : add_granted);
		if (!denies && !pattern->glob && rule_rights(rule, pattern) & SBX_RIGHT_DEV_READ)
			add_devices_in(collector, pattern->prefix);
	}
	for (size_t i = 0; i < rule->except_count; i++)
		add_pattern(collector, &rule->excepts[i], add_plain);
}

static void add_matches(struct collector *collector, const struct pattern *pattern,
			void (*found)(struct collector *collector, const char *path))
{
	if (pattern->glob)
		scan_below(collector, pattern->prefix, pattern, found);
	else
		found(collector, pattern->prefix);
}

static void add_devices(struct collector *collector, const char *path)
{
	add_plain(collector, path);
	add_devices_in(collector, path);
}

/* Where commands may write, they can put any program under a listed name anyway. */
static void add_programs(struct collector *collector, const struct pattern *pattern)
{
	char folder[PATH_MAX];

	points_find_holder(collector->plan->policy, pattern, folder);
	if (!collector->user_protects && is_writable(collector, folder) &&
	    (pattern->glob || is_writable(collector, pattern->prefix)))
		add(collector, folder, POINT_RUNS);
	else
		add_matches(collector, pattern, add_plain);
}

static void add_denied_programs(struct collector *collector, const struct pattern *pattern)
{
	char folder[PATH_MAX];

	add_matches(collector, pattern, add_plain);
	points_find_holder(collector->plan->policy, pattern, folder);
	if (is_writable(collector, folder) &&
	    (pattern->glob || !look(collector, pattern->prefix).type))
		plan_add_unenforced(
			collector->plan, collector->rule->text, false,
			"a program that appears later is refused by its path, which a second "
			"thread can swap");
}

/*
 * The supervisor cannot run a program for a command, so what is denied is made noexec. A mask goes
 * further where Landlock would let a folder be listed, or a socket be reached.
 */
static void add_unreadable(struct collector *collector, const char *path)
{
	const struct plan *plan = collector->plan;
	mode_t type = view_type(plan->policy->view, path);
	bool open_sockets = plan->host->landlock_abi < LANDLOCK_ABI_UNIX ||
			    plan->header.flags & SPEC_SOCKET_RULES;

	if (!type || plan_is_private(plan->policy, path))
		return;
	/* What no grant reaches, Landlock keeps from being listed or run. */
	if (!open_sockets && !(index_decide(&plan->index, path).granted & SBX_RIGHT_READ))
		return;
	if (type == S_IFSOCK || (type == S_IFDIR && !(plan->header.flags & SPEC_SUPERVISE_READS)) ||
	    (type == S_IFDIR && open_sockets && !path_is_within(path, plan->policy->workspace)))
		add(collector, path, POINT_MASKED);
	else if (plan->header.flags & SPEC_SUPERVISE_READS &&
		 (type == S_IFDIR || (type == S_IFREG && is_executable(collector, path))))
		add_plain(collector, path);
}

static void add_supervised_pattern(struct collector *collector, const struct pattern *pattern)
{
	const struct rule *rule = collector->rule;

	if (plan_rule_shows(rule))
		add(collector, pattern->prefix, POINT_SHOWN);
	if (plan_rule_shows(rule) && rule_rights(rule, pattern) & SBX_RIGHT_DEV_READ)
		add_matches(collector, pattern, add_devices);
	if (collector->plan->policy->flags & SBX_TABLE_AUDIT)
		return;
	if (rule->kind == RULE_EXEC_ALLOW)
		add_programs(collector, pattern);
	else if (rule->kind == RULE_EXEC_DENY)
		add_denied_programs(collector, pattern);
	else if (rule->kind == RULE_DENY_READ && !pattern->glob &&
		 (!rule->except_count || rule->origin != ORIGIN_USER))
		add_unreadable(collector, pattern->prefix);
}

/*
 * A denied folder is noexec if it is a point for another reason, such as a grant. Its exceptions
 * then need mounts of their own. One with "**" gets none, since finding it could take long.
 */
static void add_readable_programs(struct collector *collector)
{
	const struct rule *rule = collector->rule;

	if (!rule->pattern_count || rule->patterns->glob)
		return;
	for (size_t i = 0; i < rule->except_count; i++)
		if (!strstr(rule->excepts[i].glob ?: "", "**"))
			add_matches(collector, &rule->excepts[i], add_plain);
}

static void add_supervised_rule(struct collector *collector)
{
	const struct rule *rule = collector->rule;

	if (rule->kind == RULE_EXEC_LOADER && collector->plan->header.flags & SPEC_EXEC_ALLOW)
		add_loaders(collector);
	for (size_t i = 0; i < rule->pattern_count; i++)
		add_supervised_pattern(collector, &rule->patterns[i]);
	for (size_t i = 0; rule->kind == RULE_EXEC_DENY && i < rule->except_count; i++)
		add_matches(collector, &rule->excepts[i], add_plain);
	if (rule->kind == RULE_DENY_READ && rule->origin == ORIGIN_USER)
		add_readable_programs(collector);
}

/*
 * Keeps the symlinks in /run that PATH leads through. Returns its end if that is in /run too, and
 * no command can have pointed it there.
 */
static char *follow_through_run(struct collector *collector, const char *path)
{
	auto_trace struct view_trace trace = { 0 };
	bool trusted = true;

	if (*path != '/' || view_trace(collector->plan->policy->view, path, &trace))
		return NULL;
	for (const struct view_link *link = trace.links; link < trace.links + trace.link_count;
	     link++) {
		if (path_is_within(link->path, SOCKETS_FOLDER))
			add(collector, link->path, POINT_FOLLOWED);
		else if (!path_is_within(link->path, "/etc") && strcmp(link->path, "/var/run") != 0)
			trusted = false;
		trusted &= !is_writable(collector, link->path);
	}
	return trusted && path_is_within(trace.real, SOCKETS_FOLDER) ? take_ptr(&trace.real) : NULL;
}

/* A folder with a socket in it stays hidden, since that is what /run is hidden for. */
static void add_without_sockets(struct collector *collector, const char *folder)
{
	struct view *view = collector->plan->policy->view;
	auto_buffer struct buffer names = { 0 };

	if (!folder || !strcmp(folder, SOCKETS_FOLDER) ||
	    view_list_ending(view, folder, "", &names))
		return;
	for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
		auto_free char *path = path_join(folder, names.data + at);

		if (!path || view_type(view, path) == S_IFSOCK)
			return;
	}
	add(collector, folder, POINT_SHOWN);
}

static void add_programs_in_run(struct collector *collector, const char *folder)
{
	static const char *const parts[] = { "lib", "lib64", "libexec", "share" };
	auto_free char *top = path_parent(folder);

	add_without_sockets(collector, folder);
	if (!top || strcmp(basename(folder), "bin") != 0 || !strcmp(top, SOCKETS_FOLDER))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		auto_free char *part = path_join(top, parts[i]);

		add_without_sockets(collector, part);
	}
}

/*
 * Old Landlock cannot keep a command from the sockets in /run, so that is hidden, and a mask may
 * hide /run/user on any kernel. But the resolver's file lies there, and NixOS's and fnm's PATH.
 */
static void add_needs_in_run(struct collector *collector)
{
	bool hidden = collector->plan->host->landlock_abi < LANDLOCK_ABI_UNIX;
	auto_free char *resolver =
		hidden ? follow_through_run(collector, "/etc/resolv.conf") : NULL;
	auto_free char *entries = strdup(view_getenv(collector->plan->policy->view, "PATH") ?: "");

	collector->plan->failed |= !entries;
	if (hidden)
		add(collector, SOCKETS_FOLDER, 0);
	if (resolver)
		add(collector, resolver, POINT_SHOWN);
	for (char *rest = entries, *entry; (entry = strsep(&rest, ":"));) {
		auto_free char *folder = follow_through_run(collector, entry);

		if (folder && hidden)
			add_programs_in_run(collector, folder);
	}
}

static int compare(const void *a, const void *b)
{
	return plan_compare_paths(((const struct point *)a)->path, ((const struct point *)b)->path);
}

static void merge(struct points *points)
{
	size_t kept = 0;

	if (points->count)
		qsort(points->items, points->count, sizeof(*points->items), compare);
	for (size_t i = 0; i < points->count; i++) {
		if (kept && !compare(&points->items[kept - 1], &points->items[i])) {
			points->items[kept - 1].flags |= points->items[i].flags;
			free(points->items[i].path);
		} else {
			points->items[kept++] = points->items[i];
		}
	}
	points->count = kept;
}

int points_collect(struct plan *plan, struct points *points, struct sbx_error *err)
{
	const struct policy *policy = plan->policy;
	struct collector collector = { plan, points };

	add(&collector, "/", 0);
	add(&collector, policy->workspace, POINT_SHOWN);
	for (int fs = 0; fs < SBX_FS_COUNT; fs++)
		add(&collector, floor_folders[fs], 0);
	if (view_is_hosts(policy->view, SOCKETS_FOLDER))
		add_needs_in_run(&collector);
	for (size_t i = 0; i < policy->rule_count; i++)
		collector.user_protects |= policy->rules[i].kind == RULE_DENY_WRITE &&
					   policy->rules[i].origin == ORIGIN_USER;
	for (size_t i = 0; i < policy->rule_count; i++) {
		collector.rule = &policy->rules[i];
		if (plan_is_supervised(plan))
			add_supervised_rule(&collector);
		else
			add_rule(&collector);
	}
	merge(points);
	if (collector.scanned > SCAN_ENTRIES_MAX || points->count > POINTS_MAX)
		return error_set(
			err, SBX_ERR_LIMIT,
			"the rules come to more than %d paths, or their globs to more than %d "
			"files to look at",
			POINTS_MAX, SCAN_ENTRIES_MAX);
	return 0;
}

void points_done(struct points *points)
{
	for (size_t i = 0; i < points->count; i++)
		free(points->items[i].path);
	free(points->items);
}
