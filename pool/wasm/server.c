// SPDX-License-Identifier: MIT
#include "pool/wasm/server.h"

#include <sched.h>
#include <string.h>
#include <sys/socket.h>

#include "base/system.h"
#include "pool/wasm/execute.h"
#include "pool/wasm/filter.h"
#include "pool/wasm/folders.h"
#include "pool/wasm/job.h"
#include "pool/wasm/relro.h"
#include "protocol/wasm_start.h"
#include "protocol/wire.h"

/* Not a message of the wire's, which would leave copies of the key on the heap. */
static bool receive(struct wasm_fork *request, int fds[2])
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))];
	struct iovec data = { request, sizeof(*request) };
	struct msghdr packet = { .msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control) };
	const struct cmsghdr *rights;

	if (TEMP_FAILURE_RETRY(recvmsg(WASM_FD_CONTROL, &packet, 0)) != sizeof(*request))
		return false;
	rights = CMSG_FIRSTHDR(&packet);
	if (rights)
		memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
	return rights;
}

static bool serve_one(void)
{
	auto_cleanup(close_pair) int fds[2] = { -1, -1 };
	struct wasm_fork request;
	struct sbx_error err;
	pid_t pid;

	if (!receive(&request, fds))
		return false;
	pid = fork_into(CLONE_PARENT, fds[1], NULL, request.key);
	explicit_bzero(&request, sizeof(request));
	if (!pid) {
		close(WASM_FD_CONTROL);
		close_fd(&fds[1]);
		job_run(fds[0]);
	}
	if (pid == -EAGAIN)
		error_set(&err, SBX_ERR_LIMIT, "the sandbox is at its limit of processes");
	else if (pid < 0)
		error_system(&err, pid, "cannot start the module's process");
	if (pid < 0)
		wire_refuse(fds[0], &err);
	return true;
}

int server_run(void)
{
	int ret;

	signals_reset();
	execute_prepare();
	relro_move_to_files();
	ret = folders_survey() ?: filter_for_modules();
	if (ret) {
		fprintf(stderr, "cannot confine itself: %s\n", strerror(-ret));
		return 1;
	}
	if (dup2(STDIN_FILENO, STDERR_FILENO) < 0 ||
	    write(WASM_FD_CONTROL, WASM_READY, strlen(WASM_READY)) < 0)
		return 1;
	while (serve_one())
		;
	/* LLVM's destructors would only take time. */
	_exit(0);
}
