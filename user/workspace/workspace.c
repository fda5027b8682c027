// SPDX-License-Identifier: MIT
#include "workspace/workspace.h"

#include <string.h>

#include "base/field.h"
#include "base/system.h"
#include "workspace/disk_reserve.h"
#include "workspace/inventory.h"
#include "workspace/owner.h"
#include "workspace/tree.h"

int workspace_make(const struct provider *provider, const char *origin, const char *socket,
		   struct store_entry *stored, struct sbx_error *err)
{
	int ret = store_entry_make(STORE_DIR_WORKSPACES, stored, err);

	if (ret)
		return ret;
	field_set_text(stored->record, "kind", provider->name);
	field_set_text(stored->record, "origin", origin);
	field_set_text(stored->record, "socket", socket);
	field_set_number(stored->record, "time_us", clock_wall_us());
	field_set(stored->record, "notes", json_object_new_object());
	ret = workspace_enter(stored, STATE_STARTING, err);
	if (ret)
		store_entry_remove(stored, NULL);
	return ret;
}

bool workspace_is(struct json_object *record, const char *state)
{
	return !strcmp(field_text(record, "state") ?: "", state);
}

int workspace_enter(struct store_entry *stored, const char *state, struct sbx_error *err)
{
	field_set_text(stored->record, "state", state);
	/* A starting or spare workspace holds no work, so its record need not be synced. */
	return store_entry_save(
		stored, strcmp(state, STATE_STARTING) != 0 && strcmp(state, STATE_SPARE) != 0, err);
}

static bool is_torn(const struct store_entry *stored)
{
	return field_flag(stored->record, "torn") ||
	       (workspace_is(stored->record, STATE_RUNNING) &&
		owner_was_cut_off(stored->record, stored->fd));
}

struct workspace workspace_of(const struct store_entry *stored)
{
	return (struct workspace){
		stored->id, field_text(stored->record, "origin") ?: "",		  stored->path,
		stored->fd, field_get(stored->record, "notes", json_type_object), is_torn(stored)
	};
}

static int find_provider(const struct store_entry *stored, const struct provider **out,
			 struct sbx_error *err)
{
	int ret = provider_find(field_text(stored->record, "kind") ?: "", out, err);

	if (!ret && !(*out)->provision)
		return error_set(err, SBX_ERR_INVALID, "the record in %s is damaged", stored->path);
	return ret;
}

int workspace_need_overlay(const struct store_entry *stored, const char *verb,
			   struct sbx_error *err)
{
	const char *kind = field_text(stored->record, "kind") ?: "";

	if (!strcmp(kind, overlay_provider.name))
		return 0;
	return error_set(err, SBX_ERR_INVALID, "%s needs an overlay, and %s is a %s", verb,
			 stored->id, kind);
}

int workspace_provision(struct store_entry *stored, struct provision *out, struct sbx_error *err)
{
	struct workspace workspace = workspace_of(stored);
	const struct provider *provider;

	return find_provider(stored, &provider, err) ?: provider->provision(&workspace, out, err);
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

int workspace_keep(struct store_entry *stored, bool torn, struct sbx_error *err)
{
	int ret = tree_sync_all(stored->fd);

	if (ret && ret != -ENOSPC)
		return error_system(err, ret, "cannot write %s to disk", stored->path);
	field_set_flag(stored->record, "torn", torn);
	json_object_object_del(stored->record, RESTORING);
	ret = workspace_enter(stored, STATE_KEPT, err);
	if (ret == -ENOSPC && disk_reserve_spend())
		ret = workspace_enter(stored, STATE_KEPT, err);
	/* If the disk is still too full to note it, a later sweep does. */
	return ret == -ENOSPC ? 0 : ret;
}

int workspace_release(struct store_entry *stored, struct json_object **out, struct sbx_error *err)
{
	auto_json struct json_object *report = json_object_new_object();
	struct workspace workspace = workspace_of(stored);
	const struct provider *provider;
	int ret = find_provider(stored, &provider, err);

	if (ret)
		return ret;
	field_set_text(report, "id", stored->id);
	field_set_text(report, "kind", provider->name);
	field_set_escaped(report, "path", workspace.origin);
	ret = provider->release(&workspace, report, err);
	if (ret < 0) {
		error_hint(
			err,
			"the work is still in %s: `sbxctl destroy %s` tries again, and `discard` drops it",
			stored->path, stored->id);
		return ret;
	}
	field_set_flag(report, "kept", ret);
	if (workspace.torn)
		field_set_flag(report, "torn", true);
	ret = ret ? workspace_keep(stored, workspace.torn, err) : store_entry_remove(stored, err);
	if (!ret && out)
		*out = take_ptr(&report);
	return ret;
}

int workspace_discard(struct store_entry *stored, struct sbx_error *err)
{
	struct workspace workspace = workspace_of(stored);
	const struct provider *provider;
	int ret = 0;

	if (!find_provider(stored, &provider, NULL) && provider->discard)
		ret = provider->discard(&workspace, err);
	return ret ?: store_entry_remove(stored, err);
}
