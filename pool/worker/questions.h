/* SPDX-License-Identifier: MIT */
/* Passes the proxy's and the supervisor's questions to the client that asks the user. */
#ifndef SBX_POOL_WORKER_QUESTIONS_H
#define SBX_POOL_WORKER_QUESTIONS_H

#include "protocol/channel.h"

struct session;
struct worker;

enum asker {
	ASKER_PROXY,
	ASKER_SUPERVISOR,
};

struct questions {
	struct session *session; /* that answers them; without one, each answer is no */
	struct question *open;
	size_t count;
	uint64_t last_number;
};

/* Takes MESSAGE. The asker gets its answer under ID, which may be at once. */
void questions_put(struct worker *worker, enum asker asker, uint64_t id,
		   struct json_object *message);
/* For an asker that has gone. */
void questions_forget(struct worker *worker, enum asker asker);
/* Serve a client's "questions" and "answer". */
int questions_serve(void *session, struct message *request, struct sbx_error *err);
int questions_serve_answer(void *session, struct message *request, struct sbx_error *err);
/* For a session that closes. */
void questions_let_go(struct session *session);

#endif
