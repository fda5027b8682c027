// SPDX-License-Identifier: MIT
/*
 * Running programs and mapping code. Only the caller can make these calls, so the supervisor
 * refuses and reports what it sees, and Landlock and noexec mounts do the enforcing.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "pool/worker/supervisor/handlers.h"

/* As in the kernel. */
#define HEAD_SIZE 256
#define INTERPRETERS_MAX 5
#define EXEC_RULES (SBX_TABLE_EXEC_ALLOW | SBX_TABLE_EXEC_DENY)

/* Returns the path after "#!", which lies in HEAD, or NULL. */
static const char *read_interpreter(struct call *call, const struct place *place,
				    char head[HEAD_SIZE + 1])
{
	char name[FD_NAME_SIZE];
	char *path;

	if (file_read_into(call->fds_fd, fd_name(name, place->fd), head, HEAD_SIZE + 1) < 2 ||
	    strncmp(head, "#!", 2) != 0)
		return NULL;
	path = head + 2 + strspn(head + 2, " \t");
	path[strcspn(path, " \t\n")] = '\0';
	return path;
}

static bool is_program(const struct place *place)
{
	return place_type(place) == S_IFREG && place->st.stx_mode & 0111;
}

/* What cannot be found or run is left to the kernel, which knows the right error. */
static int judge_program(struct call *call, struct place *place)
{
	bool has_rules = judge_flags() & EXEC_RULES;

	for (int depth = 0; depth <= INTERPRETERS_MAX && is_program(place); depth++) {
		int ret = judge(call, place, SBX_OP_EXEC, SBX_RIGHT_READ, USE_CONTENT);
		char head[HEAD_SIZE + 1];
		const char *interpreter;

		if (!ret && has_rules)
			ret = judge(call, place, SBX_OP_EXEC, SBX_RIGHT_EXEC, USE_METADATA);
		interpreter = ret ? NULL : read_interpreter(call, place, head);
		if (!interpreter)
			return ret;
		place_done(place);
		ret = find_path(call, place, AT_FDCWD, interpreter, FIND_FOLLOW, SBX_OP_EXEC);
		if (ret)
			return leads_nowhere(ret) ? 0 : ret;
	}
	return 0;
}

long serve_exec(struct call *call)
{
	PLACE(place);
	int ret = find_file(call, &place, call_flags(call), SBX_OP_EXEC);

	if (ret)
		return leads_nowhere(ret) ? CALL_CONTINUE : ret;
	return judge_program(call, &place) ?: call_continue_after_handovers(call);
}

long serve_mmap(struct call *call)
{
	PLACE(place);

	if (find_file(call, &place, 0, SBX_OP_EXEC))
		return CALL_CONTINUE;
	/* So sbx-wasm asks whether a module may run. */
	if (call->request.data.args[2] & PROT_EXEC && call->request.data.args[3] & MAP_EXECUTABLE &&
	    judge_flags() & EXEC_RULES)
		return judge(call, &place, SBX_OP_EXEC, SBX_RIGHT_EXEC, USE_METADATA)
			       ?: CALL_CONTINUE;
	return judge(call, &place, SBX_OP_EXEC, SBX_RIGHT_MAP, USE_CONTENT) ?: CALL_CONTINUE;
}
