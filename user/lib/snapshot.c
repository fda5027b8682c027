// SPDX-License-Identifier: MIT
/* Snapshots and fork. */
#include <fcntl.h>
#include <string.h>

#include "base/system.h"
#include "lib/listing.h"
#include "lib/machine.h"
#include "lib/names.h"
#include "lib/provision.h"
#include "lib/restore.h"
#include "protocol/machine.h"
#include "workspace/overlay/overlay.h"
#include "workspace/tree.h"

int snapshot_open_source(struct sbx_client *client, const char *id, const char *verb,
			 struct store_entry *stored, struct sbx_error *err)
{
	int ret = recovery_open_overlay(client, id, verb, stored, err);

	if (ret != -ENOENT)
		return ret;
	ret = error_set(err, SBX_ERR_NOT_FOUND,
			"%s needs an overlay, and there is none for \"%.64s\"", verb, id);
	error_hint(err, "`sbxctl create --workspace overlay` makes a sandbox with one");
	return ret;
}

int sbx_snapshot(struct sbx_sandbox *sandbox, char **name, struct sbx_error *err)
{
	auto_store_entry struct store_entry stored = { 0 };
	auto_cleanup(snapshot_done) struct snapshot snapshot = { 0 };
	auto_temporaries struct temporaries folders = TEMPORARIES_CLOSED;
	auto_paused struct paused paused = PAUSED_NOTHING;
	auto_frozen struct frozen frozen = { 0 };
	auto_free char *id = malloc(sizeof(snapshot.stored.id));
	int ret =
		id ? snapshot_open_source(sandbox->client, sandbox->id, "a snapshot", &stored, err)
		   : error_memory(err);

	ret = ret ?: store_entry_make(STORE_DIR_SNAPSHOTS, &snapshot.stored, err);
	ret = ret ?: recovery_temporaries(sandbox, &folders, err);
	ret = ret ?: machine_save(sandbox, snapshot.stored.fd, &paused, err);
	ret = ret ?: frozen_take(sandbox, &frozen, err);
	ret = ret ?: snapshot_fill(&snapshot, &stored, &folders, err);
	if (!ret)
		*name = memcpy(take_ptr(&id), snapshot.stored.id, sizeof(snapshot.stored.id));
	return ret;
}

static int list_one(const char *id, struct json_object *record, void *list)
{
	auto_store_entry struct store_entry stored = { 0 };
	struct json_object *json;

	/* Skips a snapshot that is still being taken, or is being removed. */
	if (!record &&
	    (store_entry_open_any(STORE_DIR_SNAPSHOTS, id, STORE_ENTRY_IF_FREE, &stored, NULL) ||
	     stored.bare))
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
	return listing_make(STORE_DIR_SNAPSHOTS, list_one, json, err);
}

int sbx_snapshot_remove(const char *snapshot, struct sbx_error *err)
{
	auto_store_entry struct store_entry stored = { 0 };
	int ret =
		store_entry_open_any(STORE_DIR_SNAPSHOTS, snapshot, STORE_ENTRY_WAIT, &stored, err)
			?: store_entry_remove(&stored, err);

	if (!ret)
		recovery_drop_spares(NULL, snapshot);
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

/* The temporary folders go straight from one sandbox to the other, so it stays frozen till then. */
static int start_copy(struct sbx_sandbox *sandbox, const struct store_entry *source,
		      struct store_entry *stored, struct sandbox_order *order,
		      struct sbx_sandbox **out, struct sbx_error *err)
{
	auto_temporaries struct temporaries folders = TEMPORARIES_CLOSED;
	auto_policy_handle struct sbx_policy *policy = NULL;
	auto_paused struct paused paused = PAUSED_NOTHING;
	auto_frozen struct frozen frozen = { 0 };
	int ret = provision_reopen_policy(sandbox->client, source->record, &policy, err);

	if (!ret)
		ret = workspace_make(&overlay_provider, workspace_of(source).origin,
				     sandbox->client->socket, stored, err);
	ret = ret ?: recovery_temporaries(sandbox, &folders, err);
	ret = ret ?: machine_save(sandbox, stored->fd, &paused, err);
	ret = ret ?: frozen_take(sandbox, &frozen, err);
	ret = ret ?: overlay_copy(source->fd, stored->fd, OVERLAY_LAYER, err);
	ret = ret ?: machine_share(stored->fd, stored->fd, OVERLAY_LAYER, err);
	ret = ret ?: tree_remove(stored->fd, MACHINE_FOLDER, err);
	return ret ?: provision_start_in(policy, stored, order, &folders, out, err);
}

int sbx_fork(struct sbx_sandbox *sandbox, const struct sbx_sandbox_opts *opts,
	     struct sbx_sandbox **copy, struct sbx_error *err)
{
	struct sandbox_order order = { 0 };
	auto_store_entry struct store_entry source = { 0 };
	auto_store_entry struct store_entry stored = { 0 };
	int ret = sandbox_take_order(&order, opts, true, err);

	if (!ret && (order.opts.workspace || order.opts.snapshot))
		return error_set(err, SBX_ERR_INVALID,
				 "a fork takes its workspace from its sandbox");
	ret = ret ?: names_check_new(sandbox->client, order.opts.name, err);
	ret = ret ?: snapshot_open_source(sandbox->client, sandbox->id, "a fork", &source, err);
	ret = ret ?: start_copy(sandbox, &source, &stored, &order, copy, err);
	if (ret && stored.path)
		recovery_discard(sandbox->client, &stored, NULL);
	return ret;
}
