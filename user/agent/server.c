// SPDX-License-Identifier: MIT
#include "agent/server.h"

#include <fcntl.h>
#include <utlist.h>

#include "agent/acquire.h"
#include "agent/admit.h"
#include "agent/conn_quota.h"
#include "agent/lease.h"
#include "agent/metrics.h"
#include "agent/policies.h"
#include "agent/reload.h"
#include "agent/sandboxes.h"
#include "agent/tail.h"
#include "base/system.h"

static int adopt(struct agent *agent, int fd, const struct identity *identity, struct peer **out,
		 struct sbx_error *err);

/* Another connection with the same identity, so that a client's threads need not share one. */
static int serve_open(void *owner, struct message *request, struct sbx_error *err)
{
	struct peer *peer = owner;
	struct peer *opened;
	int ret;

	if (request->fd_count != 1 || !wire_accepts(request->fds[0]))
		return error_set(err, SBX_ERR_PROTOCOL, "\"open\" needs one unix stream socket");
	ret = adopt(peer->agent, request->fds[0], &peer->identity, &opened, err);
	/* The one who waits for an answer is at the new socket. */
	if (ret)
		wire_refuse(request->fds[0], err);
	else
		take_fd(&request->fds[0]);
	return 0;
}

#define BUCKET_SHAPE "key:s! policy:s! workspace:s! revision:n derived:b timeout_ms:n "

/* Whoever was admitted may ask all of these. Each is limited to what belongs to the caller. */
static const struct request_kind routes[] = {
	{ "acquire", BUCKET_SHAPE "keep:b lifetime_ms:n sandbox:s", acquire_serve },
	{ "keep", "sandbox:s! lifetime_ms:n", sandboxes_serve_keep },
	{ "name", "sandbox:s! name:s!", sandboxes_serve_name },
	{ "release", "sandbox:s! dirty:b", sandboxes_serve_release },
	{ "collect", "sandbox:s! leaf:n! goes_on:b", sandboxes_serve_collect },
	{ "survey", "sandbox:s!", sandboxes_serve_survey },
	{ "attach", "sandbox:s!", sandboxes_serve_attach },
	{ "http", "sandbox:s!", sandboxes_serve_sidecar },
	{ "tls", "sandbox:s!", sandboxes_serve_sidecar },
	{ "destroy", "sandbox:s!", sandboxes_serve_destroy },
	{ "sandboxes", "", sandboxes_serve_list },
	{ "pool_warm", BUCKET_SHAPE "count:n!", acquire_serve_warm },
	{ "pool_status", "", acquire_serve_status },
	{ "pool_drain", "", acquire_serve_drain },
	{ "policy_put", "name:s!", policies_serve_put },
	{ "policy_get", "name:s!", policies_serve_get },
	{ "policy_remove", "name:s!", policies_serve_remove },
	{ "policies", "", policies_serve_list },
	{ "reload_targets", "policy:s!", reload_serve_targets },
	{ "reload_owners", "policy:s!", reload_serve_owners },
	{ "reload", "policy:s! workspace:s!", reload_serve },
	{ "retire", "", tenure_serve_retire },
	{ "tail", TAIL_SHAPE, tail_serve },
	{ "metrics", "", metrics_serve },
	{ "open", "", serve_open },
	{ NULL },
};

static void on_message(void *owner, struct message *request)
{
	struct peer *peer = owner;

	channel_route(peer->channel, routes, request);
}

static void on_closed(void *owner)
{
	struct peer *peer = owner;
	struct agent *agent = peer->agent;
	bool first = peer->first;

	/* Stopping first spares the workers a reset. */
	if (first)
		agent->stop(agent);
	peer_free(peer);
}

static void on_drained(void *owner)
{
	tail_wake(owner);
}

static int adopt(struct agent *agent, int fd, const struct identity *identity, struct peer **out,
		 struct sbx_error *err)
{
	static const struct channel_handlers handlers = { on_message, on_closed, on_drained };
	struct peer *peer;
	struct wire_guard *guard;
	int ret = conn_quota_enter(&agent->conn_quotas, identity->uid, &guard, err);

	if (ret)
		return ret;
	peer = calloc(1, sizeof(*peer));
	if (peer && !identity_copy(&peer->identity, identity))
		peer->channel = channel_new(agent->loop, fd, &handlers, peer);
	if (!peer || !peer->channel) {
		if (peer)
			identity_done(&peer->identity);
		free(peer);
		conn_quota_leave(guard);
		return error_memory(err);
	}
	channel_guard(peer->channel, guard);
	peer->guard = guard;
	peer->agent = agent;
	DL_APPEND(agent->peers, peer);
	*out = peer;
	return 0;
}

static void set_reason(struct json_object *hello, const char *key, const struct sbx_error *err)
{
	if (err->code)
		field_set(hello, key, message_error(NULL, err));
}

static void greet(struct peer *peer)
{
	const struct agent *agent = peer->agent;
	const struct host *host = &agent->env.host;
	struct json_object *hello = message_new("hello");

	field_set_number(hello, "protocol", PROTOCOL_VERSION);
	field_set_text(hello, "version", SBX_VERSION);
	field_set_text(hello, "enforcer", host->enforcer);
	field_set_number(hello, "landlock_abi", host->landlock_abi);
	field_set_number(hello, "limits", host->limits);
	field_set_flag(hello, "reports", agent->enforcer->denials_fd >= 0 || host->supervises);
	field_set_flag(hello, "supervisor", host->supervises);
	field_set_flag(hello, "user_namespace", agent->env.user_namespace);
	set_reason(hello, "passed_over", &agent->passed_over);
	set_reason(hello, "no_supervisor", &agent->no_supervisor);
	set_reason(hello, "no_cgroups", &agent->no_cgroups);
	set_reason(hello, "no_limits", &agent->env.cgroups.no_controllers);
	tenure_describe(agent, hello);
	channel_send(peer->channel, hello);
}

/* Takes IDENTITY. */
static int welcome(struct agent *agent, int fd, struct identity *identity, struct sbx_error *err)
{
	struct peer *peer = NULL;
	int ret = adopt(agent, fd, identity, &peer, err);

	identity_done(identity);
	if (!peer)
		return ret;
	peer->first = agent->private;
	greet(peer);
	return 0;
}

int peer_accept(struct agent *agent, int fd, struct sbx_error *err)
{
	struct identity identity = { 0 };
	enum admission whom = agent->env.user_namespace ? ADMIT_OWNER : ADMIT_ALL;

	if (agent->per_user)
		whom = ADMIT_UNCONFINED_OWNER;
	return admit(fd, whom, &identity, err) ?: welcome(agent, fd, &identity, err);
}

int peer_adopt_first(struct agent *agent, int fd, struct sbx_error *err)
{
	struct identity identity = { 0 };
	pid_t pid;
	int ret =
		fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ? -errno : identity_of_peer(fd, &identity, &pid);

	if (ret)
		return error_system(err, ret, "cannot identify the caller");
	return welcome(agent, fd, &identity, err);
}

void peer_free(struct peer *peer)
{
	if (peer->acquire.bucket)
		pool_cancel(&peer->acquire);
	while (peer->leases)
		lease_release(peer->leases, RELEASE_CLEAN);
	reader_close(&peer->reader);
	json_object_put(peer->waiting);
	channel_free(peer->channel);
	conn_quota_leave(peer->guard);
	identity_done(&peer->identity);
	peer->agent->tenure.busy_us = clock_now_us();
	DL_DELETE(peer->agent->peers, peer);
	free(peer);
}
