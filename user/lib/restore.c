// SPDX-License-Identifier: MIT
#include "lib/restore.h"

#include <fcntl.h>
#include <string.h>

#include "base/system.h"
#include "lib/machine.h"
#include "lib/provision.h"
#include "workspace/overlay/drift.h"
#include "workspace/overlay/overlay.h"
#include "workspace/owner.h"

#define NEXT_LAYER OVERLAY_LAYER ".next"

/* In one step, so that a crash leaves the old layer or the new. */
static int swap_layers(struct store_entry *stored, struct sbx_error *err)
{
	if (renameat2(stored->fd, NEXT_LAYER, stored->fd, OVERLAY_LAYER, RENAME_EXCHANGE) < 0)
		return error_system(err, errno, "cannot replace the layer in %s", stored->path);
	return 0;
}

static int restart(struct sbx_policy *policy, struct store_entry *stored, const char *name,
		   const struct temporaries *folders, struct sbx_error *err)
{
	uint64_t ends_ms = field_number(stored->record, "ends_ms"), now_ms = clock_wall_us() / 1000;
	struct sandbox_order order = { .keep = true };
	auto_sandbox struct sbx_sandbox *sandbox = NULL;
	int ret;

	order.opts.name = field_text(stored->record, "name");
	order.opts.lifetime_ms = ends_ms > now_ms ? ends_ms - now_ms : ends_ms != 0;
	field_set_text(stored->record, RESTORING, name);
	ret = workspace_enter(stored, STATE_RUNNING, err);
	if (ret)
		return ret;
	ret = recovery_end(policy->client, stored, err) ?: swap_layers(stored, err);
	ret = ret ?: provision_start_in(policy, stored, &order, folders, &sandbox, err);
	if (!ret) {
		json_object_object_del(stored->record, RESTORING);
		return workspace_enter(stored, STATE_RUNNING, err);
	}
	/*
	 * If the agent went away, the restore stays pending, so that the next agent can finish it.
	 */
	if (!recovery_end(policy->client, stored, NULL) && ret != -ECONNRESET)
		workspace_keep(stored, false, NULL);
	return ret;
}

static int check_restorable(const struct store_entry *stored, struct sbx_error *err)
{
	uint64_t ends_ms = field_number(stored->record, "ends_ms");

	if (!field_flag(stored->record, "created"))
		return error_set(err, SBX_ERR_INVALID, "only a created sandbox can be restored");
	if (ends_ms && ends_ms <= clock_wall_us() / 1000)
		return error_set(err, SBX_ERR_INVALID, "the lifetime of sandbox %s is over",
				 stored->id);
	return 0;
}

static int check_machine(struct sbx_policy *policy, const struct store_entry *snapshot,
			 struct sbx_error *err)
{
	auto_resolution struct resolution *resolution = NULL;

	return resolution_take(policy, false, &resolution, err)
		       ?: machine_check(snapshot->path, resolution->profile, err);
}

/* Whatever can fail for want of room or of a policy comes before the sandbox is ended. */
static int restore(struct sbx_client *client, struct store_entry *stored, const char *name,
		   struct sbx_error *err)
{
	auto_temporaries struct temporaries folders = TEMPORARIES_CLOSED;
	auto_policy_handle struct sbx_policy *policy = NULL;
	struct workspace workspace = workspace_of(stored);
	auto_store_entry struct store_entry snapshot = { 0 };
	int ret = check_restorable(stored, err)
			  ?: snapshot_open(name, workspace.origin, &snapshot, err);

	ret = ret ?: drift_check(&workspace, snapshot.fd, err);
	ret = ret ?: temporaries_open(snapshot.fd, &folders, err);
	ret = ret ?: provision_reopen_policy(client, stored->record, &policy, err);
	ret = ret ?: resolution_check_image(policy, snapshot.record, err);
	ret = ret ?: check_machine(policy, &snapshot, err);
	if (ret)
		return ret;
	ret = tree_remove(stored->fd, NEXT_LAYER, err)
		      ?: overlay_copy(snapshot.fd, stored->fd, NEXT_LAYER, err);
	ret = ret ?: machine_share(snapshot.fd, stored->fd, NEXT_LAYER, err);
	ret = ret ?: restart(policy, stored, snapshot.id, &folders, err);
	tree_remove(stored->fd, NEXT_LAYER, NULL);
	return ret;
}

int sbx_restore(struct sbx_client *client, const char *id, const char *name, struct sbx_error *err)
{
	auto_store_entry struct store_entry stored = { 0 };

	return snapshot_open_source(client, id, "a restore", &stored, err)
		       ?: restore(client, &stored, name, err);
}

int restore_resume(struct sbx_client *client, const char *id, struct sbx_error *err)
{
	auto_json struct json_object *record = store_entry_peek(STORE_DIR_WORKSPACES, id);
	auto_store_entry struct store_entry stored = { 0 };
	char name[SBX_ID_LENGTH + 1];
	int ret;

	if (!field_text(record, RESTORING))
		return 0;
	ret = store_entry_open(STORE_DIR_WORKSPACES, id, STORE_ENTRY_WAIT, &stored, err);
	if (ret || !field_text(stored.record, RESTORING))
		return ret;
	snprintf(name, sizeof(name), "%s", field_text(stored.record, RESTORING));
	ret = restore(client, &stored, name, err);
	if (!ret || ret == -ECONNRESET)
		return ret;
	json_object_object_del(stored.record, RESTORING);
	store_entry_save(&stored, true, NULL);
	error_prefix(err, "a restore was interrupted, and cannot be finished");
	return ret;
}
