// SPDX-License-Identifier: MIT
#include "cli/prompt.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"

/* What the command has made the terminal type, and what the user meant for it, arrives meanwhile.
 */
#define SETTLE_MS 200

/*
 * Undoes what could hide the question or change its words: an unfinished sequence, colours and the
 * palette, other character sets, margins, no wrapping, and output that is held back.
 */
#define RESTORE_SCREEN                                                               \
	"\030\033\\\033[0m\033]104\007\033]110\007\033]111\007\033(B\017\033[?2026l" \
	"\033[?7h\0337\033[?69l\033[r\0338\r\n\033[J"

struct prompt {
	uint64_t number;
	int cancel_fd;
	char text[];
};

int prompts_init(struct prompts *prompts, struct sbx_error *err)
{
	return pipe2(prompts->fds, O_CLOEXEC | O_NONBLOCK) < 0
		       ? error_system(err, errno, "cannot prepare for questions")
		       : 0;
}

static void prompt_free(struct prompt *prompt)
{
	if (prompt)
		close_fd(&prompt->cancel_fd);
	free(prompt);
}
DEFINE_CLEANUP(struct prompt *, prompt_free)

enum sbx_answer prompts_add(void *context, const struct sbx_question *question)
{
	const size_t size = strlen(question->text) + 1;
	struct prompt *prompt = malloc(sizeof(*prompt) + size);
	const struct prompts *prompts = context;

	if (!prompt)
		return SBX_ANSWER_NONE;
	*prompt =
		(struct prompt){ question->number, fcntl(question->cancel_fd, F_DUPFD_CLOEXEC, 3) };
	memcpy(prompt->text, question->text, size);
	if (write(prompts->fds[1], (void *[]){ prompt }, sizeof(void *)) < 0)
		prompt_free(prompt);
	return SBX_ANSWER_NONE;
}

/* What the command writes to a pipe could be drawn over the question. */
static bool can_hold_output(void)
{
	struct stat st;

	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (!fstat(fd, &st) && (S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode)))
			return false;
	return true;
}

static bool is_full_screen(const struct terminal *terminal)
{
	struct termios modes;

	return terminal->master >= 0 && !tcgetattr(terminal->master, &modes) &&
	       !(modes.c_lflag & ICANON);
}

static enum sbx_answer read_answer(int tty)
{
	static const char *const words[] = { NULL, "no", "once", "sandbox", "always" };
	char line[256];
	const ssize_t size = read(tty, line, sizeof(line));

	if (size <= 1)
		return SBX_ANSWER_NO;
	for (enum sbx_answer answer = SBX_ANSWER_NO; answer < ARRAY_SIZE(words); answer++)
		if (!strncasecmp(line, words[answer], size - 1))
			return answer;
	return SBX_ANSWER_NONE;
}

static void converse(const struct prompt *prompt, int tty, int interrupt_fd)
{
	struct pollfd fds[] = { { prompt->cancel_fd, POLLIN },
				{ interrupt_fd, POLLIN },
				{ tty, POLLIN } };
	enum sbx_answer answer = SBX_ANSWER_NONE;

	dprintf(tty, RESTORE_SCREEN);
	poll(fds, 2, SETTLE_MS);
	while (!answer) {
		tcflush(tty, TCIFLUSH);
		dprintf(tty,
			"sbxctl: question %" PRIu64
			": %s\n  [o]nce, for this [s]andbox, [a]lways or [n]o: ",
			prompt->number, prompt->text);
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0 || fds[0].revents || fds[1].revents) {
			dprintf(tty, fds[0].revents ? "(closed)\n" : "\n");
			return;
		}
		answer = read_answer(tty);
	}
	if (sbx_ask_answer(prompt->number, answer, NULL))
		dprintf(tty, "sbxctl: that came too late\n");
}

static void give_notice(const struct prompt *prompt, const struct terminal *terminal)
{
	if (terminal->raw)
		fputs("\a\r\n", stderr);
	cli_say("question %" PRIu64 ": %s Answer with `sbxctl ask allow %" PRIu64
		"` or `sbxctl ask deny %" PRIu64 "`.",
		prompt->number, prompt->text, prompt->number, prompt->number);
	if (terminal->raw)
		fputs("\r", stderr);
}

/* The command's output waits while this runs. */
void prompts_serve(struct prompts *prompts, struct terminal *terminal, int interrupt_fd)
{
	auto_close int tty = open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
	auto_cleanup(prompt_free_ptr) struct prompt *prompt = NULL;

	if (read(prompts->fds[0], (void *)&prompt, sizeof(void *)) < 0 ||
	    poll(&(struct pollfd){ prompt->cancel_fd, POLLIN }, 1, 0))
		return;
	terminal_flush(terminal);
	if (tty < 0 || tcgetpgrp(tty) != getpgrp() || !can_hold_output() ||
	    is_full_screen(terminal)) {
		give_notice(prompt, terminal);
		return;
	}
	terminal_disengage(terminal);
	converse(prompt, tty, interrupt_fd);
	terminal_engage(terminal);
}
