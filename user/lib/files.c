// SPDX-License-Identifier: MIT
/* File operations. docs/files.md describes their messages. */
#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/options.h"
#include "lib/sandbox.h"

#define CHUNK (128U << 10)

/* The caller's end of a read or a write: a descriptor, or memory if that is -1. */
struct transfer {
	int fd;
	struct buffer *received;
	const char *data;
	size_t size;
	int socket;
	int replies;
	struct sbx_error *err;
};

struct entries {
	struct sbx_entries public;
	struct sbx_entry *items;
	struct json_object *reply; /* owns the strings */
};

static struct json_object *file_request(const struct sbx_sandbox *sandbox, const char *kind,
					const char *path, uint64_t flags)
{
	struct json_object *request = message_new(kind);

	field_set_text(request, "cwd", sandbox->profile->workspace);
	field_set_number(request, "umask", sandbox->client->umask);
	field_set_text(request, "path", path);
	if (flags & SBX_FILE_RECURSIVE)
		field_set_flag(request, "recursive", true);
	return request;
}

/* Returns whether FD is ready, and false if only the reply has come, which ends the transfer. */
static bool await(const struct transfer *transfer, int fd, short events)
{
	struct pollfd fds[] = { { fd, events }, { transfer->replies, POLLIN } };

	while (poll(fds, ARRAY_SIZE(fds), -1) < 0)
		if (errno != EINTR)
			return true;
	/* FD was looked at first, and the last data may have come since, just before the reply. */
	return fds[0].revents || poll(fds, 1, 0) > 0;
}

static int write_all(int fd, const char *data, size_t size)
{
	while (size) {
		ssize_t put = write(fd, data, size);

		if (put < 0 && errno == EAGAIN)
			poll(&(struct pollfd){ fd, POLLOUT }, 1, -1);
		else if (put < 0 && errno != EINTR)
			return -errno;
		if (put > 0) {
			data += put;
			size -= put;
		}
	}
	return 0;
}

/* A pipe has no MSG_NOSIGNAL, so SIGPIPE is blocked and then consumed. */
static int write_quietly(int fd, const char *data, size_t size)
{
	sigset_t only_pipe, before, pending;
	int ret;

	sigemptyset(&only_pipe);
	sigaddset(&only_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &only_pipe, &before);
	sigpending(&pending);
	ret = write_all(fd, data, size);
	if (ret == -EPIPE && !sigismember(&pending, SIGPIPE))
		sigtimedwait(&only_pipe, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return ret;
}

static int receive_content(struct transfer *transfer)
{
	struct buffer *received = transfer->received;

	for (;;) {
		char *end = buffer_reserve(received, CHUNK);
		ssize_t got;
		int ret;

		if (!end)
			return error_memory(transfer->err);
		*end = '\0';
		if (!await(transfer, transfer->socket, POLLIN))
			return 0;
		got = TEMP_FAILURE_RETRY(recv(transfer->socket, end, CHUNK, 0));
		if (got <= 0)
			return got ? error_system(transfer->err, errno, "cannot get the content")
				   : 0;
		if (transfer->fd < 0) {
			buffer_resize(received, received->size + got);
			continue;
		}
		ret = write_quietly(transfer->fd, end, got);
		if (ret)
			return error_system(transfer->err, ret, "cannot pass the content on");
	}
}

/* Returns false once the sandbox takes no more. Its reply says why. */
static bool send_all(const struct transfer *transfer, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = wire_write(transfer->socket, (const char *)data + done, size - done,
					  NULL, 0, MSG_DONTWAIT);

		if (sent >= 0)
			done += sent;
		else if (sent != -EAGAIN || !await(transfer, transfer->socket, POLLOUT))
			return false;
	}
	return true;
}

/* Returns whether another chunk should follow. */
static bool send_chunk(const struct transfer *transfer, const char *data, size_t size)
{
	uint32_t header = htobe32(size);

	return send_all(transfer, &header, sizeof(header)) && send_all(transfer, data, size) &&
	       size;
}

static int send_memory(struct transfer *transfer)
{
	for (size_t done = 0, size;; done += size) {
		size = transfer->size - done < CHUNK ? transfer->size - done : CHUNK;
		if (!send_chunk(transfer, transfer->data + done, size))
			return 0;
	}
}

static int send_descriptor(struct transfer *transfer)
{
	auto_free char *chunk = malloc(CHUNK);

	if (!chunk)
		return error_memory(transfer->err);
	while (await(transfer, transfer->fd, POLLIN)) {
		ssize_t got = read(transfer->fd, chunk, CHUNK);

		if (got < 0 && errno != EINTR && errno != EAGAIN)
			return error_system(transfer->err, errno, "cannot read the content");
		if (got >= 0 && !send_chunk(transfer, chunk, got))
			break;
	}
	return 0;
}

/*
 * Takes REQUEST, and has PUMP move the content through a socket of its own. The caller's descriptor
 * never enters the sandbox.
 */
static int transfer_run(struct sbx_sandbox *sandbox, struct json_object *request,
			struct transfer *transfer, int (*pump)(struct transfer *), bool *cut)
{
	auto_json struct json_object *unsent = request;
	auto_message struct message reply = { 0 };
	struct sbx_error *err = transfer->err;
	auto_connection struct connection *conn = NULL;
	int ret = link_take(&sandbox->worker, &conn, err);
	int pair[2];

	if (ret)
		return ret;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
		return error_system(err, errno, "cannot open a socket for the content");
	ret = connection_send(conn, take_ptr(&unsent), &pair[1], 1, err);
	close(pair[1]);
	if (ret) {
		close(pair[0]);
		return ret;
	}
	transfer->socket = pair[0];
	transfer->replies = conn->wire.fd;
	ret = pump(transfer);
	/* A process that the caller forked meanwhile would keep the socket open. */
	shutdown(pair[0], SHUT_RDWR);
	close(pair[0]);
	/*
	 * A reply comes even after a failure here, and the connection's next user must not get it.
	 */
	if (ret) {
		connection_receive(conn, -1, &reply, NULL);
		return ret;
	}
	ret = connection_receive(conn, -1, &reply, err) ?: message_expect(&reply, "done", err);
	if (!ret && cut)
		*cut = field_flag(reply.json, "cut");
	return ret;
}

static int check_descriptor(int fd, struct sbx_error *err)
{
	return fcntl(fd, F_GETFD) < 0 ? error_set(err, SBX_ERR_INVALID, "%d is no descriptor", fd)
				      : 0;
}

static int read_file(struct sbx_sandbox *sandbox, const char *path, uint64_t max_bytes,
		     struct transfer *transfer, bool *cut)
{
	struct json_object *request = file_request(sandbox, "read", path, 0);

	field_set_number(request, "max_bytes", max_bytes);
	return transfer_run(sandbox, request, transfer, receive_content, cut);
}

int sbx_file_read(struct sbx_sandbox *sandbox, const char *path, uint64_t max_bytes, char **data,
		  size_t *size, bool *cut, struct sbx_error *err)
{
	auto_buffer struct buffer content = { 0 };
	struct transfer transfer = { .fd = -1, .received = &content, .err = err };
	int ret = read_file(sandbox, path, max_bytes, &transfer, cut);

	if (ret)
		return ret;
	*size = content.size;
	/* Frees the space that was reserved for another chunk. */
	*data = realloc(content.data, content.size + 1) ?: content.data;
	content.data = NULL;
	return 0;
}

int sbx_file_read_to(struct sbx_sandbox *sandbox, const char *path, uint64_t max_bytes, int fd,
		     bool *cut, struct sbx_error *err)
{
	auto_buffer struct buffer chunk = { 0 };
	struct transfer transfer = { .fd = fd, .received = &chunk, .err = err };

	return check_descriptor(fd, err) ?: read_file(sandbox, path, max_bytes, &transfer, cut);
}

int sbx_file_write(struct sbx_sandbox *sandbox, const char *path, const void *data, size_t size,
		   uint64_t flags, struct sbx_error *err)
{
	struct transfer transfer = { .fd = -1, .data = data ?: "", .size = size, .err = err };
	int ret = options_check_flags(flags, SBX_FILE_RECURSIVE, err);

	if (!data && size)
		return error_set(err, SBX_ERR_INVALID, "the content is missing");
	if (ret)
		return ret;
	return transfer_run(sandbox, file_request(sandbox, "write", path, flags), &transfer,
			    send_memory, NULL);
}

int sbx_file_write_from(struct sbx_sandbox *sandbox, const char *path, int fd, uint64_t flags,
			struct sbx_error *err)
{
	struct transfer transfer = { .fd = fd, .err = err };
	int ret = options_check_flags(flags, SBX_FILE_RECURSIVE, err) ?: check_descriptor(fd, err);

	if (ret)
		return ret;
	return transfer_run(sandbox, file_request(sandbox, "write", path, flags), &transfer,
			    send_descriptor, NULL);
}

int sbx_file_edit(struct sbx_sandbox *sandbox, const char *path, const char *old_text,
		  const char *new_text, struct sbx_error *err)
{
	struct json_object *request = file_request(sandbox, "edit", path, 0);

	field_set_text(request, "old", old_text);
	field_set_text(request, "new", new_text);
	return link_call(&sandbox->worker, request, -1, "done", NULL, err);
}

void sbx_entries_free(struct sbx_entries *entries)
{
	struct entries *whole = (struct entries *)entries;

	if (!whole)
		return;
	free((void *)entries->items);
	free(whole->items);
	json_object_put(whole->reply);
	free(whole);
}

static enum sbx_file_type parse_type(const char *type)
{
	if (!strcmp(type, "file"))
		return SBX_FILE_REGULAR;
	if (!strcmp(type, "directory"))
		return SBX_FILE_DIRECTORY;
	return !strcmp(type, "symlink") ? SBX_FILE_SYMLINK : SBX_FILE_OTHER;
}

static struct sbx_entry parse_entry(struct json_object *json)
{
	return (struct sbx_entry){
		.path = field_text(json, "path") ?: "",
		.type = parse_type(field_text(json, "type") ?: "file"),
		.mode = field_number(json, "mode"),
		.size = field_number(json, "size"),
		.mtime_ms = json_object_get_int64(field_get(json, "mtime_ms", json_type_int)),
		.line = field_number(json, "line"),
		.text = field_text(json, "text"),
	};
}

static int fetch_entries(struct sbx_sandbox *sandbox, struct json_object *request,
			 struct sbx_entries **out, struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	int ret = link_call(&sandbox->worker, request, -1, "done", &reply, err);
	struct json_object *list = field_get(reply.json, "entries", json_type_array);
	size_t count = list ? json_object_array_length(list) : 0;
	auto_free const struct sbx_entry **pointers = calloc(count + 1, sizeof(void *));
	auto_free struct sbx_entry *items = calloc(count + 1, sizeof(*items));
	struct entries *entries;

	if (ret)
		return ret;
	if (!list)
		return error_set(err, SBX_ERR_PROTOCOL, "the reply has no entries");
	entries = pointers && items ? malloc(sizeof(*entries)) : NULL;
	if (!entries)
		return error_memory(err);
	for (size_t i = 0; i < count; i++) {
		items[i] = parse_entry(json_object_array_get_idx(list, i));
		pointers[i] = &items[i];
	}
	entries->public = (struct sbx_entries){
		.items = take_ptr(&pointers),
		.count = count,
		.truncated = field_flag(reply.json, "truncated"),
		.skipped = field_number(reply.json, "skipped"),
	};
	entries->items = take_ptr(&items);
	entries->reply = json_object_get(reply.json);
	*out = &entries->public;
	return 0;
}

int sbx_file_glob(struct sbx_sandbox *sandbox, const char *root, const char *pattern,
		  struct sbx_entries **entries, struct sbx_error *err)
{
	struct json_object *request = file_request(sandbox, "glob", root, 0);

	field_set_text(request, "pattern", pattern);
	return fetch_entries(sandbox, request, entries, err);
}

int sbx_file_grep(struct sbx_sandbox *sandbox, const char *root, const char *regex,
		  const char *include, struct sbx_entries **entries, struct sbx_error *err)
{
	struct json_object *request = file_request(sandbox, "grep", root, 0);

	field_set_text(request, "pattern", regex);
	field_set_text(request, "include", include);
	return fetch_entries(sandbox, request, entries, err);
}

int sbx_file_stat(struct sbx_sandbox *sandbox, const char *path, struct sbx_entries **entries,
		  struct sbx_error *err)
{
	return fetch_entries(sandbox, file_request(sandbox, "stat", path, 0), entries, err);
}

int sbx_file_list(struct sbx_sandbox *sandbox, const char *path, struct sbx_entries **entries,
		  struct sbx_error *err)
{
	return fetch_entries(sandbox, file_request(sandbox, "list", path, 0), entries, err);
}

int sbx_file_exists(struct sbx_sandbox *sandbox, const char *path, bool *exists,
		    struct sbx_error *err)
{
	auto_message struct message reply = { 0 };
	int ret = link_call(&sandbox->worker, file_request(sandbox, "exists", path, 0), -1, "done",
			    &reply, err);

	if (!ret)
		*exists = field_flag(reply.json, "exists");
	return ret;
}

static int change_name(struct sbx_sandbox *sandbox, const char *kind, const char *path,
		       uint64_t flags, struct sbx_error *err)
{
	int ret = options_check_flags(flags, SBX_FILE_RECURSIVE, err);

	if (ret)
		return ret;
	return link_call(&sandbox->worker, file_request(sandbox, kind, path, flags), -1, "done",
			 NULL, err);
}

int sbx_file_mkdir(struct sbx_sandbox *sandbox, const char *path, uint64_t flags,
		   struct sbx_error *err)
{
	return change_name(sandbox, "mkdir", path, flags, err);
}

int sbx_file_remove(struct sbx_sandbox *sandbox, const char *path, uint64_t flags,
		    struct sbx_error *err)
{
	return change_name(sandbox, "remove", path, flags, err);
}

int sbx_file_rename(struct sbx_sandbox *sandbox, const char *from, const char *to,
		    struct sbx_error *err)
{
	struct json_object *request = file_request(sandbox, "rename", NULL, 0);

	field_set_text(request, "from", from);
	field_set_text(request, "to", to);
	return link_call(&sandbox->worker, request, -1, "done", NULL, err);
}
