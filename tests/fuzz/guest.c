// SPDX-License-Identifier: MIT
/*
 * What a VM's guest sends to the monitor, which has one command with the ID 128. A line is one of:
 *
 *   call OP HANDLE FLAGS MODE OFFSET SIZE COMMAND PATH OTHER DATA    a handle counts from 1
 *   frame KIND ID SIZE NUMBER TEXT    the payload is the number, the text and then zeros
 *   start, pause, kill                what the host does in between
 *   raw BYTES                         with all the rest of the input
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/vm/host/commands.h"
#include "pool/vm/host/dial.h"
#include "pool/vm/stream.h"
#include "support/fence.h"
#include "support/target.h"

#define SECRET "outside the guest's root"
#define ROUNDS 6
#define LINES_MAX 200

static struct guest guest;
static struct port peer; /* the guest's end */
static int stand_in_fd, output_fd;
static uint32_t handles[LINES_MAX + 1];
static size_t handle_count;
static enum vm_op last_op;
static bool knows_secret; /* the input has a part of it, which it may write and read back */

/* The fence ends a process that makes these. A name with a slash could lead out of the root. */
#define WRAP(name, check, ...)          \
	int __wrap_##name(__VA_ARGS__); \
	int __wrap_##name(__VA_ARGS__)  \
	{                               \
		require(check);         \
		return 0;               \
	}
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
WRAP(fchownat, !strchr(name, '/') && flags, int fd, const char *name, uid_t u, gid_t g, int flags)
WRAP(fchmodat, !strchr(name, '/'), int fd, const char *name, mode_t mode, int flags)
WRAP(fallocate, fd >= 0, int fd, int mode, off_t offset, off_t size)
WRAP(fsync, fd >= 0, int fd)
WRAP(fdatasync, fd >= 0, int fd)
WRAP(setitimer, which == ITIMER_REAL, int which, const void *new, void *old)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Each socket leads to a peer that has said a word and gone. */
int dial_connect(const struct vm_dial *dial)
{
	int ends[2];

	if (dial->caller.name[0] == '!')
		return -ECONNREFUSED;
	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	require(write(ends[1], "word", 4) == 4 && !close(ends[1]));
	return ends[0];
}

int dial_query(const struct vm_dial *dial, const void *query, size_t size)
{
	require(size <= VM_QUERY_MAX);
	return dial_connect(dial);
}

int dial_tools(const char *path)
{
	return -ENOENT;
}

static int check_frame(struct port *port, const struct vm_frame *frame, const void *payload)
{
	const struct vm_reply *reply = payload;

	require(frame->kind < VM_READY);
	require(knows_secret || !memmem(payload, frame->size, SECRET, strlen(SECRET)));
	if (frame->kind != VM_REPLY)
		return 0;
	require(frame->size >= sizeof(*reply));
	if (last_op == VM_OPEN && reply->result > 0 && handle_count < LINES_MAX)
		handles[++handle_count] = reply->result;
	return 0;
}

static void play_stand_in(void *unused, short events)
{
	static struct packet packet;
	auto_close int fd = -1;
	struct vm_reply reply;

	if (packet_receive(stand_in_fd, &packet) || packet.frame.kind == VM_STOPPED)
		return;
	if (packet.frame.kind == VM_EXIT) {
		require(memchr(packet.exit.error, '\0', VM_ERROR_SIZE));
		return;
	}
	reply = errand_run(&packet.frame, packet.bytes, guest.root_fd, NULL, &fd);
	packet_send(stand_in_fd, (struct vm_frame){ sizeof(reply), VM_REPLY }, &reply, &fd,
		    fd >= 0);
}

static void settle(void)
{
	auto_cleanup(watches_done) struct watches watches = { 0 };

	for (int i = 0; i < ROUNDS && !guest.port.error; i++) {
		port_watch(&peer, &watches);
		guest_watch(&guest, &watches);
		watches_add(&watches, stand_in_fd, POLLIN, play_stand_in, NULL);
		require(!watches_run(&watches, 0));
		for (struct stream *stream = guest.port.streams; stream; stream = stream->next)
			require(stream->pending.size <= VM_STREAM_WINDOW &&
				stream->credit <= VM_STREAM_WINDOW);
	}
	require(peer.error != -EMSGSIZE && guest.errand_count <= GUEST_ERRANDS_MAX);
}

static void start_command(void)
{
	const struct {
		struct vm_exec exec;
		struct vm_descriptor output;
	} order = { { .descriptor_count = 1 }, { STDOUT_FILENO, VM_FD_OUTPUT } };
	auto_cleanup(close_pair) int fds[2] = { memfd_from(&order, sizeof(order)), -1 };
	int ends[2], output[2];

	require(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
	require(!pipe2(output, O_NONBLOCK));
	stand_in_fd = ends[0];
	output_fd = output[0];
	fds[1] = output[1];
	commands_add(&guest, 1, ends[1]);
	require(!packet_send(stand_in_fd, (struct vm_frame){ 0, VM_EXEC }, NULL, fds, 2));
	settle();
}

static uint64_t take_number(char **line)
{
	return strtoull(strsep(line, " ") ?: "", NULL, 0);
}

static void send_call(char *line)
{
	auto_buffer struct buffer rest = { 0 };
	struct vm_call call = { .op = take_number(&line) };

	call.handle = take_number(&line);
	call.handle = call.handle <= handle_count ? handles[call.handle] : call.handle;
	call.flags = take_number(&line);
	/* A folder that is closed to its owner could not be cleared away. */
	call.mode = take_number(&line) | S_IRWXU;
	call.offset = take_number(&line);
	call.size = take_number(&line);
	call.caller.command = take_number(&line);
	buffer_add_string(&rest, strsep(&line, " ") ?: "");
	buffer_add_string(&rest, strsep(&line, " ") ?: "");
	buffer_add_text(&rest, line ?: "");
	last_op = call.op;
	port_send_with(&peer, VM_CALL, 1, &call, sizeof(call), rest.data, rest.size);
}

static void send_frame(char *line)
{
	enum vm_kind kind = take_number(&line);
	uint64_t id = take_number(&line), size = take_number(&line) % (2 * VM_GUEST_FRAME_MAX);
	uint64_t number = take_number(&line);
	auto_free char *payload = calloc(1, size + sizeof(number) + strlen(line ?: "") + 1);

	require(payload);
	stpcpy(mempcpy(payload, &number, sizeof(number)), line ?: "");
	port_send(&peer, kind, id, payload, size);
}

static void play(const uint8_t *data, size_t size)
{
	auto_free char *text = input_text(data, size);
	char *rest = text;

	for (int i = 0; rest && i < LINES_MAX && !guest.port.error; i++) {
		char *line = strsep(&rest, "\n"), *word = strsep(&line, " ");

		if (!strcmp(word, "call")) {
			send_call(line);
		} else if (!strcmp(word, "frame")) {
			send_frame(line);
		} else if (!strcmp(word, "start")) {
			guest.state = GUEST_STARTING;
		} else if (!strcmp(word, "pause")) {
			port_hold(&guest.port);
			guest.state = GUEST_PAUSING;
		} else if (!strcmp(word, "kill")) {
			close_fd(&stand_in_fd);
		} else if (!strcmp(word, "raw") && line) {
			buffer_add(&peer.output, data + (line - text), size - (line - text));
			rest = NULL;
		}
		settle();
	}
}

/* Returns the root, beside which lies a file that symlinks in it lead to. */
static int make_root(int folder_fd)
{
	auto_close int fd = openat(folder_fd, "secret", O_WRONLY | O_CREAT | O_EXCL, 0600);

	require(fd >= 0 && !file_write_fd(fd, SECRET, strlen(SECRET)));
	require(!mkdirat(folder_fd, "root", 0700) && !symlinkat("..", folder_fd, "root/up") &&
		!symlinkat("../secret", folder_fd, "root/link"));
	return openat(folder_fd, "root", O_PATH);
}

static size_t count_entries(int fd, const char *path)
{
	auto_closedir DIR *dir = file_list(fd, path);
	size_t count = 0;

	require(dir);
	while (file_list_next(dir))
		count++;
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *path = scratch_path(".");
	auto_close int folder_fd = open(path, O_PATH);
	auto_close int root_fd = make_root(folder_fd);
	size_t descriptors = count_entries(AT_FDCWD, "/proc/self/fd");
	char secret[sizeof(SECRET) + 1];
	int ends[2];

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	peer = (struct port){ ends[0], VM_GUEST_FRAME_MAX, check_frame };
	guest_init(&guest, ends[1], root_fd);
	guest.state = GUEST_RUNNING;
	handle_count = 0;
	knows_secret = memmem(data, size, SECRET, strlen(SECRET) / 2);
	start_command();
	play(data, size);
	guest_done(&guest, "the input has ended");
	port_done(&peer);
	close_fd(&stand_in_fd);
	close(output_fd);
	require(count_entries(AT_FDCWD, "/proc/self/fd") == descriptors);
	require(count_entries(folder_fd, ".") == 2);
	require(file_read_into(folder_fd, "secret", secret, sizeof(secret)) > 0 &&
		!strcmp(secret, SECRET));
	scratch_clear(".");
	return 0;
}
