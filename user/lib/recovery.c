// SPDX-License-Identifier: MIT
#include "lib/recovery.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system.h"
#include "rules/floor.h"
#include "workspace/owner.h"

#define END_WAIT_MS 30000
/* For a sandbox that is ending anyway, since its client or its agent has. */
#define GRACE_MS 2000
#define SWEEP_STAMP "swept"
#define SWEEP_INTERVAL_S 60
#define SPARE_LIFE_US (3600ULL * 1000000)

DEFINE_CLEANUP(struct sbx_client *, sbx_disconnect)
#define auto_client auto_cleanup(sbx_disconnect_ptr)

/* Returns CLIENT, or a new one that OWN gets too, or NULL. */
static struct sbx_client *find_agent(struct sbx_client *client, struct json_object *record,
				     struct sbx_client **own)
{
	/* If the user's own agent was killed, the next one takes a running sandbox over. */
	const struct sbx_connect_opts opts = {
		.size = sizeof(opts),
		.flags = workspace_is(record, STATE_RUNNING) ? SBX_CONNECT_START : 0,
		.socket = field_text(record, "socket"),
	};

	if (!opts.socket || (client && client->socket && !strcmp(client->socket, opts.socket)))
		return client;
	sbx_connect(&opts, own, NULL);
	return *own;
}

/* An idle worker has no ID to destroy it by, until it is leased. */
static void lease_spare(struct sbx_client *agent, const struct store_entry *stored)
{
	struct json_object *request = sandbox_request("acquire", stored->id);

	field_set_text(request, "key", field_text(stored->record, "bucket"));
	field_set_text(request, "policy", "");
	field_set_text(request, "workspace", field_text(stored->record, "origin"));
	field_set_flag(request, "keep", true);
	field_set_number(request, "lifetime_ms", GRACE_MS);
	link_call(&agent->agent, request, -1, "lease", NULL, NULL);
}

static bool may_run(struct json_object *record)
{
	return !workspace_is(record, STATE_KEPT) &&
	       (!workspace_is(record, STATE_RUNNING) || owner_find(record) != OWNER_GONE);
}

int recovery_end(struct sbx_client *client, const struct store_entry *stored, struct sbx_error *err)
{
	auto_client struct sbx_client *own = NULL;
	struct sbx_client *agent =
		may_run(stored->record) ? find_agent(client, stored->record, &own) : NULL;

	if (agent && workspace_is(stored->record, STATE_SPARE))
		lease_spare(agent, stored);
	if (agent)
		link_call(&agent->agent, sandbox_request("destroy", stored->id), -1, "done", NULL,
			  NULL);
	if (owner_await(stored->record, true, END_WAIT_MS))
		return 0;
	return error_set(err, SBX_ERR_TIMEOUT, "sandbox %s does not end", stored->id);
}

int recovery_discard(struct sbx_client *client, struct store_entry *stored, struct sbx_error *err)
{
	return recovery_end(client, stored, err) ?: workspace_discard(stored, err);
}

int recovery_open(struct sbx_client *client, const char *id, struct store_entry *stored,
		  struct sbx_error *err)
{
	int ret = store_entry_open(STORE_DIR_WORKSPACES, id, STORE_ENTRY_WAIT, stored, err);

	if (ret || workspace_is(stored->record, STATE_RUNNING) ||
	    workspace_is(stored->record, STATE_KEPT))
		return ret;
	if (workspace_is(stored->record, STATE_STARTING))
		recovery_discard(client, stored, NULL);
	return error_set(err, SBX_ERR_NOT_FOUND, "workspace %s has never been used", id);
}

int recovery_open_overlay(struct sbx_client *client, const char *id, const char *verb,
			  struct store_entry *stored, struct sbx_error *err)
{
	int ret =
		recovery_open(client, id, stored, err) ?: workspace_need_overlay(stored, verb, err);
	struct workspace workspace;

	if (ret)
		return ret;
	workspace = workspace_of(stored);
	return overlay_provider.discard(&workspace, err);
}

int frozen_take(struct sbx_sandbox *sandbox, struct frozen *frozen, struct sbx_error *err)
{
	auto_connection struct connection *conn = NULL;
	int ret = link_open(&sandbox->worker, &conn, err);

	if (ret)
		return ret;
	/* Closing the connection thaws the sandbox, so it must not be reused. */
	conn->spoiled = true;
	ret = connection_call(conn, message_new("freeze"), -1, "done", NULL, err);
	if (!ret)
		frozen->conn = take_ptr(&conn);
	return ret;
}

void frozen_done(struct frozen *frozen)
{
	if (frozen->conn)
		connection_put(frozen->conn);
	sbx_release(frozen->own_sandbox);
	sbx_disconnect(frozen->own_client);
	*frozen = (struct frozen){ 0 };
}

int recovery_freeze(struct sbx_client *client, const struct store_entry *stored,
		    struct frozen *frozen, struct sbx_error *err)
{
	struct sbx_client *agent;
	int ret;

	if (!may_run(stored->record))
		return 0;
	agent = find_agent(client, stored->record, &frozen->own_client);
	if (agent && !sandbox_attach(agent, stored->id, &frozen->own_sandbox, NULL)) {
		ret = frozen_take(frozen->own_sandbox, frozen, err);
		if (ret != -ECONNRESET)
			return ret;
	}
	if (owner_await(stored->record, false, GRACE_MS))
		return 0;
	ret = error_set(err, SBX_ERR_UNAVAILABLE,
			"sandbox %s runs, and its agent cannot be reached", stored->id);
	error_hint(err, "`sbxctl destroy %s` ends it and keeps its changes", stored->id);
	return ret;
}

int recovery_temporaries(struct sbx_sandbox *sandbox, struct temporaries *folders,
			 struct sbx_error *err)
{
	for (int i = 0; i < TEMPORARY_COUNT; i++) {
		struct json_object *request = message_new("folder");
		auto_message struct message reply = { 0 };
		int ret;

		field_set_text(request, "path", floor_folders[i]);
		ret = link_call(&sandbox->worker, request, -1, "folder", &reply, err);
		if (ret && ret != -ENOENT)
			return ret;
		if (!ret && reply.fd_count)
			folders->fds[i] = take_fd(&reply.fds[0]);
	}
	return 0;
}

static bool is_left_over(struct json_object *record)
{
	if (workspace_is(record, STATE_SPARE))
		return clock_wall_us() - field_number(record, "time_us") > SPARE_LIFE_US;
	return workspace_is(record, STATE_STARTING) ||
	       (workspace_is(record, STATE_RUNNING) && !field_text(record, RESTORING) &&
		owner_find(record) == OWNER_GONE);
}

/* What fails stays for the next sweep, and the list shows it. */
static int sweep_one(const char *id, struct json_object *record, void *client)
{
	auto_store_entry struct store_entry stored = { 0 };

	if ((record && !is_left_over(record)) ||
	    store_entry_open_any(STORE_DIR_WORKSPACES, id, STORE_ENTRY_IF_FREE, &stored, NULL))
		return 0;
	if (stored.bare)
		store_entry_remove(&stored, NULL);
	else if (!is_left_over(stored.record))
		return 0;
	else if (workspace_is(stored.record, STATE_RUNNING))
		workspace_release(&stored, NULL, NULL);
	else
		recovery_discard(client, &stored, NULL);
	return 0;
}

static bool sweep_is_due(void)
{
	auto_close int dir_fd = store_dir_open(STORE_DIR_WORKSPACES, false, NULL, NULL);
	auto_close int fd = -1;
	struct stat st;

	if (dir_fd < 0 || (!fstatat(dir_fd, SWEEP_STAMP, &st, 0) &&
			   clock_wall_us() / 1000000 - st.st_mtime < SWEEP_INTERVAL_S))
		return false;
	fd = openat(dir_fd, SWEEP_STAMP, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	futimens(fd, NULL);
	return true;
}

void recovery_sweep(struct sbx_client *client, bool if_due)
{
	if (!if_due || sweep_is_due())
		store_dir_visit(STORE_DIR_WORKSPACES, sweep_one, client, NULL);
}

struct spares {
	struct sbx_client *client;
	const char *snapshot;
};

static int drop_spare(const char *id, struct json_object *record, void *context)
{
	const struct spares *spares = context;
	auto_store_entry struct store_entry stored = { 0 };

	if (workspace_is(record, STATE_SPARE) &&
	    (!spares->snapshot ||
	     !strcmp(field_text(record, "snapshot") ?: "", spares->snapshot)) &&
	    !store_entry_open(STORE_DIR_WORKSPACES, id, STORE_ENTRY_IF_FREE, &stored, NULL) &&
	    workspace_is(stored.record, STATE_SPARE))
		recovery_discard(spares->client, &stored, NULL);
	return 0;
}

void recovery_drop_spares(struct sbx_client *client, const char *snapshot)
{
	store_dir_visit(STORE_DIR_WORKSPACES, drop_spare, &(struct spares){ client, snapshot },
			NULL);
}
