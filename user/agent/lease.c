// SPDX-License-Identifier: MIT
#include "agent/lease.h"

#include <inttypes.h>
#include <sys/random.h>
#include <utlist.h>

#include "base/system.h"
#include "pool/sidecar.h"

static struct lease *find(const struct agent *agent, const char *id)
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
	free(lease);
}

static void end(struct lease *lease, enum release how)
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
	end(lease, how);
	free_if_unused(lease);
}

void lease_end_all(struct agent *agent)
{
	for (struct lease *lease = agent->leases; lease; lease = lease->by_id.next)
		end(lease, RELEASE_FINAL);
}

void lease_vacated(void *tenant)
{
	struct lease *lease = tenant;
	struct agent *agent = lease->agent;
	struct peer *peer;

	/* What is still in the ring would otherwise be taken for the next tenant's. */
	if (!agent_drain(agent, true))
		lease->member->stale = true;
	HASH_DELETE(by_cgroup, agent->leases_by_cgroup, lease);
	lease->member = NULL;
	DL_FOREACH(agent->peers, peer)
		if (peer->awaited == lease)
			peer_finish(peer, message_reply(peer->waiting, "done"), -1);
	free_if_unused(lease);
}

void lease_denied(void *context, const struct sbx_origin *origin, const struct denial *denial)
{
	static const struct subject nobody;
	struct agent *agent = context;
	struct denial numbered = *denial;
	struct lease *lease;

	HASH_FIND(by_cgroup, agent->leases_by_cgroup, &origin->sandbox, sizeof(uint64_t), lease);
	history_add(&agent->history, lease ? &lease->subject : &nobody, &numbered);
	if (lease)
		ledger_add(&lease->ledger, origin->leaf, &numbered);
}

void lease_lost(void *agent, const struct sbx_origin *origin, uint64_t count)
{
	lease_denied(agent, origin, &(struct denial){ .time_us = clock_wall_us(), .count = count });
}

static void on_expiry(int fd, short what, void *lease)
{
	end(lease, RELEASE_FINAL);
}

static int choose_id(struct lease *lease)
{
	do {
		uint64_t number;

		if (getrandom(&number, sizeof(number), 0) < 0)
			return -errno;
		snprintf(lease->subject.sandbox, sizeof(lease->subject.sandbox), "%012" PRIx64,
			 number >> 16);
	} while (find(lease->agent, lease->subject.sandbox));
	return 0;
}

static int arm_expiry(struct lease *lease)
{
	struct timeval lifetime = clock_interval(lease->lifetime_ms);

	if (!lease->lifetime_ms)
		return 0;
	lease->expiry = evtimer_new(lease->agent->loop, on_expiry, lease);
	return lease->expiry && !evtimer_add(lease->expiry, &lifetime) ? 0 : -ENOMEM;
}

int lease_begin(struct peer *peer, struct member *member, struct sbx_error *err)
{
	auto_free struct lease *fresh = calloc(1, sizeof(*fresh));
	struct agent *agent = peer->agent;
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	struct json_object *reply;
	struct lease *lease;
	int ret;

	if (!fresh)
		return error_memory(err);
	*fresh = (struct lease){
		.agent = agent,
		.subject.uid = peer->identity.uid,
		.member = member,
		.created = field_flag(peer->waiting, "keep"),
		.cgroup = member->box.jobs_id ?: (uintptr_t)member,
		.began_us = clock_now_us(),
		.lifetime_ms = field_number(peer->waiting, "lifetime_ms"),
	};
	snprintf(fresh->subject.policy, sizeof(fresh->subject.policy), "%s",
		 member->bucket->policy);
	ret = member_open_line(member, ends) ?: choose_id(fresh);
	ret = ret ?: arm_expiry(fresh);
	if (ret)
		return error_system(err, ret, "cannot lease the sandbox");

	lease = take_ptr(&fresh);
	member->tenant = lease;
	HASH_ADD(by_id, agent->leases, subject.sandbox, SANDBOX_ID_SIZE, lease);
	HASH_ADD(by_cgroup, agent->leases_by_cgroup, cgroup, sizeof(lease->cgroup), lease);
	if (!lease->created) {
		lease->owner = peer;
		DL_APPEND(peer->leases, lease);
	}
	reply = message_reply(peer->waiting, "lease");
	field_set_text(reply, "sandbox", lease->subject.sandbox);
	/* The client first: it has a request to build before the worker is needed. */
	peer_finish(peer, reply, ends[0]);
	member_connect(member, ends[1], lease->created);
	return 0;
}

static bool is_live(const struct lease *lease)
{
	return lease->member && lease->member->state == MEMBER_LEASED && !lease->ending;
}

/* Another user's sandbox is not told apart from one that does not exist. */
static struct lease *find_requested(const struct peer *peer, const struct message *request,
				    bool live, struct sbx_error *err)
{
	const char *id = field_text(request->json, "sandbox");
	struct lease *lease = find(peer->agent, id);

	if (lease && identity_may_see(&peer->identity, lease->subject.uid) &&
	    (!live || is_live(lease)))
		return lease;
	error_set(err, SBX_ERR_NOT_FOUND, "there is no sandbox \"%.64s\"", id);
	error_hint(err, "`sbxctl ps` lists them");
	return NULL;
}

/* Has no reply, so that a job does not wait for it. */
int lease_serve_release(void *peer, struct message *request, struct sbx_error *err)
{
	struct lease *lease = find_requested(peer, request, false, err);

	if (lease && lease->owner == peer)
		lease_release(lease,
			      field_flag(request->json, "dirty") ? RELEASE_DIRTY : RELEASE_CLEAN);
	return 0;
}

int lease_serve_collect(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, false, err);
	struct json_object *reply;

	if (!lease)
		return -ENOENT;
	if (lease->member)
		member_catch_up(lease->member);
	reply = message_reply(request->json, "denials");
	field_set_flag(reply, "audit_gap", !agent_drain(peer->agent, true));
	ledger_collect(&lease->ledger, field_number(request->json, "leaf"), &lease->subject, reply);
	channel_send(peer->channel, reply);
	return 0;
}

int lease_serve_attach(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, true, err);
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	struct json_object *reply;
	int ret;

	if (!lease)
		return -ENOENT;
	ret = member_open_line(lease->member, ends);
	if (ret)
		return error_system(err, ret, "cannot reach the sandbox's worker");
	member_connect(lease->member, ends[1], lease->created);
	reply = message_reply(request->json, "lease");
	field_set_text(reply, "sandbox", lease->subject.sandbox);
	field_set_text(reply, "profile", lease->member->bucket->spec.profile);
	field_set_number(reply, "uid", lease->subject.uid);
	channel_send_fd(peer->channel, reply, ends[0]);
	return 0;
}

int lease_serve_http(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, true, err);
	auto_close int fd = lease ? sidecar_start_fetch(lease->member, err) : -ENOENT;

	if (fd < 0)
		return fd;
	channel_send_fd(peer->channel, message_reply(request->json, "http"), fd);
	return 0;
}

int lease_serve_destroy(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, true, err);
	int ret = lease ? peer_defer(peer, request, err) : -ENOENT;

	if (ret)
		return ret;
	peer->awaited = lease;
	end(lease, RELEASE_FINAL);
	return 0;
}

static struct json_object *describe(const struct lease *lease)
{
	struct json_object *json = json_object_new_object();

	field_set_text(json, "sandbox", lease->subject.sandbox);
	field_set_text(json, "policy", lease->subject.policy);
	field_set_escaped(json, "workspace", lease->member->bucket->workspace);
	field_set_number(json, "uid", lease->subject.uid);
	field_set_number(json, "pid", lease->member->pid);
	field_set_flag(json, "created", lease->created);
	field_set_number(json, "age_ms", (clock_now_us() - lease->began_us) / 1000);
	field_set(json, "lifetime_ms",
		  lease->lifetime_ms ? json_object_new_uint64(lease->lifetime_ms) : NULL);
	return json;
}

int lease_serve_list(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct json_object *list = json_object_new_array();

	for (struct lease *lease = peer->agent->leases; list && lease; lease = lease->by_id.next)
		if (is_live(lease) && identity_may_see(&peer->identity, lease->subject.uid))
			json_object_array_add(list, describe(lease));
	return channel_send_list(peer->channel, request->json, list, err);
}
