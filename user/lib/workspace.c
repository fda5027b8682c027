// SPDX-License-Identifier: MIT
/* The public calls on a workspace that has started. */
#include <string.h>

#include "base/system.h"
#include "lib/listing.h"
#include "lib/occupancy.h"
#include "lib/result.h"
#include "pool/workspace/apply.h"
#include "pool/workspace/occupant.h"
#include "pool/workspace/overlay.h"
#include "pool/workspace/patch.h"
#include "pool/workspace/rules.h"

static int release(struct sbx_client *client, const char *id, struct json_object **report,
		   struct sbx_error *err)
{
	auto_slot struct slot slot = { 0 };
	int ret = occupancy_open(client, id, &slot, err);

	/* With a store that cannot be used, there is no workspace in it either. */
	if (client && ret && (ret == -ENOENT || storage_find(NULL, NULL)))
		return link_call(&client->agent, sandbox_request("destroy", id), -1, "done", NULL,
				 err);
	if (ret && storage_find(NULL, NULL))
		return error_set(err, SBX_ERR_NOT_FOUND, "there is no workspace \"%.64s\"", id);
	return ret ?: occupancy_end(client, &slot, err) ?: workspace_release(&slot, report, err);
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
	auto_slot struct slot slot = { 0 };

	return slot_open_any(SHELF_WORKSPACES, id, SLOT_WAIT, &slot, err)
		       ?: occupancy_discard(client, &slot, err);
}

static int list_one(const char *id, struct json_object *record, void *list)
{
	struct json_object *json = listing_add(list, record);
	const char *state = field_text(record, "state");

	/* Its release failed, or is under way. */
	if (workspace_is(record, STATE_RUNNING) && occupant_find(record) == OCCUPANT_GONE)
		state = "ended";
	field_set_text(json, "id", id);
	field_set_escaped(json, "kind", field_text(record, "kind") ?: "unknown");
	field_set_escaped(json, "state", state ?: "damaged");
	return 0;
}

int sbx_workspace_list(char **json, struct sbx_error *err)
{
	occupancy_sweep(NULL, false);
	return listing_make(SHELF_WORKSPACES, list_one, json, err);
}

/* An overlay that holds still. */
struct inspection {
	struct slot slot;
	struct frozen frozen;
	struct overlay_folders folders;
	struct changes changes;
};

static void inspection_done(struct inspection *inspection)
{
	changes_done(&inspection->changes);
	overlay_close(&inspection->folders);
	frozen_done(&inspection->frozen);
	slot_close(&inspection->slot);
}
#define auto_inspection auto_cleanup(inspection_done)

static int inspect(struct sbx_client *client, const char *id, const char *verb,
		   struct inspection *inspection, struct sbx_error *err)
{
	struct slot *slot = &inspection->slot;
	int ret = occupancy_open(client, id, slot, err) ?: workspace_need_overlay(slot, verb, err);
	struct workspace workspace = workspace_of(slot);

	ret = ret ?: overlay_open(&workspace, &inspection->folders, err);
	return ret ?: occupancy_freeze(client, slot, &inspection->frozen, err);
}

/* Looking does no harm, so it does without a freeze that nobody can be asked for. */
static int list_changes(struct sbx_client *client, const char *id, struct inspection *inspection,
			struct sbx_error *err)
{
	int ret = inspect(client, id, "diff", inspection, err);

	if (ret && ret != -ECONNRESET)
		return ret;
	return changes_list(&inspection->folders, &inspection->changes, err);
}

static int give_changes(const struct changes *changes, char **json, struct sbx_error *err)
{
	auto_json struct json_object *list = json ? overlay_describe(changes, SIZE_MAX) : NULL;

	return listing_give(list, json, err);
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

int sbx_workspace_apply(struct sbx_client *client, const char *id, char **json,
			struct sbx_error *err)
{
	auto_inspection struct inspection inspection = { .folders = OVERLAY_CLOSED };
	auto_policy struct policy *rules = NULL;
	int ret = inspect(client, id, "apply", &inspection, err);

	ret = ret ?: rules_load(inspection.slot.fd, &rules, err);
	ret = ret ?: apply_changes(&inspection.folders, rules, &inspection.changes, err);
	if (ret && inspection.changes.conflict_count)
		error_hint(err, "`sbxctl diff %s` marks each conflict, and --patch shows it", id);
	if (!ret && !inspection.frozen.line)
		ret = workspace_discard(&inspection.slot, err);
	return ret ?: give_changes(&inspection.changes, json, err);
}
