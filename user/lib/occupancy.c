// SPDX-License-Identifier: MIT
#include "lib/occupancy.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system.h"
#include "enforcer/floor.h"
#include "pool/workspace/occupant.h"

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
	const struct sbx_connect_opts opts = { .size = sizeof(opts),
					       .socket = field_text(record, "socket") };

	if (!opts.socket || (client && client->socket && !strcmp(client->socket, opts.socket)))
		return client;
	sbx_connect(&opts, own, NULL);
	return *own;
}

/* An idle worker has no ID to destroy it by, until it is leased. */
static void lease_spare(struct sbx_client *agent, const struct slot *slot)
{
	struct json_object *request = sandbox_request("acquire", slot->id);

	field_set_text(request, "key", field_text(slot->record, "bucket"));
	field_set_text(request, "policy", "");
	field_set_text(request, "workspace", field_text(slot->record, "origin"));
	field_set_flag(request, "keep", true);
	field_set_number(request, "lifetime_ms", GRACE_MS);
	link_call(&agent->agent, request, -1, "lease", NULL, NULL);
}

static bool may_run(struct json_object *record)
{
	return !workspace_is(record, STATE_KEPT) &&
	       (!workspace_is(record, STATE_RUNNING) || occupant_find(record) != OCCUPANT_GONE);
}

int occupancy_end(struct sbx_client *client, const struct slot *slot, struct sbx_error *err)
{
	auto_client struct sbx_client *own = NULL;
	struct sbx_client *agent =
		may_run(slot->record) ? find_agent(client, slot->record, &own) : NULL;

	if (agent && workspace_is(slot->record, STATE_SPARE))
		lease_spare(agent, slot);
	if (agent)
		link_call(&agent->agent, sandbox_request("destroy", slot->id), -1, "done", NULL,
			  NULL);
	if (occupant_await(slot->record, true, END_WAIT_MS))
		return 0;
	return error_set(err, SBX_ERR_TIMEOUT, "sandbox %s does not end", slot->id);
}

int occupancy_discard(struct sbx_client *client, struct slot *slot, struct sbx_error *err)
{
	return occupancy_end(client, slot, err) ?: workspace_discard(slot, err);
}

int occupancy_open(struct sbx_client *client, const char *id, struct slot *slot,
		   struct sbx_error *err)
{
	int ret = slot_open(SHELF_WORKSPACES, id, SLOT_WAIT, slot, err);

	if (ret || workspace_is(slot->record, STATE_RUNNING) ||
	    workspace_is(slot->record, STATE_KEPT))
		return ret;
	if (workspace_is(slot->record, STATE_STARTING))
		occupancy_discard(client, slot, NULL);
	return error_set(err, SBX_ERR_NOT_FOUND, "workspace %s has never been used", id);
}

int occupancy_open_overlay(struct sbx_client *client, const char *id, const char *verb,
			   struct slot *slot, struct sbx_error *err)
{
	int ret = occupancy_open(client, id, slot, err) ?: workspace_need_overlay(slot, verb, err);
	struct workspace workspace;

	if (ret)
		return ret;
	workspace = workspace_of(slot);
	return overlay_provider.discard(&workspace, err);
}

int frozen_take(struct sbx_sandbox *sandbox, struct frozen *frozen, struct sbx_error *err)
{
	auto_line struct line *line = NULL;
	int ret = link_open(&sandbox->worker, &line, err);

	if (ret)
		return ret;
	/* Closing it is what thaws. */
	line->spoiled = true;
	ret = line_call(line, message_new("freeze"), -1, "done", NULL, err);
	if (!ret)
		frozen->line = take_ptr(&line);
	return ret;
}

void frozen_done(struct frozen *frozen)
{
	if (frozen->line)
		line_put(frozen->line);
	sbx_release(frozen->own_sandbox);
	sbx_disconnect(frozen->own_client);
	*frozen = (struct frozen){ 0 };
}

int occupancy_freeze(struct sbx_client *client, const struct slot *slot, struct frozen *frozen,
		     struct sbx_error *err)
{
	struct sbx_client *agent;
	int ret;

	if (!may_run(slot->record))
		return 0;
	agent = find_agent(client, slot->record, &frozen->own_client);
	if (agent && !sandbox_attach(agent, slot->id, &frozen->own_sandbox, NULL)) {
		ret = frozen_take(frozen->own_sandbox, frozen, err);
		if (ret != -ECONNRESET)
			return ret;
	}
	if (occupant_await(slot->record, false, GRACE_MS))
		return 0;
	ret = error_set(err, SBX_ERR_UNAVAILABLE,
			"sandbox %s runs, and its agent cannot be reached", slot->id);
	error_hint(err, "`sbxctl destroy %s` ends it and keeps its changes", slot->id);
	return ret;
}

int occupancy_temporaries(struct sbx_sandbox *sandbox, struct temporaries *folders,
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
		occupant_find(record) == OCCUPANT_GONE);
}

/* What fails stays for the next sweep, and the list shows it. */
static int sweep_one(const char *id, struct json_object *record, void *client)
{
	auto_slot struct slot slot = { 0 };

	if ((record && !is_left_over(record)) ||
	    slot_open_any(SHELF_WORKSPACES, id, SLOT_IF_FREE, &slot, NULL))
		return 0;
	if (slot.bare)
		slot_remove(&slot, NULL);
	else if (!is_left_over(slot.record))
		return 0;
	else if (workspace_is(slot.record, STATE_RUNNING))
		workspace_release(&slot, NULL, NULL);
	else
		occupancy_discard(client, &slot, NULL);
	return 0;
}

static bool take_turn(void)
{
	auto_close int shelf = shelf_open(SHELF_WORKSPACES, false, NULL, NULL);
	auto_close int fd = -1;
	struct stat st;

	if (shelf < 0 || (!fstatat(shelf, SWEEP_STAMP, &st, 0) &&
			  clock_wall_us() / 1000000 - st.st_mtime < SWEEP_INTERVAL_S))
		return false;
	fd = openat(shelf, SWEEP_STAMP, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	futimens(fd, NULL);
	return true;
}

void occupancy_sweep(struct sbx_client *client, bool if_due)
{
	if (!if_due || take_turn())
		shelf_visit(SHELF_WORKSPACES, sweep_one, client, NULL);
}

struct spares {
	struct sbx_client *client;
	const char *snapshot;
};

static int drop_spare(const char *id, struct json_object *record, void *context)
{
	const struct spares *spares = context;
	auto_slot struct slot slot = { 0 };

	if (workspace_is(record, STATE_SPARE) &&
	    (!spares->snapshot ||
	     !strcmp(field_text(record, "snapshot") ?: "", spares->snapshot)) &&
	    !slot_open(SHELF_WORKSPACES, id, SLOT_IF_FREE, &slot, NULL) &&
	    workspace_is(slot.record, STATE_SPARE))
		occupancy_discard(spares->client, &slot, NULL);
	return 0;
}

void occupancy_drop_spares(struct sbx_client *client, const char *snapshot)
{
	shelf_visit(SHELF_WORKSPACES, drop_spare, &(struct spares){ client, snapshot }, NULL);
}
