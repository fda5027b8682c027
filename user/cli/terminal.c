// SPDX-License-Identifier: MIT
#include "cli/terminal.h"

#include <string.h>
#include <sys/ioctl.h>

#include "base/system.h"

/* More than a terminal buffers, so that a surviving child cannot keep the flush going. */
#define FLUSH_READS 64

void terminal_copy_size(const struct terminal *terminal)
{
	struct winsize size;

	if (terminal->master >= 0 && !ioctl(terminal->output, TIOCGWINSZ, &size))
		ioctl(terminal->master, TIOCSWINSZ, &size);
}

int terminal_open(struct terminal *terminal, struct sbx_sandbox *sandbox, int stdio[3],
		  struct sbx_error *err)
{
	bool is_terminal[3];
	struct termios modes;
	int ret;

	*terminal = (struct terminal){ .master = -1, .slave = -1 };
	for (int i = 0; i < 3; i++)
		is_terminal[i] = stdio[i] >= 0 && isatty(stdio[i]);
	if (!is_terminal[0] && !is_terminal[1] && !is_terminal[2])
		return 0;
	if (is_terminal[1])
		terminal->output = STDOUT_FILENO;
	else if (is_terminal[2])
		terminal->output = STDERR_FILENO;
	else
		terminal->output = STDIN_FILENO;
	terminal->input = is_terminal[0] ? 0 : terminal->output;
	terminal->is_stdin = is_terminal[0];
	terminal->is_stdout = is_terminal[1];
	ret = sbx_pty_open(sandbox, &terminal->master, &terminal->slave, err);
	if (ret)
		return ret;
	if (!tcgetattr(terminal->input, &modes)) {
		/* Output is processed once: by the caller's terminal, unless that is wholly raw. */
		if (!terminal->is_stdin || !terminal->is_stdout)
			modes.c_oflag &= ~OPOST;
		tcsetattr(terminal->slave, TCSANOW, &modes);
	}
	terminal_copy_size(terminal);
	for (int i = 0; i < 3; i++)
		stdio[i] = is_terminal[i] ? terminal->slave : stdio[i];
	ret = fd_set_nonblocking(terminal->master);
	return ret ? error_system(err, ret, "cannot set up the terminal") : 0;
}

/* A pager or a password prompt opens /dev/tty, and shows itself by changing the modes. */
static bool wants_keyboard(const struct terminal *terminal)
{
	struct termios modes;

	return terminal->is_stdin ||
	       (!tcgetattr(terminal->master, &modes) && (~modes.c_lflag & (ICANON | ECHO)));
}

static bool is_in_foreground(int fd)
{
	pid_t group = tcgetpgrp(fd);

	/* Job control does not apply to a terminal that is not the controlling one. */
	return group < 0 || group == getpgrp();
}

void terminal_engage(struct terminal *terminal)
{
	struct termios raw;

	if (terminal->master < 0 || terminal->raw || terminal->input < 0 ||
	    !is_in_foreground(terminal->input) || !wants_keyboard(terminal) ||
	    tcgetattr(terminal->input, &terminal->saved) < 0)
		return;
	raw = terminal->saved;
	cfmakeraw(&raw);
	/* Other programs of the caller's pipeline write to this terminal too. */
	if (!terminal->is_stdin || !terminal->is_stdout)
		raw.c_oflag = terminal->saved.c_oflag;
	terminal->raw = !tcsetattr(terminal->input, TCSADRAIN, &raw);
}

void terminal_disengage(struct terminal *terminal)
{
	if (terminal->raw && terminal->input >= 0)
		tcsetattr(terminal->input, TCSADRAIN, &terminal->saved);
	terminal->raw = false;
}

void terminal_interests(const struct terminal *terminal, struct pollfd fds[2])
{
	fds[0] = (struct pollfd){ terminal->raw && !terminal->typed_size ? terminal->input : -1,
				  POLLIN };
	fds[1] = (struct pollfd){ terminal->master, POLLIN | (terminal->typed_size ? POLLOUT : 0) };
}

static bool relay_output(struct terminal *terminal)
{
	char data[16384];
	ssize_t size = read(terminal->master, data, sizeof(data));

	/* Before a prompt shows, so that the answer is not echoed. */
	terminal_engage(terminal);
	for (ssize_t done = 0; done < size;) {
		ssize_t put = write(terminal->output, data + done, size - done);

		if (put < 0 && errno != EAGAIN && errno != EINTR)
			break;
		if (put < 0)
			poll(&(struct pollfd){ terminal->output, POLLOUT }, 1, -1);
		else
			done += put;
	}
	return size > 0;
}

void terminal_relay(struct terminal *terminal, const struct pollfd fds[2])
{
	ssize_t size;

	if (fds[0].revents) {
		size = read(terminal->input, terminal->typed, sizeof(terminal->typed));
		if (size > 0) {
			terminal->typed_size = size;
			terminal->suspend_typed =
				terminal->typed[size - 1] == (char)terminal->saved.c_cc[VSUSP];
		} else if (!size || (errno != EAGAIN && errno != EINTR)) {
			terminal_disengage(terminal);
			terminal->input = -1;
		}
	}
	size = terminal->typed_size ? write(terminal->master, terminal->typed, terminal->typed_size)
				    : 0;
	if (size > 0) {
		terminal->typed_size -= size;
		memmove(terminal->typed, terminal->typed + size, terminal->typed_size);
	}
	if (fds[1].revents & POLLIN)
		relay_output(terminal);
}

void terminal_flush(struct terminal *terminal)
{
	for (int i = 0; terminal->master >= 0 && i < FLUSH_READS && relay_output(terminal); i++)
		;
}

void terminal_done(struct terminal *terminal)
{
	terminal_flush(terminal);
	terminal_disengage(terminal);
	close_fd(&terminal->slave);
	close_fd(&terminal->master);
}
