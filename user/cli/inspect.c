// SPDX-License-Identifier: MIT
/* `policy check` and `policy explain`: what a policy means here, without running anything. */
#include <string.h>

#include "audit/denial.h"
#include "cli/cli.h"
#include "enforcer/explain.h"
#include "enforcer/plan.h"
#include "lib/store.h"

static int fetch(void *context, const char *name, struct buffer *text, struct sbx_error *err)
{
	struct cli *cli = context;
	uint64_t revision;

	return cli_connect(cli, false) ?: store_fetch(cli->client, name, text, &revision, err);
}

static int resolve(struct cli *cli, struct policy **policy)
{
	const struct policy_request request = { cli->operands[0], cli->options[OPTION_WORKSPACE],
						NULL, fetch, cli };

	return policy_resolve(&request, policy, cli->err);
}

static void add_verdict(struct json_object *rules, const char *rule,
			const struct shortfall *shortfall)
{
	struct json_object *item = json_object_new_object();

	field_set_text(item, "rule", rule);
	field_set_flag(item, "held", !shortfall);
	field_set(item, "why", shortfall ? json_object_new_string(shortfall->why) : NULL);
	field_set_flag(item, "stops_run", shortfall && shortfall->fatal);
	json_object_array_add(rules, item);
}

/* What is held comes first, so that what is not stands last, where a reader looks. */
static struct json_object *list_verdicts(const struct plan *plan)
{
	const struct policy *policy = plan->policy;
	struct json_object *rules = json_object_new_array();

	for (size_t i = 0; i < policy->rule_count; i++)
		if (!plan_find_shortfall(plan, policy->rules[i].text))
			add_verdict(rules, policy->rules[i].text, NULL);
	for (int kind = 0; kind < LIMIT_KINDS; kind++)
		if (policy->limits[kind].value && !plan_find_shortfall(plan, plan_limit_name(kind)))
			add_verdict(rules, plan_limit_name(kind), NULL);
	for (size_t i = 0; i < plan->shortfall_count; i++)
		add_verdict(rules, plan->shortfalls[i].rule, &plan->shortfalls[i]);
	return rules;
}

static void show_check(struct json_object *report)
{
	struct json_object *rules = field_get(report, "rules", json_type_array);

	for (size_t i = 0; i < json_object_array_length(rules); i++) {
		struct json_object *item = json_object_array_get_idx(rules, i);

		if (field_flag(item, "held"))
			cli_print("held      %s", field_text(item, "rule"));
		else
			cli_print("%s  %s: %s",
				  field_flag(item, "stops_run") ? "NOT HELD" : "not held",
				  field_text(item, "rule"), field_text(item, "why"));
	}
	cli_print("%s %s with the %s enforcer", field_text(report, "policy"),
		  field_flag(report, "runs") ? "runs here" : "runs here only with --best-effort,",
		  field_text(report, "enforcer"));
}

static int check(struct cli *cli)
{
	auto_policy struct policy *policy = NULL;
	auto_cleanup(plan_done) struct plan plan = { 0 };
	auto_json struct json_object *report = json_object_new_object();
	auto_buffer struct buffer table = { 0 };
	int ret = resolve(cli, &policy);
	bool runs;

	/* Compiling finds a policy that is too complex, whichever enforcer this host has. */
	ret = ret ?: policy_compile(policy, &table, cli->err);
	ret = ret ?: cli_connect(cli, false);
	if (ret)
		return ret;
	plan = (struct plan){ &cli->client->host, policy, cli_policy_flags(cli) };
	ret = plan_make(&plan, cli->err);
	if (ret)
		return ret;
	runs = !plan_check(&plan, NULL);
	field_set_text(report, "policy", policy->name);
	field_set_text(report, "enforcer", plan.host->enforcer);
	field_set_flag(report, "runs", runs);
	field_set(report, "rules", list_verdicts(&plan));
	(cli->options[OPTION_JSON] ? cli_print_json : show_check)(report);
	return !runs;
}

/* A missing grant of "net.unix", say, depends on all that falls short in that list. */
static const struct shortfall *find_doubt(const struct plan *plan, const struct explanation *answer)
{
	const char *list = strncmp(answer->rule, DENIAL_NO_GRANT, strlen(DENIAL_NO_GRANT))
				   ? NULL
				   : answer->rule + strlen(DENIAL_NO_GRANT);

	for (size_t i = 0; list && i < plan->shortfall_count; i++)
		if (!strncmp(plan->shortfalls[i].rule, list, strlen(list)))
			return &plan->shortfalls[i];
	return plan_find_shortfall(plan, answer->rule);
}

/* The answer is the policy's. This adds what becomes of it here, if an agent can be asked. */
static void add_standing(struct cli *cli, const struct policy *policy,
			 const struct explanation *answer, struct json_object *report)
{
	auto_cleanup(plan_done) struct plan plan = { .policy = policy, cli_policy_flags(cli) };
	const struct shortfall *doubt;
	struct sbx_error refusal;

	if (cli_connect(cli, false))
		return;
	plan.host = &cli->client->host;
	if (plan_make(&plan, NULL))
		return;
	doubt = find_doubt(&plan, answer);
	field_set_flag(report, "held", !doubt);
	field_set_text(report, "why", doubt ? doubt->why : NULL);
	field_set_text(report, "refused", plan_check(&plan, &refusal) ? refusal.message : NULL);
}

static void show_explanation(struct json_object *report)
{
	cli_print("%s: %s %s (%s)", field_flag(report, "allowed") ? "allowed" : "denied",
		  field_text(report, "op"), field_text(report, "target"),
		  field_text(report, "rule"));
	if (field_text(report, "refused"))
		cli_say("this policy does not run here: %s", field_text(report, "refused"));
	else if (field_text(report, "why"))
		cli_say("this host does not hold that in full: %s", field_text(report, "why"));
}

static int explain(struct cli *cli)
{
	auto_policy struct policy *policy = NULL;
	auto_json struct json_object *report = json_object_new_object();
	struct explanation answer;
	int ret = resolve(cli, &policy);

	ret = ret ?: explain_access(policy, cli->operands[1], cli->operands[2], &answer, cli->err);
	if (ret)
		return ret;
	field_set_flag(report, "allowed", answer.allowed);
	field_set_text(report, "op", cli->operands[1]);
	field_set_escaped(report, "target", answer.target);
	field_set_text(report, "rule", answer.rule);
	add_standing(cli, policy, &answer, report);
	(cli->options[OPTION_JSON] ? cli_print_json : show_explanation)(report);
	return !answer.allowed;
}

const struct command inspect_commands[] = {
	{ "policy check", "NAME|FILE", "Show rule by rule what this host holds of a policy", check,
	  TAKES(WORKSPACE) | TAKES_POLICY_FLAGS | TAKES(JSON), 1, 1,
	  .notes = "Exits with 1 if a command would not start." },
	{ "policy explain", "NAME|FILE read|write|exec|connect TARGET",
	  "Say whether a policy allows one access, and by which rule", explain,
	  TAKES(WORKSPACE) | TAKES_POLICY_FLAGS | TAKES(JSON), 3, 3, false, 2,
	  "Exits with 0 if it is allowed, 1 if it is denied, and 2 on an error." },
	{ NULL },
};
