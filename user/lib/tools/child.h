/* SPDX-License-Identifier: MIT */
/* A server's process, outside any sandbox, with pipes for its stdin and stdout. */
#ifndef SBX_LIB_TOOLS_CHILD_H
#define SBX_LIB_TOOLS_CHILD_H

#include <sys/types.h>

#include "protocol/message.h"

struct tool_child {
	pid_t pid; /* it leads a session, so the terminal's signals are not for it */
	int pidfd;
	int input_fd; /* neither blocks */
	int output_fd;
};

/* SETTINGS has "argv", "env" and "cwd". */
int tool_child_start(struct tool_child *child, struct json_object *settings, struct sbx_error *err);
/* Closes its input, then sends its group SIGTERM and SIGKILL. Returns its wait status. */
int tool_child_end(struct tool_child *child);

#endif
