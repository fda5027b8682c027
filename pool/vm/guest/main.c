// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "pool/vm/guest/boot.h"
#include "pool/vm/guest/commands.h"
#include "pool/vm/guest/fuse.h"
#include "pool/vm/guest/gateway.h"
#include "pool/vm/stream.h"

#define LAST_WORDS_ROUNDS 20
#define LAST_WORDS_MS 50

struct agent agent = { .port.fd = -1 };

static enum {
	BOOTING,
	PAUSING, /* until no call waits for the host */
	PAUSED,
	STARTING, /* likewise */
	RUNNING,
} state;
static pid_t mounter;
static int children_fd;

/* The kernel panics when this process exits, which ends QEMU. */
int must(long result, const char *what)
{
	struct watches watches = { 0 };
	char text[VM_ERROR_SIZE];

	if (result >= 0)
		return (int)result;
	snprintf(text, sizeof(text), "%s: %s", what,
		 strerrordesc_np(result == -1 ? errno : (int)-result));
	agent.port.holding = false;
	port_send(&agent.port, VM_FAILED, 0, text, strlen(text));
	for (int i = 0; i < LAST_WORDS_ROUNDS; i++) {
		port_watch(&agent.port, &watches);
		poll(NULL, 0, LAST_WORDS_MS);
	}
	_exit(1);
}

void *must_have(void *memory)
{
	must(memory ? 0 : -ENOMEM, "the agent");
	return memory;
}

static void read_start(const struct vm_start *start, size_t size)
{
	const uint64_t *groups = (const uint64_t *)(start + 1);
	const char *spec = (const char *)(groups + start->group_count);

	agent.start = *start;
	free(agent.groups);
	agent.groups = must_have(calloc(start->group_count + 1, sizeof(gid_t)));
	for (size_t i = 0; i < start->group_count; i++)
		agent.groups[i] = groups[i];
	spec_done(&agent.spec);
	buffer_add(&agent.spec.bytes, spec, (const char *)start + size - spec);
	must(spec_parse(&agent.spec, NULL), "the spec");
}

/* All that was meant for the earlier host is dropped. The commands are still frozen. */
static void start_clone(const struct vm_start *start, size_t size)
{
	read_start(start, size);
	boot_become_clone();
	buffer_done(&agent.port.held);
	port_release(&agent.port);
	for (struct stream *stream = agent.port.streams; stream; stream = stream->next)
		stream_abandon(stream);
	commands_disown();
	gateway_renew();
	fuse_reopen_all();
	state = STARTING;
}

static void run(void)
{
	port_release(&agent.port);
	commands_freeze(false);
	state = RUNNING;
}

static int receive(struct port *port, const struct vm_frame *frame, const void *payload)
{
	switch (frame->kind) {
	case VM_START:
		start_clone(payload, frame->size);
		break;
	case VM_PAUSE:
		commands_freeze(true);
		fuse_survey_all();
		state = PAUSING;
		break;
	case VM_RESUME:
		boot_set_clock(payload);
		run();
		break;
	case VM_EXEC:
		boot_set_clock(&((const struct vm_exec *)payload)->now);
		commands_start(frame->id, payload);
		break;
	case VM_SIGNAL:
		commands_signal(frame->id, payload);
		break;
	case VM_REPLY:
		fuse_receive(frame, payload);
		break;
	case VM_ANSWER:
		gateway_answer(frame->id, payload, frame->size);
		break;
	case VM_ACCEPT:
		gateway_accept(frame->id, *(const uint64_t *)payload);
		break;
	default:
		return stream_receive(port, frame, payload);
	}
	return 0;
}

static void on_child(void *unused, short events)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	must(read(children_fd, &info, sizeof(info)), "cannot read a signal");
	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
		if (state != BOOTING || pid != mounter) {
			commands_note_status(pid, status);
			continue;
		}
		errno = WEXITSTATUS(status);
		must(status ? -1 : 0, "cannot mount in the guest's root");
		state = PAUSING;
	}
}

static void advance(void)
{
	if (state == PAUSING && fuse_is_idle()) {
		port_send(&agent.port, VM_PAUSED, 0, NULL, 0);
		port_hold(&agent.port);
		state = PAUSED;
	} else if (state == STARTING && fuse_is_idle()) {
		port_send(&agent.port, VM_READY, 0, NULL, 0);
		run();
	}
}

static void boot(void)
{
	sigset_t signals;

	agent.port = (struct port){ boot_open_port(), VM_HOST_FRAME_MAX, receive };
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	children_fd = must(signalfd(-1, &signals, SFD_CLOEXEC), "signalfd");
	fuse_init(boot_mount_root());
	commands_init();
	gateway_open();
	mounter = must(fork(), "fork");
	if (!mounter)
		_exit(boot_fill_root());
}

int main(void)
{
	struct watches watches = { 0 };

	/* It mounts, loads modules and sets the clock: never run it on a host. */
	if (getpid() != 1 || !getenv("SBX_GUEST")) {
		fputs("sbx-guest: this program runs only inside sbx's virtual machines\n", stderr);
		return 2;
	}
	for (boot();; advance()) {
		if (state == BOOTING || state == RUNNING) {
			fuse_watch(&watches);
			gateway_watch(&watches);
			commands_watch(&watches);
			stream_watch_all(&agent.port, &watches);
			watches_add(&watches, children_fd, POLLIN, on_child, NULL);
		}
		port_watch(&agent.port, &watches);
		must(watches_run(&watches, -1), "poll");
		must(agent.port.error, "the port");
	}
}
