/* SPDX-License-Identifier: MIT */
/* A sandbox's questions to the user, as forms in the MCP client. */
#ifndef SBX_MCP_ASK_H
#define SBX_MCP_ASK_H

#include "base/lock.h"
#include "rpc/rpc.h"

enum ask_way {
	ASK_NOT,	/* the client shows no forms */
	ASK_BY_REQUEST, /* before 2026-07-28, the server sends a request of its own */
	ASK_BY_RESULT,	/* since then, a call carries the question in its result */
};

struct ask_listener {
	int wake_fd; /* an eventfd, written when there is a question to take */
	struct ask_listener *prev, *next;
};

struct asker {
	pthread_mutex_t lock;
	pthread_cond_t idle;
	struct rpc_server *server; /* NULL while there is no client */
	enum ask_way way;
	unsigned int users; /* threads in mcp_ask() */
	struct asked *waiting;
	struct ask_listener *listeners;
	uint64_t last_ticket;
};

/*
 * An sbx_ask_fn, whose context is a struct session after session_init(). Outside mcp_serve() it
 * gives SBX_ANSWER_NONE.
 */
enum sbx_answer mcp_ask(void *session, const struct sbx_question *question);

void asker_init(struct asker *asker);
void asker_open(struct asker *asker, struct rpc_server *server);
/* After rpc_server_run(). Leaves each question unanswered, and waits for its thread to let go. */
void asker_close(struct asker *asker);
void asker_set_way(struct asker *asker, enum ask_way way);

/* The rest is for the calls that carry questions. */
void asker_listen(struct asker *asker, struct ask_listener *listener);
void asker_forget(struct asker *asker, struct ask_listener *listener);
/* The input request for SANDBOX's oldest question that no call has taken, or NULL. */
struct json_object *asker_take(struct asker *asker, const char *sandbox, uint64_t *ticket);
/* Both ignore a ticket whose question has ended. */
void asker_answer(struct asker *asker, uint64_t ticket, struct json_object *reply);
void asker_give_back(struct asker *asker, uint64_t ticket);

#endif
