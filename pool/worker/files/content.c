// SPDX-License-Identifier: MIT
/* Reading, writing and editing a file. */
#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "base/file.h"
#include "pool/worker/files/draft.h"
#include "pool/worker/files/names.h"
#include "pool/worker/files/regular.h"

/* Keeps the last flush, in which no data is seen to move, well within the timeout. */
#define FLUSH_EVERY (64U << 20)

int operation_read(struct operation *op)
{
	const char *path = field_text(op->request, "path");
	uint64_t most = field_number(op->request, "max_bytes") ?: UINT64_MAX;
	uint64_t left = most;
	struct stat st;
	auto_close int fd = regular_open(AT_FDCWD, path, O_RDONLY, &st);
	int ret = fd < 0 ? fd : regular_copy(op, fd, OPERATION_DATA_FD, &left);
	char next;

	if (ret)
		return regular_report(op, ret, O_RDONLY, path);
	field_set_number(op->reply, "size", most - left);
	field_set_flag(op->reply, "cut", !left && read(fd, &next, 1) > 0);
	return 0;
}

/* Only an empty chunk ends the content: a client that dies also closes the socket. */
static int receive_chunks(struct operation *op, int fd, uint64_t *total)
{
	for (uint64_t flushed = 0;;) {
		uint32_t header;
		uint64_t left;
		int ret;

		if (recv(OPERATION_DATA_FD, &header, sizeof(header), MSG_WAITALL) != sizeof(header))
			return -ECONNRESET;
		left = be32toh(header);
		if (!left)
			return 0;
		*total += left;
		ret = regular_copy(op, OPERATION_DATA_FD, fd, &left);
		if (ret)
			return ret;
		if (*total - flushed < FLUSH_EVERY)
			continue;
		flushed = *total;
		if (fdatasync(fd) < 0)
			return -errno;
	}
}

int operation_write(struct operation *op)
{
	const char *path = field_text(op->request, "path");
	auto_draft struct draft draft = DRAFT_INIT;
	uint64_t size = 0;
	int ret = field_flag(op->request, "recursive") ? names_make_parents(op, path) : 0;

	ret = ret ?: draft_open(op, &draft, path);
	if (ret)
		return ret;
	ret = receive_chunks(op, draft.fd, &size);
	if (ret == -ECONNRESET)
		return error_set(op->err, SBX_ERR_PROTOCOL,
				 "the content ended before its last chunk");
	if (ret)
		return error_system(op->err, ret, "cannot write %s", path);
	field_set_number(op->reply, "size", size);
	return draft_commit(op, &draft);
}

/*
 * Edits of one file take turns, or one would undo another. Each edit replaces the file, so the lock
 * is retried on the new one.
 */
static int open_locked(const char *path, struct stat *st)
{
	for (;;) {
		auto_close int fd = regular_open(AT_FDCWD, path, O_RDONLY, st);
		struct stat now;

		if (fd < 0 || flock(fd, LOCK_EX) < 0 || stat(path, &now) < 0 ||
		    (now.st_dev == st->st_dev && now.st_ino == st->st_ino))
			return take_fd(&fd);
	}
}

static int find_once(struct operation *op, const struct buffer *content, const char *text,
		     size_t *offset)
{
	const char *path = field_text(op->request, "path");
	const char *found = memmem(content->data, content->size, text, strlen(text));
	int ret;

	if (!found)
		return error_set(op->err, SBX_ERR_NOT_FOUND,
				 "the text to replace was not found in %s", path);
	*offset = found - content->data;
	if (!memmem(found + 1, content->size - *offset - 1, text, strlen(text)))
		return 0;
	ret = error_set(op->err, SBX_ERR_INVALID, "the text to replace occurs more than once in %s",
			path);
	error_hint(op->err, "include more of the text around it");
	return ret;
}

int operation_edit(struct operation *op)
{
	const char *path = field_text(op->request, "path");
	const char *old = field_text(op->request, "old");
	const char *new = field_text(op->request, "new");
	auto_buffer struct buffer content = { 0 };
	auto_close int fd = -1;
	auto_draft struct draft draft = DRAFT_INIT;
	size_t start = 0, end;
	struct stat st;
	int ret;

	if (!old[0])
		return error_set(op->err, SBX_ERR_INVALID, "the text to replace is empty");
	fd = open_locked(path, &st);
	if (fd < 0)
		return regular_report(op, fd, O_RDONLY, path);
	ret = st.st_size > EDIT_SIZE_MAX ? -EFBIG : file_read_fd(fd, EDIT_SIZE_MAX, &content);
	if (ret == -EFBIG)
		return error_set(op->err, SBX_ERR_LIMIT, "a file to edit may have %u MiB",
				 EDIT_SIZE_MAX >> 20);
	if (ret)
		return error_system(op->err, ret, "cannot read %s", path);
	ret = draft_open(op, &draft, path) ?: find_once(op, &content, old, &start);
	if (ret)
		return ret;
	end = start + strlen(old);
	ret = file_write_fd(draft.fd, content.data, start);
	ret = ret ?: file_write_fd(draft.fd, new, strlen(new));
	ret = ret ?: file_write_fd(draft.fd, content.data + end, content.size - end);
	return ret ? error_system(op->err, ret, "cannot write %s", path) : draft_commit(op, &draft);
}
