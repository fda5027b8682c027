// SPDX-License-Identifier: MIT
/* Snapshots, restore and fork. */
#include <fcntl.h>
#include <string.h>

#include "base/system.h"
#include "lib/listing.h"
#include "lib/provision.h"
#include "pool/workspace/occupant.h"
#include "pool/workspace/overlay.h"

#define NEXT_LAYER OVERLAY_LAYER ".next"

static int open_overlay(struct sbx_client *client, const char *id, const char *verb,
			struct slot *slot, struct sbx_error *err)
{
	int ret = occupancy_open(client, id, slot, err);

	if (ret != -ENOENT)
		return ret ?: workspace_need_overlay(slot, verb, err);
	ret = error_set(err, SBX_ERR_NOT_FOUND,
			"%s needs an overlay, and there is none for \"%.64s\"", verb, id);
	error_hint(err, "`sbxctl create --workspace overlay` makes a sandbox with one");
	return ret;
}

int sbx_snapshot(struct sbx_sandbox *sandbox, char **name, struct sbx_error *err)
{
	auto_slot struct slot slot = { 0 };
	auto_cleanup(snapshot_done) struct snapshot snapshot = SNAPSHOT_UNBEGUN;
	auto_temporaries struct temporaries folders = TEMPORARIES_CLOSED;
	auto_frozen struct frozen frozen = { 0 };
	auto_free char *id = malloc(sizeof(snapshot.slot.id));
	int ret = id ? open_overlay(sandbox->client, sandbox->id, "a snapshot", &slot, err)
		     : error_memory(err);

	ret = ret ?: snapshot_begin(&snapshot, err);
	ret = ret ?: occupancy_temporaries(sandbox, &folders, err);
	ret = ret ?: frozen_take(sandbox, &frozen, err);
	ret = ret ?: snapshot_fill(&snapshot, &slot, &folders, err);
	if (!ret)
		*name = memcpy(take_ptr(&id), snapshot.slot.id, sizeof(snapshot.slot.id));
	return ret;
}

static int list_one(const char *id, struct json_object *record, void *list)
{
	auto_slot struct slot slot = { 0 };
	struct json_object *json;

	/* One that is being taken or removed is none yet, or none any more. */
	if (!record && (slot_open_any(SHELF_SNAPSHOTS, id, SLOT_IF_FREE, &slot, NULL) || slot.bare))
		return 0;
	json = listing_add(list, record);
	field_set_text(json, "snapshot", id);
	field_set_escaped(json, "sandbox", field_text(record, "sandbox") ?: "");
	field_set_number(json, "version", field_number(record, "version"));
	field_set_number(json, "bytes", field_number(record, "bytes"));
	return 0;
}

int sbx_snapshot_list(char **json, struct sbx_error *err)
{
	return listing_make(SHELF_SNAPSHOTS, list_one, json, err);
}

int sbx_snapshot_remove(const char *snapshot, struct sbx_error *err)
{
	auto_slot struct slot slot = { 0 };
	int ret = slot_open_any(SHELF_SNAPSHOTS, snapshot, SLOT_WAIT, &slot, err)
			  ?: slot_remove(&slot, err);

	if (!ret)
		occupancy_drop_spares(NULL, snapshot);
	return ret;
}

int sbx_snapshot_quota(uint64_t bytes, char **text, struct sbx_error *err)
{
	auto_json struct json_object *json = json_object_new_object();
	uint64_t quota, used;
	int ret = snapshot_quota(bytes, &quota, &used, err);

	if (ret)
		return ret;
	field_set_number(json, "quota", quota);
	field_set_number(json, "used", used);
	return listing_give(json, text, err);
}

static int reopen_policy(struct sbx_client *client, struct json_object *record,
			 struct sbx_policy **out, struct sbx_error *err)
{
	const struct sbx_policy_opts opts = {
		.size = sizeof(opts),
		.flags = resolution_noted_flags(record),
		.policy = field_text(record, "policy") ?: "",
		.workspace = field_text(record, "origin") ?: "",
	};

	return sbx_policy_open(client, &opts, out, err);
}

/* The temporary folders go straight from one sandbox to the other, so it stays frozen till then. */
static int start_copy(struct sbx_sandbox *sandbox, const struct slot *source, struct slot *slot,
		      struct sandbox_order *order, struct sbx_sandbox **out, struct sbx_error *err)
{
	auto_temporaries struct temporaries folders = TEMPORARIES_CLOSED;
	auto_policy_handle struct sbx_policy *policy = NULL;
	auto_frozen struct frozen frozen = { 0 };
	int ret = reopen_policy(sandbox->client, source->record, &policy, err);

	ret = ret
		      ?: workspace_make(&overlay_provider, workspace_of(source).origin,
					sandbox->client->socket, slot, err);
	ret = ret ?: occupancy_temporaries(sandbox, &folders, err);
	ret = ret ?: frozen_take(sandbox, &frozen, err);
	ret = ret ?: overlay_copy(source->fd, slot->fd, OVERLAY_LAYER, UINT64_MAX, NULL, err);
	return ret ?: provision_occupy(policy, slot, order, &folders, out, err);
}

int sbx_fork(struct sbx_sandbox *sandbox, const struct sbx_sandbox_opts *opts,
	     struct sbx_sandbox **copy, struct sbx_error *err)
{
	struct sandbox_order order = { 0 };
	auto_slot struct slot source = { 0 };
	auto_slot struct slot slot = { 0 };
	int ret = sandbox_take_order(&order, opts, true, err);

	if (!ret && (order.opts.workspace || order.opts.snapshot))
		return error_set(err, SBX_ERR_INVALID,
				 "a fork takes its workspace from its sandbox");
	ret = ret ?: open_overlay(sandbox->client, sandbox->id, "a fork", &source, err);
	ret = ret ?: start_copy(sandbox, &source, &slot, &order, copy, err);
	if (ret && slot.path)
		occupancy_discard(sandbox->client, &slot, NULL);
	return ret;
}

/* In one step, so that a crash leaves the old layer or the new. */
static int swap_layers(struct slot *slot, struct sbx_error *err)
{
	struct workspace workspace = workspace_of(slot);
	int ret = overlay_provider.discard(&workspace, err);

	if (!ret && renameat2(slot->fd, NEXT_LAYER, slot->fd, OVERLAY_LAYER, RENAME_EXCHANGE) < 0)
		return error_system(err, errno, "cannot replace the layer in %s", slot->path);
	return ret;
}

static int restart(struct sbx_policy *policy, struct slot *slot, const struct temporaries *folders,
		   struct sbx_error *err)
{
	uint64_t ends_ms = field_number(slot->record, "ends_ms"), now_ms = clock_wall_us() / 1000;
	struct sandbox_order order = { .keep = true };
	auto_sandbox struct sbx_sandbox *sandbox = NULL;
	int ret = occupancy_end(policy->client, slot, err);

	if (ret)
		return ret;
	order.opts.lifetime_ms = ends_ms > now_ms ? ends_ms - now_ms : ends_ms != 0;
	/* Until the new worker is known, no sweep may take the workspace for abandoned. */
	occupant_note(slot->record, 0);
	ret = workspace_enter(slot, STATE_RUNNING, err) ?: swap_layers(slot, err);
	ret = ret ?: provision_occupy(policy, slot, &order, folders, &sandbox, err);
	if (ret && !occupancy_end(policy->client, slot, NULL))
		workspace_enter(slot, STATE_KEPT, NULL);
	return ret;
}

static int check_restorable(const struct slot *slot, struct sbx_error *err)
{
	uint64_t ends_ms = field_number(slot->record, "ends_ms");

	if (!field_flag(slot->record, "created"))
		return error_set(err, SBX_ERR_INVALID, "only a created sandbox can be restored");
	if (ends_ms && ends_ms <= clock_wall_us() / 1000)
		return error_set(err, SBX_ERR_INVALID, "the lifetime of sandbox %s is over",
				 slot->id);
	return 0;
}

/* Whatever can fail for want of room or of a policy comes before the sandbox is ended. */
int sbx_restore(struct sbx_client *client, const char *id, const char *name, struct sbx_error *err)
{
	auto_temporaries struct temporaries folders = TEMPORARIES_CLOSED;
	auto_policy_handle struct sbx_policy *policy = NULL;
	auto_slot struct slot slot = { 0 };
	auto_slot struct slot snapshot = { 0 };
	int ret = open_overlay(client, id, "a restore", &slot, err) ?: check_restorable(&slot, err);

	ret = ret ?: snapshot_open(name, workspace_of(&slot).origin, &snapshot, err);
	ret = ret ?: temporaries_open(snapshot.fd, &folders, err);
	ret = ret ?: reopen_policy(client, slot.record, &policy, err);
	if (ret)
		return ret;
	ret = tree_remove(slot.fd, NEXT_LAYER, err)
		      ?: overlay_copy(snapshot.fd, slot.fd, NEXT_LAYER, UINT64_MAX, NULL, err);
	ret = ret ?: restart(policy, &slot, &folders, err);
	tree_remove(slot.fd, NEXT_LAYER, NULL);
	return ret;
}
