// SPDX-License-Identifier: MIT
#include "agent/lease.h"

#include <inttypes.h>
#include <sys/random.h>
#include <utlist.h>

#include "agent/news.h"
#include "base/system.h"
#include "pool/worker/start.h"

/* Leases whose worker has gone, and whose denials a connection may still collect. */
#define SPENT_MAX 16
/* For a worker that has ended its sandbox itself, to hand over its news. It then exits. */
#define PARTING_MS 1000

struct lease *lease_find(const struct agent *agent, const char *id)
{
	struct lease *lease;

	HASH_FIND(by_id, agent->leases, id, strlen(id), lease);
	return lease;
}

static void free_if_unused(struct lease *lease)
{
	if (lease->owner || lease->member)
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
	if (lease->member && !lease->ending) {
		member_catch_up(lease->member);
		pool_release(lease->member, how);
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
		if (lease->member && lease->member->entry_fd < 0)
			lease_end(lease, RELEASE_FINAL);
}

void lease_leave_all(struct agent *agent)
{
	struct lease *lease, *next;

	if (agent->leases)
		agent_drain(agent, true);
	HASH_CLEAR(by_cgroup, agent->leases_by_cgroup);
	HASH_ITER(by_id, agent->leases, lease, next) {
		if (!lease->member)
			continue;
		member_hang_up(lease->member);
		lease->member = NULL;
		free_if_unused(lease);
	}
}

static void forget_oldest_spent(const struct peer *owner)
{
	struct lease *lease, *oldest = NULL;
	size_t count = 0;

	DL_FOREACH(owner->leases, lease)
		if (!lease->member && !count++)
			oldest = lease;
	if (count >= SPENT_MAX)
		lease_release(oldest, RELEASE_CLEAN);
}

void lease_vacated(void *tenant)
{
	struct lease *lease = tenant;
	struct agent *agent = lease->agent;
	struct peer *peer;

	/* What is still in the ring would otherwise be taken for the next tenant's. */
	if (!agent_drain(agent, true))
		lease->member->stale = true;
	news_conclude(lease);
	if (lease->owner)
		forget_oldest_spent(lease->owner);
	HASH_DELETE(by_cgroup, agent->leases_by_cgroup, lease);
	lease->member = NULL;
	DL_FOREACH(agent->peers, peer)
		if (peer->awaited == lease)
			peer_finish(peer, message_reply(peer->waiting, "done"), -1);
	free_if_unused(lease);
}

void lease_report(struct lease *lease, const uint64_t *leaf, struct denial *denial)
{
	if (survey_add(&lease->survey, denial))
		return;
	history_add(&lease->agent->history, &lease->subject, denial);
	if (leaf)
		ledger_add(&lease->ledger, *leaf, denial);
}

void lease_denied(void *context, const struct sbx_origin *origin, const struct denial *denial)
{
	static const struct subject nobody;
	struct agent *agent = context;
	struct denial numbered = *denial;
	struct lease *lease;

	HASH_FIND(by_cgroup, agent->leases_by_cgroup, &origin->sandbox, sizeof(uint64_t), lease);
	if (lease)
		lease_report(lease, &(uint64_t){ origin->leaf }, &numbered);
	else
		history_add(&agent->history, &nobody, &numbered);
}

void lease_lost(void *agent, const struct sbx_origin *origin, uint64_t count)
{
	lease_denied(agent, origin, &(struct denial){ .time_us = clock_wall_us(), .count = count });
}

static void on_expiry(int fd, short what, void *lease)
{
	lease_end(lease, RELEASE_FINAL);
}

static int choose_id(const struct agent *agent, char id[SANDBOX_ID_SIZE + 1])
{
	do {
		uint64_t number;

		if (getrandom(&number, sizeof(number), 0) < 0)
			return -errno;
		snprintf(id, SANDBOX_ID_SIZE + 1, "%012" PRIx64, number >> 16);
	} while (lease_find(agent, id));
	return 0;
}

static bool arm_expiry(struct lease *lease, const struct tenancy *tenancy)
{
	uint64_t age_ms = tenancy->lifetime_ms ? (clock_now_us() - tenancy->began_us) / 1000 : 0;
	uint64_t overdue_ms = age_ms > tenancy->lifetime_ms + WORKER_EXPIRY_LAG_MS ? PARTING_MS : 0;
	struct timeval left = clock_interval(
		age_ms < tenancy->lifetime_ms ? tenancy->lifetime_ms - age_ms : overdue_ms);

	if (!tenancy->lifetime_ms)
		return true;
	lease->expiry = evtimer_new(lease->agent->loop, on_expiry, lease);
	return lease->expiry && !evtimer_add(lease->expiry, &left);
}

/* For the member's tenancy. Returns NULL if memory is short. */
static struct lease *lease_new(struct agent *agent, struct member *member)
{
	struct lease *lease = malloc(sizeof(*lease));

	if (!lease)
		return NULL;
	*lease = (struct lease){
		.agent = agent,
		.subject.uid = member->pedigree->identity.uid,
		.member = member,
		.created = member->tenancy.created,
		.cgroup = member->box.jobs_id ?: (uintptr_t)member,
	};
	memcpy(lease->subject.sandbox, member->tenancy.sandbox, sizeof(lease->subject.sandbox));
	snprintf(lease->subject.policy, sizeof(lease->subject.policy), "%s",
		 member->pedigree->policy);
	if (!arm_expiry(lease, &member->tenancy)) {
		free(lease);
		return NULL;
	}
	member->tenant = lease;
	HASH_ADD(by_id, agent->leases, subject.sandbox, SANDBOX_ID_SIZE, lease);
	HASH_ADD(by_cgroup, agent->leases_by_cgroup, cgroup, sizeof(lease->cgroup), lease);
	return lease;
}

void lease_resume(struct agent *agent, struct member *member, bool alive)
{
	const char *id = member->tenancy.sandbox;
	struct lease *lease = *id && !lease_find(agent, id) ? lease_new(agent, member) : NULL;

	if (lease)
		lease->complete_from = UINT64_MAX;
	if (!lease)
		pool_release(member, RELEASE_FINAL);
	else if (!alive)
		lease_end(lease, RELEASE_FINAL);
}

int lease_begin(struct peer *peer, struct member *member, struct sbx_error *err)
{
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	const char *wanted = field_text(peer->waiting, "sandbox");
	struct tenancy *tenancy = &member->tenancy;
	struct agent *agent = peer->agent;
	struct json_object *reply;
	struct lease *lease;
	int ret;

	*tenancy = (struct tenancy){ .created = field_flag(peer->waiting, "keep"),
				     .loaded = field_number(peer->waiting, "revision"),
				     .began_us = clock_now_us(),
				     .lifetime_ms = field_number(peer->waiting, "lifetime_ms") };
	if (wanted && (strlen(wanted) != SANDBOX_ID_SIZE ||
		       wanted[strspn(wanted, "0123456789abcdef")] || lease_find(agent, wanted)))
		return error_set(err, SBX_ERR_INVALID, "the ID \"%.64s\" is malformed or in use",
				 wanted);
	if (wanted)
		memcpy(tenancy->sandbox, wanted, SANDBOX_ID_SIZE);
	ret = member_open_line(member, ends) ?: wanted ? 0 : choose_id(agent, tenancy->sandbox);
	if (ret)
		return error_system(err, ret, "cannot lease the sandbox");
	/* A created sandbox must outlive the agent from the moment that its ID is known. */
	ret = tenancy->created && !agent->private ? member_record_tenancy(member) : 0;
	if (ret)
		return error_system(err, ret, "cannot record the sandbox in %s", agent->store.path);
	lease = lease_new(agent, member);
	if (!lease)
		return error_memory(err);
	reply = message_reply(peer->waiting, "lease");
	field_set_text(reply, "sandbox", tenancy->sandbox);
	field_set_number(reply, "pid", member->pid);
	if (tenancy->created) {
		member_connect(member, ends[1]);
		peer_finish(peer, reply, ends[0]);
		return 0;
	}
	lease->owner = peer;
	DL_APPEND(peer->leases, lease);
	/* The client first: it has a request to build before the worker is needed. */
	peer_finish(peer, reply, ends[0]);
	member_connect(member, ends[1]);
	member_record_tenancy(member);
	return 0;
}

int lease_keep(struct lease *lease, uint64_t lifetime_ms, struct sbx_error *err)
{
	struct member *member = lease->member;
	int ret;

	member->tenancy.created = true;
	member->tenancy.lifetime_ms = lifetime_ms;
	if (lease->expiry)
		event_free(take_ptr(&lease->expiry));
	ret = lease->agent->private ? 0 : member_record_tenancy(member);
	if (ret || !arm_expiry(lease, &member->tenancy)) {
		lease_end(lease, RELEASE_FINAL);
		return error_system(err, ret ?: ENOMEM, "cannot record the sandbox in %s",
				    lease->agent->store.path);
	}
	DL_DELETE(lease->owner->leases, lease);
	lease->owner = NULL;
	lease->created = true;
	member_connect(member, -1);
	return 0;
}

bool lease_is_live(const struct lease *lease)
{
	return lease->member && lease->member->state == MEMBER_LEASED && !lease->ending;
}
