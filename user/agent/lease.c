// SPDX-License-Identifier: MIT
#include "agent/lease.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/random.h>
#include <utlist.h>

#include "base/system.h"
#include "protocol/worker_start.h"

/* Leases whose worker has gone, and whose denials a connection may still collect. */
#define SPENT_MAX 16
/* Time for a worker that has ended its sandbox itself to hand over its events and exit. */
#define PARTING_MS 1000

struct lease *lease_find(const struct agent *agent, const char *id)
{
	struct lease *lease;

	HASH_FIND(by_id, agent->leases, id, strlen(id), lease);
	return lease;
}

static void free_if_unused(struct lease *lease)
{
	if (lease->owner || lease->instance)
		return;
	HASH_DELETE(by_id, lease->agent->leases, lease);
	if (lease->expiry)
		event_free(lease->expiry);
	ledger_done(&lease->ledger);
	survey_done(&lease->survey);
	buffer_done(&lease->running);
	free(lease);
}

void lease_end(struct lease *lease, enum release how)
{
	if (lease->instance && !lease->ending) {
		instance_catch_up(lease->instance);
		pool_release(lease->instance, how);
	}
	lease->ending = true;
}

void lease_release(struct lease *lease, enum release how)
{
	DL_DELETE(lease->owner->leases, lease);
	lease->owner = NULL;
	lease_end(lease, how);
	free_if_unused(lease);
}

void lease_end_unrecorded(struct agent *agent)
{
	for (struct lease *lease = agent->leases; lease; lease = lease->by_id.next)
		if (lease->instance && lease->instance->state_file_fd < 0)
			lease_end(lease, RELEASE_FINAL);
}

void lease_leave_all(struct agent *agent)
{
	struct lease *lease, *next;

	if (agent->leases)
		leases_collect_denials(agent, true);
	HASH_CLEAR(by_cgroup, agent->leases_by_cgroup);
	HASH_ITER(by_id, agent->leases, lease, next) {
		if (!lease->instance)
			continue;
		instance_hang_up(lease->instance);
		lease->instance = NULL;
		free_if_unused(lease);
	}
}

static void forget_oldest_spent(const struct peer *owner)
{
	struct lease *lease, *oldest = NULL;
	size_t count = 0;

	DL_FOREACH(owner->leases, lease)
		if (!lease->instance && !count++)
			oldest = lease;
	if (count >= SPENT_MAX)
		lease_release(oldest, RELEASE_CLEAN);
}

/* Once no process is left: logs the end of the commands that went with the worker. */
static void log_unfinished(struct lease *lease)
{
	for (size_t i = 0; i < lease->running.size / sizeof(uint64_t); i++)
		history_add_end(&lease->agent->history, &lease->subject,
				&(struct command_end){
					clock_wall_us(), ((uint64_t *)lease->running.data)[i],
					.exit_code = 128 + SIGKILL, .signal = SIGKILL });
	buffer_done(&lease->running);
}

void lease_vacated(void *context)
{
	struct lease *lease = context;
	struct agent *agent = lease->agent;
	struct peer *peer;

	/* What is still in the ring would otherwise be taken for the next lease's. */
	if (!leases_collect_denials(agent, true))
		lease->instance->stale = true;
	log_unfinished(lease);
	if (lease->owner)
		forget_oldest_spent(lease->owner);
	HASH_DELETE(by_cgroup, agent->leases_by_cgroup, lease);
	lease->instance = NULL;
	DL_FOREACH(agent->peers, peer)
		if (peer->awaited == lease)
			peer_finish(peer, message_reply(peer->waiting, "done"), -1);
	free_if_unused(lease);
}

void lease_report(struct lease *lease, const uint64_t *cmd_cgroup, struct denial *denial)
{
	if (survey_add(&lease->survey, denial))
		return;
	history_add(&lease->agent->history, &lease->subject, denial);
	if (cmd_cgroup)
		ledger_add(&lease->ledger, *cmd_cgroup, denial);
}

static void on_denied(void *context, const struct sbx_origin *origin, const struct denial *denial)
{
	static const struct subject nobody;
	struct agent *agent = context;
	struct denial numbered = *denial;
	struct lease *lease;

	HASH_FIND(by_cgroup, agent->leases_by_cgroup, &origin->sandbox, sizeof(uint64_t), lease);
	if (lease)
		lease_report(lease, &(uint64_t){ origin->cmd_cgroup }, &numbered);
	else
		history_add(&agent->history, &nobody, &numbered);
}

static void on_lost(void *agent, const struct sbx_origin *origin, uint64_t count)
{
	on_denied(agent, origin, &(struct denial){ .time_us = clock_wall_us(), .count = count });
}

static void commit_denials(void *agent)
{
	history_commit(&((struct agent *)agent)->history);
}

bool leases_collect_denials(struct agent *agent, bool all)
{
	const struct denial_sink sink = { on_denied, on_lost, commit_denials, agent };
	bool complete = agent->enforcer->ops->drain(agent->enforcer, &sink, all);

	commit_denials(agent);
	return complete;
}

static void on_expiry(int fd, short what, void *lease)
{
	lease_end(lease, RELEASE_FINAL);
}

static int choose_id(const struct agent *agent, char id[SBX_ID_LENGTH + 1])
{
	do {
		uint64_t number;

		if (getrandom(&number, sizeof(number), 0) < 0)
			return -errno;
		snprintf(id, SBX_ID_LENGTH + 1, "%012" PRIx64, number >> 16);
	} while (lease_find(agent, id));
	return 0;
}

static bool arm_expiry(struct lease *lease, const struct lease_terms *terms)
{
	uint64_t age_ms = terms->lifetime_ms ? (clock_now_us() - terms->began_us) / 1000 : 0;
	uint64_t overdue_ms = age_ms > terms->lifetime_ms + WORKER_EXPIRY_LAG_MS ? PARTING_MS : 0;
	struct timeval left = clock_interval(
		age_ms < terms->lifetime_ms ? terms->lifetime_ms - age_ms : overdue_ms);

	if (!terms->lifetime_ms)
		return true;
	lease->expiry = evtimer_new(lease->agent->loop, on_expiry, lease);
	return lease->expiry && !evtimer_add(lease->expiry, &left);
}

/* For the instance's lease terms. Returns NULL if memory is short. */
static struct lease *lease_new(struct agent *agent, struct instance *instance)
{
	struct lease *lease = malloc(sizeof(*lease));

	if (!lease)
		return NULL;
	*lease = (struct lease){
		.agent = agent,
		.subject.uid = instance->config->identity.uid,
		.subject.policy_is_roots = instance->terms.roots,
		.instance = instance,
		.created = instance->terms.created,
		.cgroup = instance->box.jobs_id ?: (uintptr_t)instance,
	};
	memcpy(lease->subject.sandbox, instance->terms.sandbox, sizeof(lease->subject.sandbox));
	snprintf(lease->subject.policy, sizeof(lease->subject.policy), "%s",
		 instance->config->policy);
	if (!arm_expiry(lease, &instance->terms)) {
		free(lease);
		return NULL;
	}
	instance->lease = lease;
	HASH_ADD(by_id, agent->leases, subject.sandbox, SBX_ID_LENGTH, lease);
	HASH_ADD(by_cgroup, agent->leases_by_cgroup, cgroup, sizeof(lease->cgroup), lease);
	return lease;
}

void lease_resume(struct agent *agent, struct instance *instance, bool alive)
{
	const char *id = instance->terms.sandbox;
	struct lease *lease = *id && !lease_find(agent, id) ? lease_new(agent, instance) : NULL;

	if (lease)
		lease->complete_from = UINT64_MAX;
	if (!lease)
		pool_release(instance, RELEASE_FINAL);
	else if (!alive)
		lease_end(lease, RELEASE_FINAL);
}

int lease_begin(struct peer *peer, struct instance *instance, struct sbx_error *err)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	const char *wanted = field_text(peer->waiting, "sandbox");
	struct lease_terms *terms = &instance->terms;
	struct agent *agent = peer->agent;
	struct json_object *reply;
	struct lease *lease;
	int ret;

	*terms = (struct lease_terms){ .created = field_flag(peer->waiting, "keep"),
				       .loaded = field_number(peer->waiting, "revision") &&
						 !field_flag(peer->waiting, "derived"),
				       .began_us = clock_now_us(),
				       .lifetime_ms = field_number(peer->waiting, "lifetime_ms") };
	terms->roots = terms->loaded &&
		       store_is_roots(&agent->store, peer->identity.uid, instance->config->policy);
	if (wanted && (strlen(wanted) != SBX_ID_LENGTH ||
		       wanted[strspn(wanted, "0123456789abcdef")] || lease_find(agent, wanted)))
		return error_set(err, SBX_ERR_INVALID, "the ID \"%.64s\" is malformed or in use",
				 wanted);
	if (wanted)
		memcpy(terms->sandbox, wanted, SBX_ID_LENGTH);
	ret = instance_open_connection(instance, ends)
		      ?: wanted ? 0
				: choose_id(agent, terms->sandbox);
	if (ret)
		return error_system(err, ret, "cannot lease the sandbox");
	/* A created sandbox must outlive the agent from the moment that its ID is known. */
	ret = terms->created && !agent->private ? instance_record_terms(instance) : 0;
	if (ret)
		return error_system(err, ret, "cannot record the sandbox in %s", agent->store.path);
	lease = lease_new(agent, instance);
	if (!lease)
		return error_memory(err);
	reply = message_reply(peer->waiting, "lease");
	field_set_text(reply, "sandbox", terms->sandbox);
	field_set_number(reply, "pid", instance->pid);
	if (terms->created) {
		instance_connect(instance, ends[1]);
		peer_finish(peer, reply, ends[0]);
		return 0;
	}
	lease->owner = peer;
	DL_APPEND(peer->leases, lease);
	/* The client first: it has a request to build before the worker is needed. */
	peer_finish(peer, reply, ends[0]);
	instance_connect(instance, ends[1]);
	instance_record_terms(instance);
	return 0;
}

int lease_keep(struct lease *lease, uint64_t lifetime_ms, struct sbx_error *err)
{
	struct instance *instance = lease->instance;
	int ret;

	instance->terms.created = true;
	instance->terms.lifetime_ms = lifetime_ms;
	if (lease->expiry)
		event_free(take_ptr(&lease->expiry));
	ret = lease->agent->private ? 0 : instance_record_terms(instance);
	if (ret || !arm_expiry(lease, &instance->terms)) {
		lease_end(lease, RELEASE_FINAL);
		return error_system(err, ret ?: ENOMEM, "cannot record the sandbox in %s",
				    lease->agent->store.path);
	}
	DL_DELETE(lease->owner->leases, lease);
	lease->owner = NULL;
	lease->created = true;
	instance_connect(instance, -1);
	return 0;
}

bool lease_is_live(const struct lease *lease)
{
	return lease->instance && lease->instance->state == INSTANCE_LEASED && !lease->ending;
}
