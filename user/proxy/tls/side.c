// SPDX-License-Identifier: MIT
#include "proxy/tls/side.h"

#include <openssl/err.h>
#include <sys/socket.h>

#define READ_SIZE (64U << 10)

enum outcome {
	BLOCKED,
	CLOSED,
	FAILED,
};

/* For a read or a write that gave RESULT, which is not above 0. */
static enum outcome outcome_of(const struct side *side, ssize_t result)
{
	int error;

	if (!side->ssl && result)
		return errno == EAGAIN ? BLOCKED : FAILED;
	error = side->ssl ? SSL_get_error(side->ssl, (int)result) : SSL_ERROR_ZERO_RETURN;
	if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
		return BLOCKED;
	return error == SSL_ERROR_ZERO_RETURN ? CLOSED : FAILED;
}

bool side_shake_hands(struct side *side)
{
	int result;

	if (side->connected || side->ended)
		return false;
	ERR_clear_error();
	result = side->ssl ? SSL_do_handshake(side->ssl) : 1;
	side->connected = result == 1;
	if (!side->connected && outcome_of(side, result) != BLOCKED)
		side->ended = side->broken = side->deaf = true;
	return side->connected || side->ended;
}

bool side_read(struct side *side)
{
	const size_t before = side->input.size;

	if (!side->connected || side->ended)
		return false;
	while (side->input.size < SIDE_INPUT_MAX) {
		char *room = buffer_reserve(&side->input, READ_SIZE);
		enum outcome outcome = FAILED;
		ssize_t got = 0;

		ERR_clear_error();
		if (room)
			got = side->ssl ? SSL_read(side->ssl, room, READ_SIZE)
					: recv(side->fd, room, READ_SIZE, 0);
		if (got > 0) {
			buffer_resize(&side->input, side->input.size + got);
			continue;
		}
		if (room)
			outcome = outcome_of(side, got);
		side->ended = outcome != BLOCKED;
		side->broken = outcome == FAILED;
		break;
	}
	return side->ended || side->input.size > before;
}

bool side_write(struct side *side)
{
	struct buffer *output = &side->output;
	size_t done = 0;

	if (!side->connected)
		return false;
	while (!side->deaf && done < output->size) {
		ssize_t sent;

		ERR_clear_error();
		sent = side->ssl ? SSL_write(side->ssl, output->data + done,
					     (int)(output->size - done))
				 : send(side->fd, output->data + done, output->size - done, 0);
		if (sent > 0)
			done += sent;
		else if (outcome_of(side, sent) == BLOCKED)
			break;
		else
			side->deaf = true;
	}
	if (side->deaf)
		done = output->size;
	if (done)
		buffer_consume(output, done);
	return done;
}

void side_finish(struct side *side)
{
	ERR_clear_error();
	if (side->ssl && side->connected && !side->broken && !side->deaf &&
	    SSL_shutdown(side->ssl) < 0 && SSL_want_write(side->ssl))
		return;
	shutdown(side->fd, SHUT_WR);
	side->deaf = true;
}

void side_rest(struct side *side)
{
	if (!side->input.size)
		buffer_done(&side->input);
	if (!side->output.size)
		buffer_done(&side->output);
}

void side_done(struct side *side)
{
	if (side->event)
		event_free(side->event);
	SSL_free(side->ssl);
	close_fd(&side->fd);
	buffer_done(&side->input);
	buffer_done(&side->output);
}
