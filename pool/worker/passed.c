// SPDX-License-Identifier: MIT
#include "pool/worker/passed.h"

#include <sbx_floor.h>

#include "pool/worker/worker.h"

void passed_done(struct passed *passed)
{
	while (passed->count)
		close_fd(&passed->fds[--passed->count]);
}

static int check(const struct passed *passed, const struct message *request, uint64_t number,
		 struct sbx_error *err)
{
	if (request->fd_count != 1)
		return error_set(err, SBX_ERR_PROTOCOL, "\"pass\" takes one descriptor");
	if (passed->count == SBX_FDS_MAX)
		return error_set(err, SBX_ERR_LIMIT,
				 "a command may get %d descriptors besides its stdio", SBX_FDS_MAX);
	/* The enforcers look no further for a descriptor that /dev/fd reopens. */
	if (number <= STDERR_FILENO || number >= SBX_HELD_FDS)
		return error_set(err, SBX_ERR_INVALID,
				 "a passed descriptor needs a number from 3 to %d",
				 SBX_HELD_FDS - 1);
	for (size_t i = 0; i < passed->count; i++)
		if (passed->numbers[i] == (int)number)
			return error_set(err, SBX_ERR_INVALID, "descriptor %d is passed twice",
					 passed->numbers[i]);
	return 0;
}

int passed_serve(void *owner, struct message *request, struct sbx_error *err)
{
	struct session *session = owner;
	struct passed *passed = &session->passed;
	uint64_t number = field_number(request->json, "number");
	int ret;

	if (field_flag(request->json, "first"))
		passed_done(passed);
	ret = check(passed, request, number, err);
	if (ret) {
		passed_done(passed);
		return ret;
	}
	passed->numbers[passed->count] = (int)number;
	passed->fds[passed->count++] = take_fd(&request->fds[0]);
	channel_send(session->channel, message_reply(request->json, "done"));
	return 0;
}
