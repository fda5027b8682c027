// SPDX-License-Identifier: MIT
#include "lib/capture.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"

#define FILE_MAX (256ULL << 20)

static void drop_file(struct capture *capture)
{
	unlink(capture->file);
	free(take_ptr(&capture->file));
	close_fd(&capture->file_fd);
}

static void save(struct capture *capture, const char *data, size_t size, uint64_t offset)
{
	uint64_t room = offset < FILE_MAX ? FILE_MAX - offset : 0;

	/* After a failed write the file is dropped, so that no result names an incomplete one. */
	if (capture->file && file_write_fd(capture->file_fd, data, size < room ? size : room))
		drop_file(capture);
}

static void start_file(struct capture *capture)
{
	const char *folder = secure_getenv("TMPDIR");
	char *path;

	if (asprintf(&path, "%s/sbx-output-XXXXXX", folder && *folder == '/' ? folder : "/tmp") < 0)
		return;
	capture->file_fd = mkostemp(path, O_CLOEXEC);
	if (capture->file_fd < 0)
		free(path);
	else
		capture->file = path;
	save(capture, capture->kept.data, capture->kept.size, 0);
}

void capture_add(struct capture *capture, const char *data, size_t size)
{
	uint64_t room = capture->total < capture->limit ? capture->limit - capture->total : 0;

	if (size > room && capture->total <= capture->limit)
		start_file(capture);
	save(capture, data, size, capture->total);
	buffer_add(&capture->kept, data, size < room ? size : room);
	capture->total += size;
}

void capture_finish(struct capture *capture)
{
	if (capture->total > capture->kept.size)
		buffer_resize(&capture->kept, utf8_cut(capture->kept.data, capture->kept.size));
	if (capture->file)
		close_fd(&capture->file_fd);
}

void capture_done(struct capture *capture)
{
	if (capture->file && capture->file_fd >= 0)
		drop_file(capture);
	free(capture->file);
	buffer_done(&capture->kept);
}
