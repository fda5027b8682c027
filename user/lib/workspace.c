// SPDX-License-Identifier: MIT
/* The public calls on a workspace that has started. */
#include <string.h>

#include "base/system.h"
#include "base/text.h"
#include "lib/listing.h"
#include "lib/recovery.h"
#include "lib/result.h"
#include "workspace/disk_reserve.h"
#include "workspace/overlay/apply.h"
#include "workspace/overlay/overlay.h"
#include "workspace/overlay/patch.h"
#include "workspace/overlay/rules.h"
#include "workspace/owner.h"
#include "workspace/waiting.h"

static int release(struct sbx_client *client, const char *id, struct json_object **report,
		   struct sbx_error *err)
{
	auto_store_entry struct store_entry stored = { 0 };
	int ret = recovery_open(client, id, &stored, err);

	/* With a store that cannot be used, there is no workspace in it either. */
	if (client && ret && (ret == -ENOENT || storage_find(NULL, NULL)))
		return link_call(&client->agent, sandbox_request("destroy", id), -1, "done", NULL,
				 err);
	if (ret && storage_find(NULL, NULL))
		return error_set(err, SBX_ERR_NOT_FOUND, "there is no workspace \"%.64s\"", id);
	return ret ?: recovery_end(client, &stored, err) ?: workspace_release(&stored, report, err);
}

int sbx_workspace_release(struct sbx_client *client, const char *id, char **json,
			  struct sbx_error *err)
{
	auto_json struct json_object *report = NULL;

	return release(client, id, &report, err) ?: listing_give(report, json, err);
}

int sbx_finish(struct sbx_sandbox *sandbox, struct sbx_result *result, struct sbx_error *err)
{
	auto_json struct json_object *report = NULL;
	int ret;

	sandbox->owns_workspace = false;
	ret = release(sandbox->client, sandbox->id, &report, err);
	if (!ret && result)
		result_set_workspace(result, report);
	return ret;
}

int sbx_workspace_discard(struct sbx_client *client, const char *id, struct sbx_error *err)
{
	auto_store_entry struct store_entry stored = { 0 };

	return store_entry_open_any(STORE_DIR_WORKSPACES, id, STORE_ENTRY_WAIT, &stored, err)
		       ?: recovery_discard(client, &stored, err);
}

static int list_one(const char *id, struct json_object *record, void *list)
{
	struct json_object *json = listing_add(list, record);
	const char *state = field_text(record, "state");

	/* Its release failed, or is under way. */
	if (workspace_is(record, STATE_RUNNING) && owner_find(record) == OWNER_GONE)
		state = field_text(record, RESTORING) ? RESTORING : "ended";
	field_set_text(json, "id", id);
	field_set(json, "name", json_object_get(field_get(record, "name", json_type_string)));
	field_set_escaped(json, "kind", field_text(record, "kind") ?: "unknown");
	field_set_escaped(json, "state", state ?: "damaged");
	return 0;
}

int sbx_workspace_list(char **json, struct sbx_error *err)
{
	recovery_sweep(NULL, false);
	return listing_make(STORE_DIR_WORKSPACES, list_one, json, err);
}

/* An overlay whose sandbox is frozen or has ended. */
struct inspection {
	struct store_entry stored;
	struct workspace workspace;
	struct frozen frozen;
	struct overlay_folders folders;
	struct changes changes;
};

static void inspection_done(struct inspection *inspection)
{
	changes_done(&inspection->changes);
	overlay_close(&inspection->folders);
	frozen_done(&inspection->frozen);
	store_entry_close(&inspection->stored);
}
#define auto_inspection auto_cleanup(inspection_done)

static int inspect(struct sbx_client *client, const char *id, const char *verb,
		   struct inspection *inspection, struct sbx_error *err)
{
	struct store_entry *stored = &inspection->stored;
	int ret = recovery_open_overlay(client, id, verb, stored, err);

	if (ret)
		return ret;
	inspection->workspace = workspace_of(stored);
	ret = overlay_open(&inspection->workspace, &inspection->folders, err);
	return ret ?: recovery_freeze(client, stored, &inspection->frozen, err);
}

/* Listing changes nothing, so it goes ahead without a freeze if no agent can be reached. */
static int list_changes(struct sbx_client *client, const char *id, struct inspection *inspection,
			struct sbx_error *err)
{
	int ret = inspect(client, id, "diff", inspection, err);

	if (ret && ret != -ECONNRESET)
		return ret;
	return overlay_list(&inspection->workspace, &inspection->folders, &inspection->changes,
			    err);
}

/* One by one: as objects, a million would take a gigabyte. */
static int give_changes(const struct changes *changes, char **json, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };

	if (!json)
		return 0;
	buffer_add_text(&text, "[");
	for (size_t i = 0; i < changes->count; i++) {
		auto_json struct json_object *item = overlay_describe(&changes->items[i]);

		buffer_add_text(&text, i ? "," : "");
		json_printable(&text, item);
		text.failed |= !item;
	}
	buffer_add_text(&text, "]");
	*json = buffer_take(&text);
	return *json ? 0 : error_memory(err);
}

int sbx_workspace_diff(struct sbx_client *client, const char *id, char **json,
		       struct sbx_error *err)
{
	auto_inspection struct inspection inspection = { .folders = OVERLAY_CLOSED };

	return list_changes(client, id, &inspection, err)
		       ?: give_changes(&inspection.changes, json, err);
}

int sbx_workspace_patch(struct sbx_client *client, const char *id, bool printable, char **patch,
			size_t *size, struct sbx_error *err)
{
	auto_inspection struct inspection inspection = { .folders = OVERLAY_CLOSED };
	auto_buffer struct buffer text = { 0 };
	int ret = list_changes(client, id, &inspection, err);

	ret = ret ?: patch_make(&inspection.folders, &inspection.changes, printable, &text, err);
	if (ret)
		return ret;
	buffer_add_text(&text, "");
	if (text.failed)
		return error_memory(err);
	*size = text.size;
	*patch = buffer_take(&text);
	return 0;
}

static int refuse_torn(const char *id, struct sbx_error *err)
{
	int ret = error_set(
		err, SBX_ERR_CONFLICT,
		"nothing was applied: the machine or the disk failed while sandbox %s ran, so files that it had not synced may be torn",
		id);

	error_hint(
		err,
		"read `sbxctl diff %s --patch`; `sbxctl apply %s --after-crash` takes them as they are",
		id, id);
	return ret;
}

/* Where the sandbox has filled the disk, there is no room for a journal, nor for copies. */
static int apply(struct inspection *inspection, const struct policy *rules, struct sbx_error *err)
{
	struct changes *changes = &inspection->changes;
	bool has_ended = !inspection->frozen.conn;
	int ret = apply_changes(&inspection->folders, rules, false, changes, err);

	if (ret != -ENOSPC && ret != -EDQUOT)
		return ret;
	disk_reserve_spend();
	changes_done(changes);
	ret = apply_changes(&inspection->folders, rules, has_ended, changes, err);
	if ((ret == -ENOSPC || ret == -EDQUOT) && !has_ended)
		error_hint(err, "after `sbxctl destroy %s`, files on the same disk need no copy",
			   inspection->stored.id);
	return ret;
}

int sbx_workspace_apply(struct sbx_client *client, const char *id, char **json,
			struct sbx_error *err)
{
	auto_inspection struct inspection inspection = { .folders = OVERLAY_CLOSED };
	auto_policy struct policy *rules = NULL;
	int ret = inspect(client, id, "apply", &inspection, err);

	if (!ret && inspection.workspace.torn)
		return refuse_torn(id, err);
	ret = ret ?: rules_load(inspection.stored.fd, &rules, err);
	ret = ret ?: apply(&inspection, rules, err);
	if (ret && inspection.changes.conflict_count)
		error_hint(err, "`sbxctl diff %s` marks each conflict, and --patch shows it", id);
	if (!ret && !inspection.frozen.conn)
		ret = workspace_discard(&inspection.stored, err);
	return ret ?: give_changes(&inspection.changes, json, err);
}

int sbx_workspace_accept(struct sbx_client *client, const char *id, struct sbx_error *err)
{
	auto_store_entry struct store_entry stored = { 0 };
	int ret = recovery_open_overlay(client, id, "apply", &stored, err);

	if (ret || !workspace_of(&stored).torn)
		return ret;
	return recovery_end(client, &stored, err) ?: workspace_keep(&stored, false, err);
}

void sbx_on_wait(sbx_note_fn *note, void *context)
{
	waiting.note = note;
	waiting.context = context;
}
