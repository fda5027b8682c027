/* SPDX-License-Identifier: MIT */
/*
 * Relays between the caller's terminal and one in the sandbox. The command never gets the caller's.
 */
#ifndef SBX_CLI_TERMINAL_H
#define SBX_CLI_TERMINAL_H

#include <poll.h>
#include <termios.h>

#include "base/buffer.h"

struct terminal {
	int master; /* -1 if no terminal is relayed, and then the functions do nothing */
	int slave;
	int input; /* the caller's, or -1 after its end */
	int output;
	bool is_stdin;
	bool is_stdout;
	bool raw;
	bool suspend_typed; /* the last key relayed was the suspend key */
	struct termios saved;
	char typed[4096];
	size_t typed_size;
};

/* Replaces each of STDIO that is a terminal with the sandbox's. */
int terminal_open(struct terminal *terminal, struct sbx_sandbox *sandbox, int stdio[3],
		  struct sbx_error *err);
/* Relays the remaining output, and restores the caller's modes. */
void terminal_done(struct terminal *terminal);

/* Takes the keyboard if the command wants it and this process is in the foreground. */
void terminal_engage(struct terminal *terminal);
void terminal_disengage(struct terminal *terminal);
void terminal_copy_size(const struct terminal *terminal);

void terminal_interests(const struct terminal *terminal, struct pollfd fds[2]);
void terminal_relay(struct terminal *terminal, const struct pollfd fds[2]);
/* Relays the output that is there now. */
void terminal_flush(struct terminal *terminal);

#endif
