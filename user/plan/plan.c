// SPDX-License-Identifier: MIT
#include "plan/plan.h"

#include <string.h>

#include "base/field.h"
#include "base/path.h"
#include "plan/image.h"
#include "plan/tables.h"
#include "policy/implied/storage.h"
#include "policy/view.h"
#include "rules/floor.h"
#include "rules/reach.h"

const char *plan_limit_name(enum limit_kind kind)
{
	static const char *const names[LIMIT_KINDS] = {
		[LIMIT_TIMEOUT_MS] = "limits.timeout",
		[LIMIT_MEMORY] = "limits.memory",
		[LIMIT_PIDS] = "limits.pids",
		[LIMIT_CPU_MILLIS] = "limits.cpus",
		[LIMIT_CPU_TIME_MS] = "limits.cpu_time",
		[LIMIT_OPEN_FILES] = "limits.open_files",
		[LIMIT_OUTPUT] = "limits.output",
		[LIMIT_FUEL] = "limits.fuel",
	};

	return names[kind];
}

const struct unenforced *plan_find_unenforced(const struct plan *plan, const char *rule)
{
	struct json_object *number = json_object_object_get(plan->unenforced_numbers, rule);

	return number ? &plan->unenforced[json_object_get_uint64(number)] : NULL;
}

void plan_add_unenforced(struct plan *plan, const char *rule, bool fatal, const char *why)
{
	struct unenforced *known = (struct unenforced *)plan_find_unenforced(plan, rule);
	struct unenforced *grown;

	if (known) {
		known->fatal |= fatal;
		return;
	}
	plan->unenforced_numbers = plan->unenforced_numbers ?: json_object_new_object();
	grown = reallocarray(plan->unenforced, plan->unenforced_count + 1, sizeof(*grown));
	if (grown) {
		plan->unenforced = grown;
		grown[plan->unenforced_count] =
			(struct unenforced){ strdup(rule), strdup(why), fatal };
	}
	if (!grown || !grown[plan->unenforced_count].rule || !grown[plan->unenforced_count].why ||
	    !plan->unenforced_numbers ||
	    json_object_object_add(plan->unenforced_numbers, rule,
				   json_object_new_uint64(plan->unenforced_count++)))
		plan->failed = true;
}

bool plan_rule_shows(const struct rule *rule)
{
	return rule->kind == RULE_READ || rule->kind == RULE_WRITE || rule->kind == RULE_NET_UNIX;
}

bool plan_is_private(const struct policy *policy, const char *path)
{
	if (floor_folder_of(path) < 0 || !floor_hides(path))
		return floor_folder_of(path) >= 0;
	if (floor_hides(policy->workspace) && path_is_within(path, policy->workspace))
		return false;
	for_each_rule(rule, policy)
		for (size_t i = 0; plan_rule_shows(rule) && i < rule->pattern_count; i++)
			if (floor_hides(rule->patterns[i].prefix) &&
			    path_is_within(path, rule->patterns[i].prefix))
				return false;
	return true;
}

int plan_compare_paths(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return (*a == '/' ? 1 : (unsigned char)*a * 2) - (*b == '/' ? 1 : (unsigned char)*b * 2);
}

bool plan_runs_only_modules(const struct plan *plan)
{
	return plan->policy->isolation == ISOLATION_WASM ||
	       (plan->policy->isolation == ISOLATION_PROCESS && plan->flags & SBX_POLICY_MODULES);
}

static void plan_modules(struct plan *plan)
{
	const struct step step = { STEP_MODULES, plan_runs_only_modules(plan) ? MODULES_ONLY : 0, 0,
				   plan->policy->limits[LIMIT_FUEL].value };

	if (step.flags || step.device)
		spec_add_step(&plan->steps, &step, "/");
}

static uint64_t keep_limit(struct plan *plan, enum limit_kind kind, unsigned int needs)
{
	const struct limit *limit = &plan->policy->limits[kind];

	if (!limit->value || plan->host->limits & needs ||
	    (plan->policy->isolation == ISOLATION_VM && kind != LIMIT_CPU_MILLIS))
		return limit->value;
	/* A module starts no process, and the runtime holds the limit of its memory. */
	if (plan_runs_only_modules(plan) && kind != LIMIT_CPU_MILLIS) {
		plan->header.flags |= kind == LIMIT_MEMORY ? SPEC_MEMORY_EACH : 0;
		return kind == LIMIT_MEMORY ? limit->value : 0;
	}
	plan_add_unenforced(
		plan, plan_limit_name(kind), !limit->preset,
		kind == LIMIT_MEMORY
			? "the agent has no cgroup v2 controller for it, so it holds for each process alone"
			: "the agent has no cgroup v2 controller for it");
	if (kind != LIMIT_MEMORY)
		return 0;
	plan->header.flags |= SPEC_MEMORY_EACH;
	return limit->value;
}

static bool reaches_loopback(const struct sbx_net_rule *range)
{
	const struct in6_addr v4 = { .s6_addr = { [10] = 0xff, 0xff, 127 } };
	struct sbx_net_rule wide = *range;

	wide.mask[3] &= htonl(IN_CLASSA_NET);
	return !reach_is_wildcard(range) &&
	       (reach_covers(&wide, &v4) || reach_covers(range, &in6addr_loopback));
}

/* A net.listen port must not be forwarded back to the host, so those steps come first. */
static int plan_forwards(struct plan *plan, struct sbx_error *err)
{
	static const enum rule_kind kinds[] = { RULE_NET_LISTEN, RULE_NET_ALLOW };
	const struct policy *policy = plan->policy;
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kinds) * policy->rule_count; i++) {
		const struct rule *rule = &policy->rules[i % policy->rule_count];
		const struct sbx_net_rule *range = rule->ranges;
		bool listens = rule->kind == RULE_NET_LISTEN;

		if (rule->kind != kinds[i / policy->rule_count] || !rule->range_count ||
		    !(listens || reaches_loopback(range)))
			continue;
		if (++count > SPEC_FORWARDS_MAX)
			return error_set(
				err, SBX_ERR_LIMIT,
				"a private network may have %d listen and localhost entries",
				SPEC_FORWARDS_MAX);
		if (listens && !rule_takes_any_host_port(rule))
			plan->header.flags |= SPEC_LISTENS;
		spec_add_step(&plan->steps,
			      &(struct step){ STEP_FORWARD, listens ? FORWARD_NEVER : 0, 0,
					      range->port_min, range->port_max },
			      "/");
	}
	plan->header.flags |= SPEC_PROXY;
	return 0;
}

static void add_step_at(struct plan *plan, enum step_kind kind, unsigned int flags,
			const char *path)
{
	struct view_stat st;

	if (!view_lstat(plan->policy->view, path, &st) && st.type == S_IFDIR)
		spec_add_step(&plan->steps, &(struct step){ kind, flags, 0, st.device, st.inode },
			      path);
}

/* A mount point cannot be renamed, so no other folder can take the place of one on the way. */
static void pin_ancestors(struct plan *plan, const char *path)
{
	char folder[PATH_MAX] = "/";

	for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		bool movable = !access(folder, W_OK);

		snprintf(folder, sizeof(folder), "%.*s", (int)(slash - path), path);
		if (movable && !plan_is_private(plan->policy, folder) &&
		    (floor_hides(folder) ||
		     (strcmp(folder, "/var") != 0 && strcmp(folder, "/dev") != 0)))
			add_step_at(plan, STEP_SHOW, SHOW_WRITABLE, folder);
	}
}

/* In audit mode the table refuses nothing, so mounts have to keep the store out of reach. */
static void mask_storage(struct plan *plan)
{
	const struct policy *policy = plan->policy;

	for_each_rule(rule, policy) {
		if (rule->origin != ORIGIN_STORE || plan_is_private(policy, rule->patterns->prefix))
			continue;
		pin_ancestors(plan, rule->patterns->prefix);
		add_step_at(plan, rule->except_count ? STEP_EMPTY : STEP_HIDE, 0,
			    rule->patterns->prefix);
		if (rule->except_count)
			add_step_at(plan, STEP_SHOW, SHOW_WRITABLE, rule->excepts->prefix);
	}
}

/* A command would see an empty folder there, and what it wrote would vanish. */
static int check_workspace(const struct policy *policy, struct sbx_error *err)
{
	int fs = floor_folder_of(policy->workspace), ret;

	if (fs < 0 || strcmp(floor_folders[fs], policy->workspace) != 0)
		return 0;
	ret = error_set(err, SBX_ERR_INVALID,
			"the workspace cannot be %s, since each sandbox has a private one",
			policy->workspace);
	error_hint(err, "work in a folder below it");
	return ret;
}

int plan_make(struct plan *plan, struct sbx_error *err)
{
	const struct policy *policy = plan->policy;
	int ret;

	if (host_check_enforcer_name(plan->host->enforcer, NULL))
		return error_set(err, SBX_ERR_UNIMPLEMENTED,
				 "the agent's enforcer \"%s\" is unknown here",
				 plan->host->enforcer);
	if (policy->has_required)
		plan->flags &= ~SBX_POLICY_BEST_EFFORT;
	/* The runtime would load the image's libraries, which are native code. */
	if (policy->image && plan_runs_only_modules(plan))
		return error_set(err, SBX_ERR_INVALID,
				 "a WebAssembly module cannot run in an image");
	ret = check_workspace(policy, err);
	if (ret)
		return ret;
	plan->header.flags = policy->flags & SBX_TABLE_HOST_NET ? SPEC_HOST_NET : 0;
	if (policy->flags & SBX_TABLE_EXEC_ALLOW)
		plan->header.flags |= SPEC_EXEC_ALLOW;
	if (policy->asks)
		plan->header.flags |= SPEC_ASK;
	plan->header.limits = (struct spec_limits){
		.memory = keep_limit(plan, LIMIT_MEMORY, HOST_LIMIT_MEMORY),
		.pids = keep_limit(plan, LIMIT_PIDS, HOST_LIMIT_PIDS),
		.cpu_millis = keep_limit(plan, LIMIT_CPU_MILLIS, HOST_LIMIT_CPU),
		.cpu_time_ms = policy->limits[LIMIT_CPU_TIME_MS].value,
		.open_files = policy->limits[LIMIT_OPEN_FILES].value,
	};
	ret = policy->isolation == ISOLATION_VM ? plan_for_vm(plan, err) : 0;
	if (ret)
		return ret;
	ret = host_judges_in_kernel(plan->host) ? plan_for_bpf(plan, err)
						: plan_for_landlock(plan, err);
	if (!ret && plan->needs_table && policy->flags & SBX_TABLE_AUDIT)
		mask_storage(plan);
	for (const struct cover *it = policy->covers; it < policy->covers + policy->cover_count;
	     it++)
		spec_add_cover(&plan->steps, it->is_folder ? COVER_FOLDER : 0, it->path, it->text);
	plan_modules(plan);
	plan_add_image(plan);
	plan_find_near_matches(plan);
	ret = ret ?: view_check(policy->view, err);
	if (!ret && policy->flags & SBX_TABLE_PROXY)
		ret = plan_forwards(plan, err);
	if (!ret && (plan->failed || plan->steps.failed || plan->unguarded.failed))
		return error_memory(err);
	return ret;
}

/* An agent that has spent its refresh token, and cannot save the next, logs the user out. */
static int refuse_login(const char *login, struct sbx_error *err)
{
	int ret = error_set(err, SBX_ERR_UNENFORCEABLE,
			    "without a supervisor, a refreshed login could not be saved in ~/%s",
			    login);

	error_hint(err, "pass --deny-read '~/%s', and use an API key or log in inside", login);
	return ret;
}

int plan_check(const struct plan *plan, struct sbx_error *err)
{
	if (plan->policy->shared_login && !plan->needs_table)
		return refuse_login(plan->policy->shared_login, err);
	for (size_t i = 0; !(plan->flags & SBX_POLICY_BEST_EFFORT) && i < plan->unenforced_count;
	     i++) {
		const struct unenforced *item = &plan->unenforced[i];
		int ret;

		if (!item->fatal)
			continue;
		ret = error_set(err, SBX_ERR_UNENFORCEABLE,
				"the %s enforcer cannot keep \"%.600s\": %s", plan->host->enforcer,
				item->rule, item->why);
		error_hint(
			err,
			"`sbxctl policy check` lists what this host holds, `sbxctl doctor` how to "
			"get more, and %s",
			plan->policy->has_required
				? "the administrator's policy rules out --best-effort"
				: "--best-effort runs with less");
		return ret;
	}
	return 0;
}

/* The files in an overlay are not the ones that the planner saw, though they look the same. */
static void add_steps_in_overlay(struct buffer *steps, const struct plan *plan, const char *layer)
{
	const struct policy *policy = plan->policy;
	struct view_stat st = { 0 };

	for (size_t at = 0; at < plan->steps.size;) {
		const struct step *step = (const struct step *)(plan->steps.data + at);
		struct step head = *step;

		if ((step->kind <= STEP_GRANT || step->kind == STEP_HOST) &&
		    path_is_within(step->path, policy->workspace))
			head.device = head.inode = 0;
		buffer_add(steps, &head, sizeof(head));
		buffer_add(steps, step->path, step->size - sizeof(head));
		at += step->size;
	}
	view_lstat(policy->view, policy->workspace, &st);
	spec_add_step(steps, &(struct step){ STEP_OVERLAY, 0, 0, st.device, st.inode },
		      policy->workspace);
	spec_add_step(steps, &(struct step){ STEP_LAYER }, layer);
}

int plan_encode(const struct plan *plan, const char *profile, const char *layer,
		struct buffer *spec, struct sbx_error *err)
{
	/* Without a table nothing is reported, so audit mode enforces. */
	auto_json struct json_object *rules = policy_network(
		plan->policy, plan->needs_table && plan->policy->flags & SBX_TABLE_AUDIT);
	auto_buffer struct buffer network = { 0 };
	auto_buffer struct buffer table = { 0 };
	auto_buffer struct buffer steps = { 0 };
	struct spec_header header = plan->header;
	int ret = plan->needs_table ? tables_get(plan->policy, &table, err) : 0;

	if (ret)
		return ret;
	buffer_add_text(&network, json_text(rules) ?: "");
	if (layer) {
		header.flags |= SPEC_OVERLAY;
		add_steps_in_overlay(&steps, plan, layer);
	}
	spec_encode(spec, header, layer ? &steps : &plan->steps, &table, &network, profile);
	return spec->failed ? error_memory(err) : 0;
}

void plan_done(struct plan *plan)
{
	for (size_t i = 0; i < plan->unenforced_count; i++) {
		free(plan->unenforced[i].rule);
		free(plan->unenforced[i].why);
	}
	free(plan->unenforced);
	free(plan->template);
	json_object_put(plan->unenforced_numbers);
	buffer_done(&plan->unguarded);
	index_done(&plan->index);
	buffer_done(&plan->steps);
	*plan = (struct plan){ 0 };
}
