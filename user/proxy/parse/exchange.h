/* SPDX-License-Identifier: MIT */
/* The HTTP/1.1 on one decrypted connection: secrets go in, and are kept from coming back. Pure. */
#ifndef SBX_PROXY_PARSE_EXCHANGE_H
#define SBX_PROXY_PARSE_EXCHANGE_H

#include "proxy/mask.h"
#include "proxy/parse/swap.h"

#define EXCHANGE_PROBLEM_SIZE 256

/* Zero it and fill in the first three. A request waits until the one before has been answered. */
struct exchange {
	struct endpoint server;
	struct swaps swaps;
	const struct masks *masks;

	enum {
		AWAITING_REQUEST,
		AWAITING_ANSWER,
		ANSWER_SIZED,
		ANSWER_CHUNKED,
		ANSWER_UNTIL_CLOSE,
		UPGRADED,
		OVERRUN, /* the server has sent what nobody asked for: the connection must end */
	} state;
	struct http_body request_body, answer_body;
	bool asked_head, asked_upgrade;
	struct mask_stream stream;
	char problem[EXCHANGE_PROBLEM_SIZE]; /* after a refusal; as a denial's rule */
};

/*
 * These two move what is ready from IN to OUT. They return 0, or the negated status to refuse with,
 * and then nothing more may be sent either way.
 */
int exchange_up(struct exchange *exchange, struct buffer *in, struct buffer *out);
int exchange_down(struct exchange *exchange, struct buffer *in, struct buffer *out);
/* For when the server has paused: passes on the last word, which has waited for more. */
void exchange_pause(struct exchange *exchange, bool is_long, struct buffer *out);
/* For when the server has closed. Returns false if that cuts an answer short. */
bool exchange_end(struct exchange *exchange, struct buffer *out);
void exchange_done(struct exchange *exchange);

#endif
