/* SPDX-License-Identifier: MIT */
/* Puts a sandbox's questions to the user of a foreground command. */
#ifndef SBX_CLI_PROMPT_H
#define SBX_CLI_PROMPT_H

#include "cli/terminal.h"

/* The library's thread writes to the second, and the foreground's loop reads from the first. */
struct prompts {
	int fds[2];
};

int prompts_init(struct prompts *prompts, struct sbx_error *err);
/* An sbx_ask_fn. It leaves the answer to prompts_serve(), or to `sbxctl ask`. */
enum sbx_answer prompts_add(void *prompts, const struct sbx_question *question);
/* For when fds[0] is readable. A prompt ends early once INTERRUPT_FD is readable. */
void prompts_serve(struct prompts *prompts, struct terminal *terminal, int interrupt_fd);

#endif
