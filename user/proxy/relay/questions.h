/* SPDX-License-Identifier: MIT */
/* What the proxy tells and asks the worker. docs/network.md has the messages. */
#ifndef SBX_PROXY_RELAY_QUESTIONS_H
#define SBX_PROXY_RELAY_QUESTIONS_H

#include "policy/reach.h"
#include "protocol/channel.h"

struct question;

struct questions {
	struct channel *channel;
	struct question *reports, *sockets; /* sent, and not answered yet */
	struct question *queue;		    /* for sockets, not sent yet */
	uint64_t last_id, lost;
	bool used;
};

/* Called from the loop, and ends the question. Takes FD, which is -1 unless a socket came. */
typedef void question_callback(void *owner, int fd);

/* Must come before anything of the sandbox's is served. */
void questions_mark_used(struct questions *questions);
/*
 * Reports what came from SOURCE_PORT. The worker finds the process by that socket, so the client
 * must be kept waiting until DONE. Returns NULL if the report could only be counted as lost.
 */
struct question *question_report(struct questions *questions, const char *target,
				 struct ruling ruling, const char *protocol, uint16_t source_port,
				 question_callback *done, void *owner);
/* Asks for a TCP socket of the sandbox's namespace. Returns NULL without memory. */
struct question *question_socket(struct questions *questions, bool v6, question_callback *done,
				 void *owner);
/* DONE will not be called. Takes NULL. */
void question_cancel(struct questions *questions, struct question *question);
/* Returns false if MESSAGE answers none of them. */
bool questions_take_answer(struct questions *questions, struct message *message);

#endif
