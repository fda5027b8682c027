// SPDX-License-Identifier: MIT
#include "pool/workspace/workspace.h"

#include <string.h>

#include "base/system.h"
#include "pool/workspace/inventory.h"
#include "pool/workspace/occupant.h"
#include "pool/workspace/reserve.h"
#include "pool/workspace/tree.h"
#include "protocol/message.h"

int workspace_make(const struct provider *provider, const char *origin, const char *socket,
		   struct slot *slot, struct sbx_error *err)
{
	int ret = slot_make(SHELF_WORKSPACES, slot, err);

	if (ret)
		return ret;
	field_set_text(slot->record, "kind", provider->name);
	field_set_text(slot->record, "origin", origin);
	field_set_text(slot->record, "socket", socket);
	field_set_number(slot->record, "time_us", clock_wall_us());
	field_set(slot->record, "notes", json_object_new_object());
	ret = workspace_enter(slot, STATE_STARTING, err);
	if (ret)
		slot_remove(slot, NULL);
	return ret;
}

bool workspace_is(struct json_object *record, const char *state)
{
	return !strcmp(field_text(record, "state") ?: "", state);
}

int workspace_enter(struct slot *slot, const char *state, struct sbx_error *err)
{
	field_set_text(slot->record, "state", state);
	/* Neither of these has work in it. */
	return slot_save(
		slot, strcmp(state, STATE_STARTING) != 0 && strcmp(state, STATE_SPARE) != 0, err);
}

static bool is_torn(const struct slot *slot)
{
	return field_flag(slot->record, "torn") || (workspace_is(slot->record, STATE_RUNNING) &&
						    occupant_was_cut_off(slot->record, slot->fd));
}

struct workspace workspace_of(const struct slot *slot)
{
	return (struct workspace){
		slot->id, field_text(slot->record, "origin") ?: "",	      slot->path,
		slot->fd, field_get(slot->record, "notes", json_type_object), is_torn(slot)
	};
}

static int find_provider(const struct slot *slot, const struct provider **out,
			 struct sbx_error *err)
{
	int ret = provider_find(field_text(slot->record, "kind") ?: "", out, err);

	if (!ret && !(*out)->provision)
		return error_set(err, SBX_ERR_INVALID, "the record in %s is damaged", slot->path);
	return ret;
}

int workspace_need_overlay(const struct slot *slot, const char *verb, struct sbx_error *err)
{
	const char *kind = field_text(slot->record, "kind") ?: "";

	if (!strcmp(kind, overlay_provider.name))
		return 0;
	return error_set(err, SBX_ERR_INVALID, "%s needs an overlay, and %s is a %s", verb,
			 slot->id, kind);
}

int workspace_provision(struct slot *slot, struct provision *out, struct sbx_error *err)
{
	struct workspace workspace = workspace_of(slot);
	const struct provider *provider;

	return find_provider(slot, &provider, err) ?: provider->provision(&workspace, out, err);
}

int provision_settle(struct provision *provision, struct sbx_error *err)
{
	return provision->inventory ? inventory_finish(take_ptr(&provision->inventory), err) : 0;
}

void provision_done(struct provision *provision)
{
	provision_settle(provision, NULL);
	free(provision->path);
	free(provision->layer);
}

int workspace_keep(struct slot *slot, bool torn, struct sbx_error *err)
{
	int ret = tree_sync_all(slot->fd);

	if (ret && ret != -ENOSPC)
		return error_system(err, ret, "cannot write %s to disk", slot->path);
	field_set_flag(slot->record, "torn", torn);
	json_object_object_del(slot->record, RESTORING);
	ret = workspace_enter(slot, STATE_KEPT, err);
	if (ret == -ENOSPC && reserve_spend())
		ret = workspace_enter(slot, STATE_KEPT, err);
	/* If the disk is still too full to note it, a later sweep does. */
	return ret == -ENOSPC ? 0 : ret;
}

int workspace_release(struct slot *slot, struct json_object **out, struct sbx_error *err)
{
	auto_json struct json_object *report = json_object_new_object();
	struct workspace workspace = workspace_of(slot);
	const struct provider *provider;
	int ret = find_provider(slot, &provider, err);

	if (ret)
		return ret;
	field_set_text(report, "id", slot->id);
	field_set_text(report, "kind", provider->name);
	field_set_escaped(report, "path", workspace.origin);
	ret = provider->release(&workspace, report, err);
	if (ret < 0) {
		error_hint(
			err,
			"the work is still in %s: `sbxctl destroy %s` tries again, and `discard` drops it",
			slot->path, slot->id);
		return ret;
	}
	field_set_flag(report, "kept", ret);
	if (workspace.torn)
		field_set_flag(report, "torn", true);
	ret = ret ? workspace_keep(slot, workspace.torn, err) : slot_remove(slot, err);
	if (!ret && out)
		*out = take_ptr(&report);
	return ret;
}

int workspace_discard(struct slot *slot, struct sbx_error *err)
{
	struct workspace workspace = workspace_of(slot);
	const struct provider *provider;
	int ret = 0;

	if (!find_provider(slot, &provider, NULL) && provider->discard)
		ret = provider->discard(&workspace, err);
	return ret ?: slot_remove(slot, err);
}
