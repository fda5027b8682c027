// SPDX-License-Identifier: MIT
/* What a policy means on this host, found without running anything. */
#include <string.h>

#include "lib/listing.h"
#include "lib/options.h"
#include "lib/store.h"
#include "plan/covered.h"
#include "plan/explain.h"
#include "plan/plan.h"
#include "policy/root.h"
#include "rules/denial.h"

#define PLAN_FLAGS (SBX_POLICY_BEST_EFFORT | SBX_POLICY_EXPLAIN | SBX_POLICY_NO_SUPERVISOR)

/* Also sets the flags of PLAN. */
static int resolve(struct sbx_client *client, const struct sbx_policy_opts *given,
		   struct policy **policy, struct plan *plan, struct sbx_error *err)
{
	struct sbx_policy_opts opts = { 0 };
	int ret = options_take(&opts, given, PLAN_FLAGS, err);
	const struct policy_request request = { opts.policy ?: SBX_DEFAULT_POLICY, opts.workspace,
						NULL, store_fetch_text, client };

	plan->flags = opts.flags;
	return ret ?: policy_resolve(&request, policy, err);
}

static int make_plan(struct sbx_client *client, const struct policy *policy, struct plan *plan,
		     struct sbx_error *err)
{
	plan->host = &client->host;
	plan->policy = policy;
	return client_await(client, err) ?: plan_make(plan, err);
}

/* UNHELD is NULL for a rule that is enforced, and COVER for one that has an effect. */
static void add_verdict(struct json_object *rules, const char *rule,
			const struct unenforced *unheld, const struct rule *cover)
{
	struct json_object *item = json_object_new_object();

	field_set_text(item, "rule", rule);
	field_set_flag(item, "held", !unheld);
	field_set(item, "why", unheld ? json_object_new_string(unheld->why) : NULL);
	field_set_flag(item, "stops_run", unheld && unheld->fatal);
	field_set(item, "covered_by", cover ? json_object_new_string(cover->text) : NULL);
	json_object_array_add(rules, item);
}

/* Enforced rules come first, so that the unenforced ones are at the end, where a reader looks. */
static struct json_object *list_verdicts(const struct plan *plan)
{
	const struct policy *policy = plan->policy;
	struct json_object *rules = json_object_new_array();

	for_each_rule(rule, policy)
		if (!plan_find_unenforced(plan, rule->text))
			add_verdict(rules, rule->text, NULL, covered_by(policy, rule));
	for (int kind = 0; kind < LIMIT_KINDS; kind++)
		if (policy->limits[kind].value &&
		    !plan_find_unenforced(plan, plan_limit_name(kind)))
			add_verdict(rules, plan_limit_name(kind), NULL, NULL);
	for (size_t i = 0; i < plan->unenforced_count; i++)
		add_verdict(rules, plan->unenforced[i].rule, &plan->unenforced[i], NULL);
	return rules;
}

/* Nothing is pulled for a report. Without an ID, it lacks what the image's symlinks would add. */
static void add_image(const struct policy *policy, struct json_object *report)
{
	struct json_object *paths;

	if (!policy->root)
		return;
	paths = json_object_new_array();
	for_each_host_path(path, policy->root)
		if (paths)
			json_object_array_add(paths, json_object_new_string(path));
	field_set_escaped(report, "image", policy->image);
	field_set(report, "image_id",
		  *policy->root->id ? json_object_new_string(policy->root->id) : NULL);
	field_set(report, "host_paths", paths);
}

int sbx_policy_check(struct sbx_client *client, const struct sbx_policy_opts *opts, char **json,
		     struct sbx_error *err)
{
	auto_policy struct policy *policy = NULL;
	auto_cleanup(plan_done) struct plan plan = { 0 };
	auto_json struct json_object *report = json_object_new_object();
	auto_buffer struct buffer table = { 0 };
	int ret = resolve(client, opts, &policy, &plan, err);

	/* Compiling finds a policy that is too complex, whichever enforcer this host has. */
	ret = ret ?: policy_compile(policy, &table, err);
	ret = ret ?: make_plan(client, policy, &plan, err);
	if (ret)
		return ret;
	field_set_text(report, "policy", policy->name);
	field_set_text(report, "policy_hash", policy_hash(policy, (char[POLICY_HASH_SIZE]){ 0 }));
	field_set_text(report, "enforcer", plan.host->enforcer);
	field_set_flag(report, "runs", !plan_check(&plan, NULL));
	add_image(policy, report);
	field_set(report, "rules", list_verdicts(&plan));
	return listing_give(report, json, err);
}

/*
 * The unenforced rule that makes ANSWER uncertain. For a missing grant, such as of "net.unix", that
 * is any unenforced rule of that list.
 */
static const struct unenforced *find_doubt(const struct plan *plan,
					   const struct explanation *answer)
{
	const char *list;

	denial_cause(answer->rule, &list);
	for (size_t i = 0; list && i < plan->unenforced_count; i++)
		if (!strncmp(plan->unenforced[i].rule, list, strlen(list)))
			return &plan->unenforced[i];
	return plan_find_unenforced(plan, answer->rule);
}

/* The answer comes from the policy alone. This adds whether this host enforces it. */
static void add_standing(const struct plan *plan, const struct explanation *answer,
			 struct json_object *report)
{
	const struct unenforced *doubt = find_doubt(plan, answer);
	struct sbx_error refusal;

	field_set_flag(report, "held", !doubt);
	field_set_text(report, "why", doubt ? doubt->why : NULL);
	field_set_text(report, "refused", plan_check(plan, &refusal) ? refusal.message : NULL);
}

int sbx_policy_explain(struct sbx_client *client, const struct sbx_policy_opts *opts,
		       const char *op, const char *target, char **json, struct sbx_error *err)
{
	auto_policy struct policy *policy = NULL;
	auto_cleanup(plan_done) struct plan plan = { 0 };
	auto_json struct json_object *report = json_object_new_object();
	struct explanation answer;
	int ret = resolve(client, opts, &policy, &plan, err);

	ret = ret ?: explain_access(policy, op, target, &answer, err);
	if (ret)
		return ret;
	field_set_flag(report, "allowed", answer.allowed);
	field_set_text(report, "op", op);
	field_set_escaped(report, "target", answer.target);
	field_set_text(report, "rule", answer.rule);
	add_image(policy, report);
	if (client && !make_plan(client, policy, &plan, NULL))
		add_standing(&plan, &answer, report);
	return listing_give(report, json, err);
}
