// SPDX-License-Identifier: MIT
#include "dialogue.h"

#include <ctype.h>
#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/system.h"
#include "outside.h"

#define CONNECTIONS 4
#define STEPS_MAX 200
#define WATCHED_FDS 256

struct dialogue {
	const struct server *server;
	struct event_base *loop;
	struct wire wires[CONNECTIONS + 1]; /* the last is the probe's */
	unsigned int current;
	int fds[MESSAGE_FDS_MAX];
	size_t fd_count;
	bool held;
	bool deaf;
	bool answered; /* the probe */
};

NOT_GUIDING static int count_descriptors(void)
{
	struct pollfd fds[WATCHED_FDS];
	int count = 0;

	for (int fd = 0; fd < WATCHED_FDS; fd++)
		fds[fd] = (struct pollfd){ .fd = fd };
	require(TEMP_FAILURE_RETRY(poll(fds, WATCHED_FDS, 0)) >= 0);
	for (int fd = 0; fd < WATCHED_FDS; fd++)
		count += !(fds[fd].revents & POLLNVAL);
	return count;
}

/* In place. Returns the size. */
static size_t unescape(char *text)
{
	char *out = text;

	for (const char *at = text; *at; at++) {
		if (*at == '%' && isxdigit((unsigned char)at[1]) &&
		    isxdigit((unsigned char)at[2])) {
			*out++ = (char)strtoul((char[]){ at[1], at[2], 0 }, NULL, 16);
			at += 2;
		} else {
			*out++ = *at;
		}
	}
	return out - text;
}

static bool read_replies(struct dialogue *dialogue, struct wire *wire)
{
	int ret = wire->fd < 0 ? -EAGAIN : wire_fill(wire);

	if (ret == -EAGAIN)
		return false;
	for (int taken = 1; taken;) {
		auto_message struct message reply = { 0 };

		taken = wire_take(wire, &reply, NULL);
		require(taken >= 0);
		if (taken && message_is(&reply, "error"))
			require(field_text(reply.json, "code") &&
				field_text(reply.json, "message"));
		else if (taken && wire == &dialogue->wires[CONNECTIONS])
			dialogue->answered |= !message_is(&reply, "hello");
	}
	if (ret)
		wire_done(wire);
	return true;
}

static void settle(struct dialogue *dialogue)
{
	for (bool moved = !dialogue->held; moved;) {
		require(event_base_loop(dialogue->loop, EVLOOP_NONBLOCK) >= 0);
		moved = dialogue->server->pump();
		for (size_t i = 0; !dialogue->deaf && i < ARRAY_SIZE(dialogue->wires); i++)
			moved |= read_replies(dialogue, &dialogue->wires[i]);
	}
}

/* Returns the server's end. Its buffer is as small as can be, so that a few replies fill it. */
static int open_wire(struct wire *wire)
{
	int ends[2], size = 1;

	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
	require(!setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &size, sizeof(size)));
	*wire = (struct wire){ ends[0] };
	return ends[1];
}

static int make_socket(struct dialogue *dialogue)
{
	for (int i = 0; i < CONNECTIONS; i++)
		if (dialogue->wires[i].fd < 0)
			return open_wire(&dialogue->wires[i]);
	return -1;
}

static int make_pipe(char *text)
{
	int ends[2];

	require(!pipe2(ends, O_CLOEXEC | O_NONBLOCK));
	require(write(ends[1], text, unescape(text)) >= 0);
	close(ends[1]);
	return ends[0];
}

static int give_away(struct wire *wire)
{
	int fd = take_fd(&wire->fd);

	wire_done(wire);
	return fd;
}

static void overwrite(const struct dialogue *dialogue, char *text)
{
	uint16_t offset = strtoul(text, &text, 10);

	text += *text == ' ';
	if (dialogue->fd_count &&
	    pwrite(dialogue->fds[dialogue->fd_count - 1], text, unescape(text), offset) < 0)
		require(errno == ESPIPE || errno == EBADF);
}

static void close_descriptors(struct dialogue *dialogue)
{
	while (dialogue->fd_count)
		close(dialogue->fds[--dialogue->fd_count]);
}

static void choose(struct dialogue *dialogue, unsigned int number)
{
	dialogue->current = number;
	if (dialogue->wires[number].fd < 0)
		dialogue->server->connect(open_wire(&dialogue->wires[number]), number);
}

static void send_bytes(struct dialogue *dialogue, const void *data, size_t size)
{
	wire_write(dialogue->wires[dialogue->current].fd, data, size, dialogue->fds,
		   dialogue->fd_count, MSG_DONTWAIT);
	close_descriptors(dialogue);
}

static void send_frame(struct dialogue *dialogue, const char *text)
{
	auto_buffer struct buffer frame = { 0 };
	uint32_t size = htobe32(strlen(text));

	buffer_add(&frame, &size, sizeof(size));
	buffer_add_text(&frame, text);
	send_bytes(dialogue, frame.data, frame.size);
}

struct timer_search {
	unsigned long left;
	struct event *found;
};

static int find_timer(const struct event_base *loop, const struct event *event, void *context)
{
	struct timer_search *search = context;

	if (event_pending(event, EV_TIMEOUT, NULL) && !search->left--)
		search->found = (struct event *)event;
	return !!search->found;
}

static void expire(struct event_base *loop, unsigned long number)
{
	struct timer_search search = { number };

	outside.now_us += 1000000;
	if (event_base_foreach_event(loop, find_timer, &search))
		event_active(search.found, EV_TIMEOUT, 0);
}

static int make_descriptor(struct dialogue *dialogue, char letter, char *text)
{
	switch (letter) {
	case 'm':
		return memfd_from(text, unescape(text));
	case 'p':
		return make_pipe(text);
	case 'n':
	case 'd':
		return open(letter == 'n' ? "/dev/null" : ".", O_RDONLY | O_CLOEXEC);
	case 's':
		return make_socket(dialogue);
	case 'j':
		return give_away(&dialogue->wires[strtoul(text, NULL, 10) % CONNECTIONS]);
	default:
		return dialogue->server->step(letter, text);
	}
}

static void take_step(struct dialogue *dialogue, char *line)
{
	char *text = line + strnlen(line, 2);
	auto_close int fd = -1;

	if (*line == '{')
		send_frame(dialogue, line);
	else if (*line == 'r')
		send_bytes(dialogue, text, unescape(text));
	else if (*line == 'e')
		overwrite(dialogue, text);
	else if (*line == 'c')
		choose(dialogue, strtoul(text, NULL, 10) % CONNECTIONS);
	else if (*line == 'x')
		wire_done(&dialogue->wires[dialogue->current]);
	else if (*line == 'h')
		dialogue->held = !dialogue->held;
	else if (*line == 'q')
		dialogue->deaf = !dialogue->deaf;
	else if (*line == 't')
		expire(dialogue->loop, strtoul(text, NULL, 10));
	else
		fd = make_descriptor(dialogue, *line, text);
	if (fd < 0)
		settle(dialogue);
	else if (dialogue->fd_count < MESSAGE_FDS_MAX)
		dialogue->fds[dialogue->fd_count++] = take_fd(&fd);
}

static void probe(struct dialogue *dialogue)
{
	close_descriptors(dialogue);
	dialogue->held = dialogue->deaf = false;
	choose(dialogue, CONNECTIONS);
	send_frame(dialogue, dialogue->server->probe);
	settle(dialogue);
	require(dialogue->answered);
}

/* libevent complains of each descriptor that cannot be polled. */
static void ignore_log(int severity, const char *text)
{
}

void dialogue_play(const struct server *server, const uint8_t *data, size_t size)
{
	auto_free char *text = input_text(data, size);
	int descriptors = count_descriptors();
	struct dialogue dialogue = { server };
	char *rest = text;

	outside.fuzzing = true;
	dialogue.loop = server->start();
	signal(SIGPIPE, SIG_IGN);
	event_set_log_callback(ignore_log);
	for (size_t i = 0; i < ARRAY_SIZE(dialogue.wires); i++)
		dialogue.wires[i].fd = -1;
	choose(&dialogue, 0);
	for (int steps = 0; rest && steps < STEPS_MAX; steps++)
		take_step(&dialogue, strsep(&rest, "\n"));
	probe(&dialogue);
	for (size_t i = 0; i < ARRAY_SIZE(dialogue.wires); i++)
		wire_done(&dialogue.wires[i]);
	settle(&dialogue);
	server->stop();
	require(count_descriptors() == descriptors);
}
