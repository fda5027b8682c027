// SPDX-License-Identifier: MIT
#include "lib/interpreter.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <utlist.h>

#include "base/lock.h"
#include "lib/code.h"

#define INTERPRETERS_MAX 16
#define SESSION_NAME_MAX 200

/* For every sandbox's list, and each interpreter's `users`. */
static pthread_mutex_t lists = PTHREAD_MUTEX_INITIALIZER;

int interpreter_start(struct interpreter *interpreter, const struct sbx_exec_opts *opts,
		      struct sbx_error *err)
{
	auto_cleanup(close_pair) int pair[2] = { -1, -1 };
	int stdio[] = { -1, SBX_STDIO_DEFAULT, SBX_STDIO_DEFAULT };
	const struct sbx_exec_opts command = { sizeof(command),
					       SBX_EXEC_STREAM,
					       .env = opts->env,
					       .cwd = opts->cwd,
					       .stdio = stdio,
					       .language = opts->language,
					       .code = interpreter->program,
					       .tools = opts->tools };
	int ret;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot start the interpreter");
	stdio[0] = pair[1];
	ret = process_spawn(interpreter->sandbox, &command, &interpreter->process, err);
	if (!ret)
		interpreter->socket = take_fd(&pair[0]);
	return ret;
}

void interpreter_stop(struct interpreter *interpreter)
{
	sbx_process_free(take_ptr(&interpreter->process));
	close_fd(&interpreter->socket);
	interpreter->cells = 0;
}

static void interpreter_free(struct interpreter *interpreter)
{
	interpreter_stop(interpreter);
	close_fd(&interpreter->turn_fd);
	free(interpreter->session);
	free(interpreter);
}
DEFINE_CLEANUP(struct interpreter *, interpreter_free)

void interpreters_free(struct sbx_sandbox *sandbox)
{
	struct interpreter *interpreter, *next;

	LL_FOREACH_SAFE(sandbox->interpreters, interpreter, next)
		interpreter_free(interpreter);
	sandbox->interpreters = NULL;
}

static struct interpreter *add(struct sbx_sandbox *sandbox, const char *program,
			       const char *session, struct sbx_error *err)
{
	auto_cleanup(interpreter_free_ptr) struct interpreter *fresh = malloc(sizeof(*fresh));

	if (fresh)
		*fresh = (struct interpreter){ .socket = -1,
					       .sandbox = sandbox,
					       .session = strdup(session),
					       .program = program,
					       .turn_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK),
					       .users = 1 };
	if (!fresh || !fresh->session || fresh->turn_fd < 0) {
		error_system(err, errno, "cannot start the interpreter");
		return NULL;
	}
	LL_PREPEND(sandbox->interpreters, fresh);
	return take_ptr(&fresh);
}

static int join(struct sbx_sandbox *sandbox, const char *program, const char *session,
		struct interpreter **out, struct sbx_error *err)
{
	HOLD(&lists);
	struct interpreter *interpreter;
	size_t count = 0;

	LL_FOREACH(sandbox->interpreters, interpreter) {
		if (interpreter->program == program && !strcmp(interpreter->session, session)) {
			interpreter->users++;
			*out = interpreter;
			return 0;
		}
		count++;
	}
	if (count >= INTERPRETERS_MAX)
		return error_set(err, SBX_ERR_LIMIT,
				 "the sandbox has %d interpreters already: have one of them exit",
				 INTERPRETERS_MAX);
	*out = add(sandbox, program, session, err);
	return *out ? 0 : -EIO;
}

static void leave(struct interpreter *interpreter)
{
	HOLD(&lists);

	if (--interpreter->users || interpreter->process)
		return;
	LL_DELETE(interpreter->sandbox->interpreters, interpreter);
	interpreter_free(interpreter);
}

static bool await_turn(const struct interpreter *interpreter, int cancel_fd)
{
	struct pollfd fds[] = { { interpreter->turn_fd, POLLIN }, { cancel_fd, POLLIN } };
	eventfd_t turn;

	do {
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[1].revents)
			return false;
	} while (eventfd_read(interpreter->turn_fd, &turn));
	return true;
}

int interpreter_take(struct sbx_sandbox *sandbox, const char *language, const char *session,
		     int cancel_fd, struct interpreter **out, struct sbx_error *err)
{
	const char *program = code_for_cells(language, err);
	struct interpreter *interpreter = NULL;
	int ret;

	if (!program)
		return -EINVAL;
	if (strlen(session) > SESSION_NAME_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a session's name may have %d bytes",
				 SESSION_NAME_MAX);
	ret = join(sandbox, program, session, &interpreter, err);
	if (ret)
		return ret;
	if (await_turn(interpreter, cancel_fd)) {
		*out = interpreter;
		return 0;
	}
	leave(interpreter);
	return error_system(err, ECANCELED, "the cell has not run");
}

void interpreter_put(struct interpreter *interpreter)
{
	eventfd_write(interpreter->turn_fd, 1);
	leave(interpreter);
}
