// SPDX-License-Identifier: MIT
#include "call.h"

#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/support/tap.h"

struct request {
	/* From call_serve(). Both ends run the same program, at different addresses. */
	intptr_t function_offset;
	long number;
	char texts[4 * PATH_MAX];
};

void call_send(int socket, const struct call *call)
{
	static struct request request;
	size_t size = snprintf(request.texts, sizeof(request.texts), "%s%c%s", call->path ?: "", 0,
			       call->other ?: "");

	if (size >= sizeof(request.texts))
		tap_bail("a call's paths are too long");
	request.function_offset = (intptr_t)call->function - (intptr_t)call_serve;
	request.number = call->number;
	must(send(socket, &request, offsetof(struct request, texts) + size + 1, MSG_NOSIGNAL));
}

long call_receive(int socket)
{
	union {
		long result;
		char complaint[512]; /* the socket is the probe's stderr too */
	} reply;
	long size = must(recv(socket, &reply, sizeof(reply), 0));

	if (size != sizeof(reply.result))
		tap_bail("the probe ended: %.*s", (int)size, reply.complaint);
	return reply.result;
}

int call_serve(int socket)
{
	static struct request request;

	while (recv(socket, &request, sizeof(request), 0) > 0) {
		const struct call call = {
			.function = (call_fn *)((intptr_t)call_serve + request.function_offset),
			.path = request.texts,
			.number = request.number,
			.other = request.texts + strlen(request.texts) + 1,
		};
		long result = call.function(&call);

		if (send(socket, &result, sizeof(result), 0) < 0)
			return 1;
	}
	return 0;
}

long result_of(long ret)
{
	return ret < 0 ? -errno : ret;
}

long result_closing(long fd)
{
	return result_of(fd < 0 ? fd : close(fd));
}

long result_of_child(pid_t pid)
{
	int status;

	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return -errno;
	if (WIFSIGNALED(status))
		return WTERMSIG(status) == SIGSYS ? -KILLED_BY_FILTER : -EINTR;
	return -WEXITSTATUS(status);
}

long call_in_child(call_fn *function, const struct call *call)
{
	pid_t pid = fork();

	if (!pid) {
		long result = function(call);

		_exit(result < 0 ? -result : 0);
	}
	return result_of_child(pid);
}
