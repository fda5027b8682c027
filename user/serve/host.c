// SPDX-License-Identifier: MIT
/* The methods for the host: its agent, its pool, its log, caches, images and open questions. */
#include "serve/callbacks.h"
#include "serve/policies.h"
#include "serve/stream.h"

#define SHAPE_AUDIT "id:s policy:s last:n since_us:n "
#define SUMMARY_GROUPS 50

DEFINE_CLEANUP(struct sbx_policy *, sbx_policy_close)

static int doctor(struct call *call)
{
	return sbx_doctor(&call->peer->agent, &call->json, &call->err);
}

static int describe_agent(struct call *call)
{
	call->result = json_object_new_object();
	field_set_text(call->result, "enforcer", sbx_client_enforcer(call->client));
	field_set_flag(call->result, "reports",
		       sbx_client_reports(call->client, policy_opts_of(call).flags));
	return 0;
}

static int metrics(struct call *call)
{
	return sbx_metrics(call->client, &call->text, &call->err);
}

static int warm_pool(struct call *call)
{
	auto_cleanup(sbx_policy_close_ptr) struct sbx_policy *policy = NULL;
	const struct sbx_policy_opts opts = policy_opts_of(call);
	unsigned int count = param_number(call, "count"), idle = 0;
	int ret = sbx_policy_open(call->client, &opts, &policy, &call->err);

	if (!ret && opts.snapshot)
		ret = sbx_pool_warm_from(policy, opts.snapshot, count, &idle, &call->err);
	else if (!ret)
		ret = sbx_pool_warm(policy, count, &idle, &call->err);
	call->result = json_object_new_uint64(idle);
	return ret;
}

static int describe_pool(struct call *call)
{
	return sbx_pool_status(call->client, &call->json, &call->err);
}

static int drain_pool(struct call *call)
{
	unsigned int destroyed = 0;
	int ret = sbx_pool_drain(call->client, &destroyed, &call->err);

	call->result = json_object_new_uint64(destroyed);
	return ret;
}

static struct sbx_audit_opts audit_opts_of(const struct call *call)
{
	return (struct sbx_audit_opts){
		.size = sizeof(struct sbx_audit_opts),
		.flags = param_bit(call, "follow", SBX_AUDIT_FOLLOW) |
			 param_bit(call, "all", SBX_AUDIT_ALL),
		.last = param_number(call, "last"),
		.sandbox = param_text(call, "id"),
		.policy = param_text(call, "policy"),
		.since_us = param_number(call, "since_us"),
	};
}

static int audit(struct call *call)
{
	const struct sbx_audit_opts opts = audit_opts_of(call);
	struct sbx_feed *feed = NULL;

	return sbx_audit_open(call->client, &opts, &feed, &call->err)
		       ?: stream_send_feed(call, feed);
}

static int summarise(struct call *call)
{
	const struct sbx_audit_opts opts = audit_opts_of(call);

	return sbx_audit_summary(call->client, &opts, param_number(call, "count") ?: SUMMARY_GROUPS,
				 &call->json, &call->err);
}

static int list_caches(struct call *call)
{
	return sbx_cache_list(&call->json, &call->err);
}

static int prune_caches(struct call *call)
{
	return sbx_cache_prune(param_bit(call, "all", true), &call->json, &call->err);
}

static int remove_cache(struct call *call)
{
	return sbx_cache_remove(param_text(call, "folder"), &call->json, &call->err);
}

static int pull_image(struct call *call)
{
	return sbx_image_pull(param_text(call, "image"), NULL, &call->json, &call->err);
}

static int list_images(struct call *call)
{
	return sbx_image_list(&call->json, &call->err);
}

static int remove_image(struct call *call)
{
	return sbx_image_remove(param_text(call, "image"), &call->json, &call->err);
}

static int prune_images(struct call *call)
{
	return sbx_image_prune(param_bit(call, "all", true), &call->json, &call->err);
}

static int list_questions(struct call *call)
{
	return sbx_ask_list(&call->json, &call->err);
}

static int answer(struct call *call)
{
	enum sbx_answer given = answer_parse(param_text(call, "answer"));

	if (given == SBX_ANSWER_NONE)
		return error_set(&call->err, SBX_ERR_INVALID,
				 "an answer is no, once, sandbox or always");
	return sbx_ask_answer(param_number(call, "number"), given, &call->err);
}

static int forget_answers(struct call *call)
{
	return sbx_ask_forget(param_text(call, "folder"), &call->json, &call->err);
}

const struct method host_methods[] = {
	{ "doctor", doctor, "" },
	{ "agent", describe_agent, "explain:b no_supervisor:b", AGENT_ANY },
	{ "metrics", metrics, "", AGENT_ANY },
	{ "pool_warm", warm_pool, SHAPE_POLICY "count:i!", AGENT_ANY },
	{ "pool_status", describe_pool, "", AGENT_ANY },
	{ "pool_drain", drain_pool, "", AGENT_ANY },
	{ "audit", audit, SHAPE_AUDIT "follow:b all:b", AGENT_ANY },
	{ "audit_summary", summarise, SHAPE_AUDIT "count:n", AGENT_ANY },
	{ "cache_list", list_caches, "" },
	{ "cache_prune", prune_caches, "all:b" },
	{ "cache_remove", remove_cache, "folder:s!" },
	{ "image_pull", pull_image, "image:s!" },
	{ "image_list", list_images, "" },
	{ "image_remove", remove_image, "image:s!" },
	{ "image_prune", prune_images, "all:b" },
	{ "ask_list", list_questions, "" },
	{ "ask_answer", answer, "number:n! answer:s!" },
	{ "ask_forget", forget_answers, "folder:s!" },
	{ NULL },
};
