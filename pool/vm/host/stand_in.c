// SPDX-License-Identifier: MIT
#include "pool/vm/host/stand_in.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "base/buffer.h"
#include "base/system.h"
#include "pool/vm/host/errand.h"

#define NULL_DEVICE makedev(1, 3)
#define EXIT_OWN_FAILURE 125
#define KEPT_SOCKETS 64

struct stand_in {
	const struct stand_in_order *order;
	struct vm_exec exec;
	int root_fd;
	/* The worker finds whose connection the proxy has refused by who holds the socket. */
	int kept[KEPT_SOCKETS];
	size_t socket_count;
};

static enum vm_descriptor_type type_of(const struct stand_in_order *order, int fd,
				       const struct stat *st)
{
	int mode = fcntl(fd, F_GETFL) & O_ACCMODE;
	struct stat terminal, input;

	if (S_ISCHR(st->st_mode) && st->st_rdev == NULL_DEVICE)
		return VM_FD_NULL;
	if (S_ISCHR(st->st_mode) && !fstat(order->terminal, &terminal) &&
	    terminal.st_rdev == st->st_rdev)
		return VM_FD_TERMINAL;
	/* A program may answer on a socket that is its stdin. */
	if (S_ISSOCK(st->st_mode) && !fstat(STDIN_FILENO, &input) && input.st_ino == st->st_ino &&
	    input.st_dev == st->st_dev)
		return VM_FD_SOCKET;
	if (fd <= STDERR_FILENO)
		return fd == STDIN_FILENO ? VM_FD_INPUT : VM_FD_OUTPUT;
	if (mode == O_RDWR)
		return VM_FD_SOCKET;
	return mode == O_RDONLY ? VM_FD_INPUT : VM_FD_OUTPUT;
}

/* Output to one file shares a stream, which keeps its order. */
static void add_descriptors(const struct stand_in_order *order, struct buffer *out)
{
	struct vm_descriptor all[PACKET_FDS_MAX];
	struct stat st[PACKET_FDS_MAX] = { 0 };

	for (size_t i = 0; i < order->number_count; i++) {
		fstat(order->numbers[i], &st[i]);
		all[i] = (struct vm_descriptor){ order->numbers[i],
						 type_of(order, order->numbers[i], &st[i]) };
		while (all[all[i].first].type != all[i].type ||
		       st[all[i].first].st_dev != st[i].st_dev ||
		       st[all[i].first].st_ino != st[i].st_ino)
			all[i].first++;
		buffer_add(out, &all[i], sizeof(all[i]));
	}
}

static uint32_t add_strings(struct buffer *out, const char *const *strings)
{
	uint32_t count = 0;

	for (; strings[count]; count++)
		buffer_add_string(out, strings[count]);
	return count;
}

/*
 * The guest's terminal does the echoing and the signals, so the host's only carries bytes. With
 * EXTPROC it can show the guest's modes all the same.
 */
static void take_terminal(int fd, struct vm_exec *exec)
{
	struct termios raw;

	if (fd < 0 || tcgetattr(fd, &exec->terminal) < 0)
		return;
	ioctl(fd, TIOCGWINSZ, &exec->window);
	raw = exec->terminal;
	cfmakeraw(&raw);
	raw.c_lflag |= EXTPROC | (exec->terminal.c_lflag & VM_MODE_FLAGS);
	/* On its own, this byte would read as the end. No text in UTF-8 has it. */
	raw.c_cc[VEOF] = UINT8_MAX;
	tcsetattr(fd, TCSANOW, &raw);
}

static int send_exec(struct stand_in *self)
{
	const struct stand_in_order *order = self->order;
	auto_buffer struct buffer payload = { 0 };
	struct vm_exec *exec = &self->exec;
	int fds[PACKET_FDS_MAX];
	auto_close int fd = -1;
	int ret;

	take_terminal(order->terminal, exec);
	buffer_add(&payload, exec, sizeof(*exec));
	add_descriptors(order, &payload);
	buffer_add_string(&payload, order->cwd);
	exec->argument_count = add_strings(&payload, order->argv);
	exec->variable_count = add_strings(&payload, order->env);
	exec->descriptor_count = order->number_count;
	exec->umask = order->umask;
	exec->has_tools = order->tools != NULL;
	if (payload.failed)
		return -ENOMEM;
	memcpy(payload.data, exec, sizeof(*exec));
	fd = memfd_from(payload.data, payload.size);
	if (fd < 0)
		return fd;
	fds[0] = fd;
	memcpy(fds + 1, order->numbers, order->number_count * sizeof(int));
	ret = packet_send(order->monitor_fd, (struct vm_frame){ 0, VM_EXEC }, NULL, fds,
			  1 + order->number_count);
	/* So that their other ends see it when the command closes them. */
	for (size_t i = 0; i < order->number_count; i++)
		if (order->numbers[i] != order->terminal)
			dup2(self->root_fd, order->numbers[i]);
	return ret;
}

static int pass_signal(const struct stand_in *self, int signal_fd)
{
	struct signalfd_siginfo info;
	struct vm_signal signal = { 0 };

	if (read(signal_fd, &info, sizeof(info)) != sizeof(info))
		return -errno;
	/* The worker continues this process for reasons of its own. */
	if (info.ssi_signo == SIGCONT || info.ssi_signo == SIGXFSZ || info.ssi_signo == SIGPIPE)
		return 0;
	if (info.ssi_signo == (uint32_t)STAND_IN_SIGNAL)
		signal = (struct vm_signal){ info.ssi_int & ~STAND_IN_TO_GROUP,
					     !!(info.ssi_int & STAND_IN_TO_GROUP) };
	else if (info.ssi_signo == SIGWINCH)
		ioctl(self->order->terminal, TIOCGWINSZ, &signal.window);
	else
		signal = (struct vm_signal){ info.ssi_signo, true };
	return packet_send(self->order->monitor_fd, (struct vm_frame){ sizeof(signal), VM_SIGNAL },
			   &signal, NULL, 0);
}

static int run_errand(struct stand_in *self, struct packet *packet)
{
	auto_close int fd = -1;
	struct vm_reply reply;
	int *slot, ret;

	/* Denials then name the guest's program. */
	packet->caller.name[VM_NAME_SIZE - 1] = '\0';
	if (packet->caller.name[0])
		prctl(PR_SET_NAME, packet->caller.name);
	reply = errand_run(&packet->frame, packet->bytes, self->root_fd, self->order->tools, &fd);
	ret = packet_send(self->order->monitor_fd, (struct vm_frame){ sizeof(reply), VM_REPLY },
			  &reply, &fd, fd >= 0);
	if (fd >= 0 && packet->frame.kind != VM_CALL) {
		slot = &self->kept[self->socket_count % KEPT_SOCKETS];
		if (self->socket_count++ >= KEPT_SOCKETS)
			close(*slot);
		*slot = take_fd(&fd);
	}
	return ret;
}

static int serve(struct stand_in *self, int signal_fd, struct vm_exit *exit)
{
	struct pollfd fds[] = { { self->order->monitor_fd, POLLIN }, { signal_fd, POLLIN } };
	static struct packet packet;
	int ret = 0;

	while (!ret) {
		if (poll(fds, ARRAY_SIZE(fds), -1) <= 0)
			continue;
		if (!fds[0].revents) {
			pass_signal(self, signal_fd);
			continue;
		}
		ret = packet_receive(fds[0].fd, &packet);
		if (!ret && packet.frame.kind == VM_EXIT) {
			*exit = packet.exit;
			break;
		}
		/* That is how the worker learns of a stop. It lets this process go on at once. */
		if (!ret && packet.frame.kind == VM_STOPPED)
			kill(getpid(), SIGSTOP);
		else if (!ret)
			run_errand(self, &packet);
	}
	return ret;
}

struct vm_exit stand_in_run(const struct stand_in_order *order)
{
	struct stand_in self = { order, .root_fd = open("/", O_PATH | O_CLOEXEC) };
	struct vm_exit exit = { .status = W_EXITCODE(EXIT_OWN_FAILURE, 0) };
	int signal_fd, ret;
	sigset_t all;

	umask(0);
	sigfillset(&all);
	signal_fd = signalfd(-1, &all, SFD_CLOEXEC);
	ret = signal_fd < 0 || self.root_fd < 0 ? -errno : send_exec(&self);
	/* A monitor that has ended may have left its reason. */
	if (!ret || ret == -EPIPE)
		ret = serve(&self, signal_fd, &exit);
	if (ret == -ECONNRESET)
		strcpy(exit.error, "the virtual machine has ended");
	else if (ret)
		snprintf(exit.error, sizeof(exit.error), "cannot reach the virtual machine: %s",
			 strerrordesc_np(-ret));
	if (self.exec.terminal.c_cflag)
		tcsetattr(order->terminal, TCSANOW, &self.exec.terminal);
	return exit;
}
