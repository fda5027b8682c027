// SPDX-License-Identifier: MIT
#include "mcp/session.h"

#include <string.h>
#include <utlist.h>

#define DIRECT "direct"
#define OVERLAY "overlay"

void session_init(struct session *session)
{
	pthread_mutex_init(&session->lock, NULL);
	pthread_mutex_init(&session->making_default, NULL);
	asker_init(&session->asker);
	session->kind = session->kind ?: DIRECT;
	session->snapshots = json_object_new_object();
}

void session_done(struct session *session)
{
	while (session->boxes) {
		auto_free char *report = NULL;
		struct box *box = session->boxes;

		box->users++;
		if (!session_destroy(session, box, &report, NULL))
			session->released(report);
		session_put(session, box);
	}
	if (!session->snapshots)
		return;
	json_object_object_foreach(session->snapshots, name, unused) {
		(void)unused;
		sbx_snapshot_remove(name, NULL);
	}
	json_object_put(session->snapshots);
}

static int count_in(struct session *session, int change, struct sbx_error *err)
{
	HOLD(&session->lock);

	if (change > 0 && session->box_count >= SESSION_SANDBOXES_MAX)
		return error_set(err, SBX_ERR_LIMIT, "there are %d sandboxes already: destroy one",
				 SESSION_SANDBOXES_MAX);
	session->box_count += change;
	return 0;
}

static int start(struct session *session, const char *kind, const char *snapshot, struct box **out,
		 struct sbx_error *err)
{
	const struct sbx_sandbox_opts opts = { sizeof(opts), .workspace = kind,
					       .snapshot = snapshot, .labels = session->labels };
	auto_free struct box *box = calloc(1, sizeof(*box));
	int ret = box ? count_in(session, 1, err) : error_memory(err);

	if (ret)
		return ret;
	ret = sbx_acquire(session->policy, &opts, &box->sandbox, err);
	if (ret) {
		count_in(session, -1, NULL);
		return ret;
	}
	box->kind = kind;
	box->users = 2;
	pthread_mutex_lock(&session->lock);
	DL_APPEND(session->boxes, box);
	pthread_mutex_unlock(&session->lock);
	*out = take_ptr(&box);
	return 0;
}

static bool has_snapshot(struct session *session, const char *name)
{
	HOLD(&session->lock);

	return json_object_object_get_ex(session->snapshots, name, NULL);
}

/* The client may only choose an overlay in place of a direct workspace, since that allows less. */
int session_create(struct session *session, const char *kind, const char *snapshot,
		   struct box **out, struct sbx_error *err)
{
	if (snapshot && !has_snapshot(session, snapshot))
		return error_set(err, SBX_ERR_NOT_FOUND,
				 "this server has made no snapshot \"%.64s\"", snapshot);
	if (!kind)
		kind = snapshot ? OVERLAY : session->kind;
	if (!strcmp(kind, session->kind))
		return start(session, session->kind, snapshot, out, err);
	if (!strcmp(kind, OVERLAY) && !strcmp(session->kind, DIRECT))
		return start(session, OVERLAY, snapshot, out, err);
	return error_set(err, SBX_ERR_FORBIDDEN, "this server's workspaces are \"%s\"%s",
			 session->kind, strcmp(session->kind, DIRECT) ? "" : " or \"" OVERLAY "\"");
}

int session_fork(struct session *session, struct box *box, struct box **out, struct sbx_error *err)
{
	auto_free char *snapshot = NULL;
	int ret = sbx_snapshot(box->sandbox, &snapshot, err);

	if (ret)
		return ret;
	ret = start(session, OVERLAY, snapshot, out, err);
	sbx_snapshot_remove(snapshot, NULL);
	return ret;
}

/* Needs the lock. */
static struct box *box_named(const struct session *session, const char *id)
{
	struct box *box;

	if (!id)
		return session->default_box;
	DL_FOREACH(session->boxes, box)
		if (!strcmp(sbx_sandbox_id(box->sandbox), id))
			break;
	return box;
}

static struct box *look_up(struct session *session, const char *id)
{
	HOLD(&session->lock);
	struct box *box = box_named(session, id);

	if (box)
		box->users++;
	return box;
}

char *session_id_of(struct session *session, const char *id)
{
	HOLD(&session->lock);
	const struct box *box = box_named(session, id);

	return box ? strdup(sbx_sandbox_id(box->sandbox)) : NULL;
}

static int find_default(struct session *session, struct box **out, struct sbx_error *err)
{
	HOLD(&session->making_default);
	int ret;

	*out = look_up(session, NULL);
	if (*out)
		return 0;
	ret = start(session, session->kind, NULL, out, err);
	pthread_mutex_lock(&session->lock);
	/* Another call may have destroyed it already. */
	session->default_box = !ret && (*out)->prev ? *out : NULL;
	pthread_mutex_unlock(&session->lock);
	return ret;
}

int session_find(struct session *session, const char *id, struct box **out, struct sbx_error *err)
{
	if (!id)
		return find_default(session, out, err);
	*out = look_up(session, id);
	return *out ? 0
		    : error_set(err, SBX_ERR_NOT_FOUND, "this server has no sandbox \"%.64s\"", id);
}

void session_put(struct session *session, struct box *box)
{
	bool last;

	pthread_mutex_lock(&session->lock);
	last = !--box->users;
	pthread_mutex_unlock(&session->lock);
	if (!last)
		return;
	sbx_release(box->sandbox);
	free(box);
}

static bool unlist(struct session *session, struct box *box)
{
	HOLD(&session->lock);

	if (!box->prev)
		return false;
	DL_DELETE(session->boxes, box);
	box->prev = NULL;
	box->users--;
	session->box_count--;
	if (session->default_box == box)
		session->default_box = NULL;
	return true;
}

int session_destroy(struct session *session, struct box *box, char **report, struct sbx_error *err)
{
	if (!unlist(session, box))
		return error_set(err, SBX_ERR_NOT_FOUND, "the sandbox is destroyed already");
	return sbx_workspace_release(session->client, sbx_sandbox_id(box->sandbox), report, err);
}

static bool list_snapshot(struct session *session, const char *name)
{
	HOLD(&session->lock);

	return session->snapshots &&
	       json_object_object_length(session->snapshots) < SESSION_SNAPSHOTS_MAX &&
	       !json_object_object_add(session->snapshots, name, NULL);
}

int session_snapshot(struct session *session, struct box *box, char **name, struct sbx_error *err)
{
	int ret = sbx_snapshot(box->sandbox, name, err);

	if (ret || list_snapshot(session, *name))
		return ret;
	sbx_snapshot_remove(*name, NULL);
	return error_set(err, SBX_ERR_LIMIT, "a server keeps %d snapshots", SESSION_SNAPSHOTS_MAX);
}

void session_describe(struct session *session, struct buffer *out)
{
	HOLD(&session->lock);
	const struct box *box;

	DL_FOREACH(session->boxes, box)
		buffer_printf(out, "%s %s%s\n", sbx_sandbox_id(box->sandbox), box->kind,
			      box == session->default_box ? " (default)" : "");
	if (!session->boxes)
		buffer_add_text(out, "There are no sandboxes.");
}
