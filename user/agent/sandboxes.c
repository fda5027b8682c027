// SPDX-License-Identifier: MIT
#include "agent/sandboxes.h"

#include <string.h>

#include "agent/lease.h"
#include "base/system.h"
#include "pool/sidecar.h"

/* Each user has names of their own, root too. */
static struct lease *find_named(const struct peer *peer, const char *name)
{
	for (struct lease *lease = peer->agent->leases; *name && lease; lease = lease->by_id.next)
		if (lease_is_live(lease) && lease->subject.uid == peer->identity.uid &&
		    !strcmp(lease->instance->terms.name, name))
			return lease;
	return NULL;
}

/* Another user's sandbox is not told apart from one that does not exist. */
static struct lease *find_requested(const struct peer *peer, const struct message *request,
				    bool live, struct sbx_error *err)
{
	const char *id = field_text(request->json, "sandbox");
	struct lease *lease = lease_find(peer->agent, id) ?: find_named(peer, id);

	if (lease && identity_may_see(&peer->identity, lease->subject.uid) &&
	    (!live || lease_is_live(lease)))
		return lease;
	error_set(err, SBX_ERR_NOT_FOUND, "there is no sandbox \"%.64s\"", id);
	error_hint(err, "`sbxctl ps` lists them");
	return NULL;
}

/* Has no reply, so that a job does not wait for it. */
int sandboxes_serve_release(void *peer, struct message *request, struct sbx_error *err)
{
	struct lease *lease = find_requested(peer, request, false, err);

	if (lease && lease->owner == peer)
		lease_release(lease,
			      field_flag(request->json, "dirty") ? RELEASE_DIRTY : RELEASE_CLEAN);
	return 0;
}

int sandboxes_serve_keep(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, true, err);
	int ret;

	if (!lease)
		return -ENOENT;
	if (lease->owner != peer)
		return error_set(err, SBX_ERR_INVALID,
				 "only the connection that acquired a sandbox can keep it");
	ret = lease_keep(lease, field_number(request->json, "lifetime_ms"), err);
	if (!ret)
		channel_send(peer->channel, message_reply(request->json, "done"));
	return ret;
}

int sandboxes_serve_name(void *owner, struct message *request, struct sbx_error *err)
{
	const char *name = field_text(request->json, "name");
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, true, err);
	int ret = lease ? sandbox_name_check(name, err) : -ENOENT;
	const struct lease *holder = find_named(peer, name);

	if (ret)
		return ret;
	if (lease->owner != peer)
		return error_set(err, SBX_ERR_INVALID,
				 "only the connection that acquired a sandbox can name it");
	if (holder)
		return error_set(err, SBX_ERR_CONFLICT, "the name \"%s\" belongs to the sandbox %s",
				 name, holder->subject.sandbox);
	ret = instance_name_lease(lease->instance, name);
	if (ret)
		return error_system(err, ret, "cannot record the sandbox in %s",
				    peer->agent->store.path);
	channel_send(peer->channel, message_reply(request->json, "done"));
	return 0;
}

int sandboxes_serve_collect(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, false, err);
	struct json_object *reply;

	if (!lease)
		return -ENOENT;
	if (lease->instance)
		instance_catch_up(lease->instance);
	reply = message_reply(request->json, "denials");
	field_set_flag(reply, "audit_gap",
		       !leases_collect_denials(peer->agent, true) ||
			       field_number(request->json, "leaf") < lease->complete_from);
	ledger_collect(&lease->ledger, field_number(request->json, "leaf"), &lease->subject, reply);
	if (field_flag(request->json, "goes_on"))
		ledger_forget(&lease->ledger, field_number(request->json, "leaf"));
	channel_send(peer->channel, reply);
	return 0;
}

int sandboxes_serve_survey(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, false, err);

	if (!lease)
		return -ENOENT;
	if (lease->instance)
		instance_catch_up(lease->instance);
	leases_collect_denials(peer->agent, true);
	return channel_send_list(peer->channel, request->json, survey_take(&lease->survey), err);
}

int sandboxes_serve_attach(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, true, err);
	auto_cleanup(close_pair) int ends[2] = { -1, -1 };
	struct json_object *reply;
	int ret;

	if (!lease)
		return -ENOENT;
	ret = instance_open_connection(lease->instance, ends);
	if (ret)
		return error_system(err, ret, "cannot reach the sandbox's worker");
	instance_connect(lease->instance, ends[1]);
	reply = message_reply(request->json, "lease");
	field_set_text(reply, "sandbox", lease->subject.sandbox);
	field_set_text(reply, "profile", lease->instance->spec->profile);
	field_set_number(reply, "uid", lease->subject.uid);
	channel_send_fd(peer->channel, reply, ends[0]);
	return 0;
}

int sandboxes_serve_sidecar(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, true, err);
	auto_close int fd = -ENOENT;

	if (lease && message_is(request, "tls"))
		fd = sidecar_start_tls(lease->instance, err);
	else if (lease)
		fd = sidecar_start_fetch(lease->instance, err);
	if (fd < 0)
		return fd;
	channel_send_fd(peer->channel, message_reply(request->json, request->kind), fd);
	return 0;
}

int sandboxes_serve_destroy(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct lease *lease = find_requested(peer, request, true, err);
	int ret = lease ? peer_defer(peer, request, err) : -ENOENT;

	if (ret)
		return ret;
	peer->awaited = lease;
	lease_end(lease, RELEASE_FINAL);
	return 0;
}

static struct json_object *describe(const struct lease *lease)
{
	struct json_object *json = json_object_new_object();
	const char *name = lease->instance->terms.name;

	field_set_text(json, "sandbox", lease->subject.sandbox);
	field_set(json, "name", *name ? json_object_new_string(name) : NULL);
	field_set_text(json, "policy", lease->subject.policy);
	field_set_escaped(json, "workspace", lease->instance->config->workspace);
	field_set_number(json, "uid", lease->subject.uid);
	field_set_number(json, "pid", lease->instance->pid);
	field_set_flag(json, "created", lease->created);
	field_set_number(json, "age_ms", (clock_now_us() - lease->instance->terms.began_us) / 1000);
	field_set(json, "lifetime_ms",
		  lease->instance->terms.lifetime_ms
			  ? json_object_new_uint64(lease->instance->terms.lifetime_ms)
			  : NULL);
	return json;
}

int sandboxes_serve_list(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct json_object *list = json_object_new_array();

	for (struct lease *lease = peer->agent->leases; list && lease; lease = lease->by_id.next)
		if (lease_is_live(lease) && identity_may_see(&peer->identity, lease->subject.uid))
			json_object_array_add(list, describe(lease));
	return channel_send_list(peer->channel, request->json, list, err);
}
