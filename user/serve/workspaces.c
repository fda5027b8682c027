// SPDX-License-Identifier: MIT
/* The methods for workspaces and snapshots. Most take an ID, since work outlasts its sandbox. */
#include "serve/params.h"
#include "serve/scratch.h"
#include "serve/stream.h"

static const char *id_of(const struct call *call)
{
	return param_text(call, "id");
}

static int list(struct call *call)
{
	return sbx_workspace_list(&call->json, &call->err);
}

static int diff(struct call *call)
{
	return sbx_workspace_diff(call->client, id_of(call), &call->json, &call->err);
}

static int patch(struct call *call)
{
	auto_free char *text = NULL;
	size_t size = 0;
	int ret = sbx_workspace_patch(call->client, id_of(call), param_bit(call, "printable", true),
				      &text, &size, &call->err);

	return ret ?: stream_send(call, "data", text, size);
}

static int apply(struct call *call)
{
	int ret = 0;

	if (param_bit(call, "after_crash", true))
		ret = sbx_workspace_accept(call->client, id_of(call), &call->err);
	return ret ?: sbx_workspace_apply(call->client, id_of(call), &call->json, &call->err);
}

static int discard(struct call *call)
{
	return sbx_workspace_discard(call->client, id_of(call), &call->err);
}

/* A workspace is released even if no agent is left. */
static int destroy(struct call *call)
{
	int ret = sbx_workspace_release(call->client, id_of(call), &call->json, &call->err);

	if (!ret || call->client || call->err.code != SBX_ERR_NOT_FOUND)
		return ret;
	return peer_client(call->peer, true, &call->client, &call->err)
		       ?: sbx_workspace_release(call->client, id_of(call), &call->json, &call->err);
}

static int restore(struct call *call)
{
	return sbx_restore(call->client, id_of(call), param_text(call, "snapshot"), &call->err);
}

static int take_snapshot(struct call *call)
{
	return sbx_snapshot(call->sandbox, &call->text, &call->err);
}

static int list_snapshots(struct call *call)
{
	return sbx_snapshot_list(&call->json, &call->err);
}

static int remove_snapshot(struct call *call)
{
	int ret = sbx_snapshot_remove(param_text(call, "snapshot"), &call->err);

	scratch_sweep();
	return ret;
}

static int quota(struct call *call)
{
	return sbx_snapshot_quota(param_number(call, "bytes"), &call->json, &call->err);
}

const struct method workspace_methods[] = {
	{ "workspace_list", list, "" },
	{ "diff", diff, "id:s!" },
	{ "patch", patch, "id:s! printable:b" },
	{ "apply", apply, "id:s! after_crash:b" },
	{ "discard", discard, "id:s!" },
	{ "destroy", destroy, "id:s!" },
	{ "restore", restore, "id:s! snapshot:s!", AGENT_SHARED },
	{ "snapshot", take_snapshot, SHAPE_HANDLE },
	{ "snapshot_list", list_snapshots, "" },
	{ "snapshot_remove", remove_snapshot, "snapshot:s!" },
	{ "snapshot_quota", quota, "bytes:n" },
	{ NULL },
};
