// SPDX-License-Identifier: MIT
#include "pool/process/backend.h"

#include "base/mountinfo.h"
#include "pool/process/obstacles.h"
#include "pool/process/prefork.h"

static int read_report(struct message *message, struct sandbox_report *out, struct sbx_error *err)
{
	struct json_object *list = field_get(message->json, "devices", json_type_array);
	int ret = message_expect(message, "mounted", err);

	if (ret)
		return ret;
	if (!message->fd_count)
		return error_set(err, SBX_ERR_INTERNAL, "cannot watch the sandbox's mounts");
	for (size_t fs = 0; fs < SBX_FS_COUNT; fs++)
		out->devices[fs] =
			list ? json_object_get_uint64(json_object_array_get_idx(list, fs)) : 0;
	out->watch_fd = take_fd(&message->fds[0]);
	return 0;
}

const struct backend backend_process = {
	.resets = true,
	.prepare = prefork_refill,
	.unprepare = prefork_drop,
	.create = prefork_take,
	.start = spawn_worker,
	.discard = spawn_discard,
	.read_report = read_report,
	.explain = obstacles_explain,
	.has_changed = mountinfo_changed,
};
