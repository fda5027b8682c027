// SPDX-License-Identifier: MIT
/*
 * Every label value is a constant, so none needs escaping and no client can add a series. Other
 * users are counted only in the figures that `pool status` shows to everyone.
 */
#include "agent/metrics.h"

#include <inttypes.h>
#include <utlist.h>

#include "agent/lease.h"
#include "base/system.h"

struct page {
	const struct agent *agent;
	const struct identity *viewer;
	struct buffer text;
	const char *name; /* of the metric that samples go to */
};

static void begin(struct page *page, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_');

	page->name = name;
	buffer_printf(&page->text, "# HELP sbx_%s %s\n# TYPE sbx_%s %s\n", name, help, name,
		      suffix && !strcmp(suffix, "_total") ? "counter" : "gauge");
}

static void sample(struct page *page, const char *label, const char *value, uint64_t number)
{
	buffer_printf(&page->text, "sbx_%s{%s=\"%s\"} %" PRIu64 "\n", page->name, label, value,
		      number);
}

static void single(struct page *page, const char *name, const char *help, uint64_t number)
{
	begin(page, name, help);
	buffer_printf(&page->text, "sbx_%s %" PRIu64 "\n", name, number);
}

static void add_agent(struct page *page)
{
	const struct agent *agent = page->agent;
	auto_json struct json_object *policies = store_list(&agent->store, page->viewer->uid);
	const struct peer *peer;
	uint64_t connections = 0;

	begin(page, "build_info", "The agent's version and enforcer.");
	buffer_printf(&page->text,
		      "sbx_build_info{version=\"" SBX_VERSION "\",enforcer=\"%s\"} 1\n",
		      agent->env.host.enforcer);
	DL_FOREACH(agent->peers, peer)
		connections += identity_may_see(page->viewer, peer->identity.uid);
	single(page, "connections", "Connections to the agent.", connections);
	single(page, "policies", "Loaded policies.",
	       policies ? json_object_array_length(policies) : 0);
	page->text.failed |= !policies;
}

static void add_sandboxes(struct page *page)
{
	uint64_t counts[2] = { 0 };

	for (const struct lease *lease = page->agent->leases; lease; lease = lease->by_id.next)
		if (lease->instance && !lease->ending &&
		    identity_may_see(page->viewer, lease->subject.uid))
			counts[lease->created]++;
	begin(page, "sandboxes", "Sandboxes in use.");
	sample(page, "kind", "run", counts[false]);
	sample(page, "kind", "created", counts[true]);
}

static void add_pool(struct page *page)
{
	static const char *const states[INSTANCE_DYING + 1] = {
		[INSTANCE_STARTING] = "starting", [INSTANCE_IDLE] = "idle",
		[INSTANCE_CHECKING] = "checking", [INSTANCE_LEASED] = "leased",
		[INSTANCE_DYING] = "dying",
	};
	const struct pool *pool = &page->agent->pool;
	const struct bucket *bucket;

	begin(page, "workers", "Workers by state.");
	for (size_t state = 0; state < ARRAY_SIZE(states); state++) {
		uint64_t count = 0;

		DL_FOREACH(pool->buckets, bucket)
			if (identity_may_see(page->viewer, bucket->config.identity.uid))
				count += bucket->counts[state];
		sample(page, "state", states[state], count);
	}
	single(page, "pool_workers", "All users' workers.", pool->workers);
	single(page, "pool_max_workers", "The limit on workers.", pool->settings.max_workers);
	single(page, "pool_waiting", "All users' requests that wait for a worker.", pool->queued);
	single(page, "pool_spawned_total", "Workers started.", pool->counts.spawned);
	single(page, "pool_reused_total", "Leases of a used worker.", pool->counts.reused);
	begin(page, "pool_killed_total", "Workers destroyed.");
	sample(page, "reason", "max_uses", pool->counts.killed_max_uses);
	sample(page, "reason", "idle", pool->counts.killed_idle);
	sample(page, "reason", "error", pool->counts.killed_error);
}

static void add_audit(struct page *page)
{
	const struct audit_counts counts = history_counts(&page->agent->history, page->viewer->uid);

	single(page, "commands_started_total", "Commands started.", counts.started);
	single(page, "commands_ended_total", "Commands that have ended.", counts.ended);
	begin(page, "denials_total", "Denials that were reported to the agent.");
	for (size_t op = 0; op < JOURNAL_OPS; op++)
		for (int allowed = 0; allowed < 2; allowed++)
			buffer_printf(&page->text,
				      "sbx_denials_total{op=\"%s\",verdict=\"%s\"} %" PRIu64 "\n",
				      denial_op_name(op), allowed ? "would_deny" : "deny",
				      counts.denials[op][allowed]);
	begin(page, "audit_lost_total", "Events that the audit log has only as a count.");
	sample(page, "cause", "unreported", counts.lost_unreported);
	sample(page, "cause", "flood", counts.lost_flood);
	sample(page, "cause", "write_error", counts.lost_unwritten);
	single(page, "audit_write_errors_total", "Failed writes to the audit log.",
	       counts.write_errors);
}

int metrics_serve(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct page page = { peer->agent, &peer->identity };
	auto_close int fd = -1;

	leases_collect_denials(peer->agent, true);
	history_flush(&peer->agent->history, false);
	add_agent(&page);
	add_sandboxes(&page);
	add_pool(&page);
	add_audit(&page);
	fd = page.text.failed ? -ENOMEM : memfd_from(page.text.data, page.text.size);
	buffer_done(&page.text);
	if (fd < 0)
		return error_system(err, fd, "cannot send the metrics");
	channel_send_fd(peer->channel, message_reply(request->json, "metrics"), fd);
	return 0;
}
