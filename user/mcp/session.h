/* SPDX-License-Identifier: MIT */
/*
 * What one MCP server's client may reach: the sandboxes and snapshots that it made itself, all of
 * one policy and one folder. They are leased, so they end with the server however that ends.
 */
#ifndef SBX_MCP_SESSION_H
#define SBX_MCP_SESSION_H

#include "base/buffer.h"
#include "base/json.h"
#include "mcp/ask.h"

#define SESSION_SANDBOXES_MAX 64
#define SESSION_SNAPSHOTS_MAX 256

struct box {
	struct sbx_sandbox *sandbox;
	const char *kind; /* of its workspace; static */
	unsigned int users;
	struct box *prev, *next;
};

struct session {
	/* Set by the caller. */
	struct sbx_client *client;
	struct sbx_policy *policy;
	struct sbx_tools *tools;
	const char *const *labels;
	const char *kind;     /* of workspace; NULL for "direct" */
	bool reports_denials; /* of file calls */
	/* Gets the report on each workspace that is released at the end. */
	void (*released)(const char *report);

	pthread_mutex_t lock;
	pthread_mutex_t making_default;
	struct box *boxes;
	struct box *default_box;
	size_t box_count;	       /* with those that are starting */
	struct json_object *snapshots; /* an object, as a set of names */
	struct asker asker;
};

void session_init(struct session *session);
/* No call may be under way. */
void session_done(struct session *session);

/* KIND and SNAPSHOT may be NULL. Each box that these three give needs a session_put(). */
int session_create(struct session *session, const char *kind, const char *snapshot,
		   struct box **out, struct sbx_error *err);
int session_fork(struct session *session, struct box *box, struct box **out, struct sbx_error *err);
/* For a null ID, the default one, which is made when it is first needed. */
int session_find(struct session *session, const char *id, struct box **out, struct sbx_error *err);
void session_put(struct session *session, struct box *box);
/* The ID of the sandbox that ID stands for, which the caller frees, or NULL. It makes none. */
char *session_id_of(struct session *session, const char *id);

/* The caller frees REPORT and NAME. */
int session_destroy(struct session *session, struct box *box, char **report, struct sbx_error *err);
int session_snapshot(struct session *session, struct box *box, char **name, struct sbx_error *err);
void session_describe(struct session *session, struct buffer *out);

#endif
