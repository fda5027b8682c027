// SPDX-License-Identifier: MIT
#include "lib/restore.h"

#include <fcntl.h>
#include <string.h>

#include "base/system.h"
#include "lib/provision.h"
#include "pool/workspace/drift.h"
#include "pool/workspace/occupant.h"
#include "pool/workspace/overlay.h"

#define NEXT_LAYER OVERLAY_LAYER ".next"

/* In one step, so that a crash leaves the old layer or the new. */
static int swap_layers(struct slot *slot, struct sbx_error *err)
{
	if (renameat2(slot->fd, NEXT_LAYER, slot->fd, OVERLAY_LAYER, RENAME_EXCHANGE) < 0)
		return error_system(err, errno, "cannot replace the layer in %s", slot->path);
	return 0;
}

static int restart(struct sbx_policy *policy, struct slot *slot, const char *name,
		   const struct temporaries *folders, struct sbx_error *err)
{
	uint64_t ends_ms = field_number(slot->record, "ends_ms"), now_ms = clock_wall_us() / 1000;
	struct sandbox_order order = { .keep = true };
	auto_sandbox struct sbx_sandbox *sandbox = NULL;
	int ret;

	order.opts.lifetime_ms = ends_ms > now_ms ? ends_ms - now_ms : ends_ms != 0;
	field_set_text(slot->record, RESTORING, name);
	ret = workspace_enter(slot, STATE_RUNNING, err);
	if (ret)
		return ret;
	ret = occupancy_end(policy->client, slot, err) ?: swap_layers(slot, err);
	ret = ret ?: provision_occupy(policy, slot, &order, folders, &sandbox, err);
	if (!ret) {
		json_object_object_del(slot->record, RESTORING);
		return workspace_enter(slot, STATE_RUNNING, err);
	}
	/* With the next agent it may well work. */
	if (!occupancy_end(policy->client, slot, NULL) && ret != -ECONNRESET)
		workspace_keep(slot, false, NULL);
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
static int restore(struct sbx_client *client, struct slot *slot, const char *name,
		   struct sbx_error *err)
{
	auto_temporaries struct temporaries folders = TEMPORARIES_CLOSED;
	auto_policy_handle struct sbx_policy *policy = NULL;
	struct workspace workspace = workspace_of(slot);
	auto_slot struct slot snapshot = { 0 };
	int ret = check_restorable(slot, err)
			  ?: snapshot_open(name, workspace.origin, &snapshot, err);

	ret = ret ?: drift_check(&workspace, snapshot.fd, err);
	ret = ret ?: temporaries_open(snapshot.fd, &folders, err);
	ret = ret ?: provision_reopen_policy(client, slot->record, &policy, err);
	if (ret)
		return ret;
	ret = tree_remove(slot->fd, NEXT_LAYER, err)
		      ?: overlay_copy(snapshot.fd, slot->fd, NEXT_LAYER, err);
	ret = ret ?: restart(policy, slot, snapshot.id, &folders, err);
	tree_remove(slot->fd, NEXT_LAYER, NULL);
	return ret;
}

int sbx_restore(struct sbx_client *client, const char *id, const char *name, struct sbx_error *err)
{
	auto_slot struct slot slot = { 0 };

	return snapshot_open_source(client, id, "a restore", &slot, err)
		       ?: restore(client, &slot, name, err);
}

int restore_resume(struct sbx_client *client, const char *id, struct sbx_error *err)
{
	auto_json struct json_object *record = slot_peek(SHELF_WORKSPACES, id);
	auto_slot struct slot slot = { 0 };
	char name[SANDBOX_ID_SIZE + 1];
	int ret = field_text(record, RESTORING)
			  ? slot_open(SHELF_WORKSPACES, id, SLOT_WAIT, &slot, err)
			  : 0;

	if (ret || !field_text(slot.record, RESTORING))
		return ret;
	snprintf(name, sizeof(name), "%s", field_text(slot.record, RESTORING));
	ret = restore(client, &slot, name, err);
	if (!ret || ret == -ECONNRESET)
		return ret;
	json_object_object_del(slot.record, RESTORING);
	slot_save(&slot, true, NULL);
	error_prefix(err, "a restore was interrupted, and cannot be finished");
	return ret;
}
