// SPDX-License-Identifier: MIT
#include "image/progress.h"

#include <string.h>

#include "base/file.h"
#include "base/system.h"
#include "base/text.h"

#define BAR "=============================="
#define REDRAW_US 100000

void progress_start(struct progress *progress, int fd, const char *name)
{
	auto_buffer struct buffer line = { 0 };

	*progress = (struct progress){ fd, fd && isatty(fd) };
	buffer_add_text(&line, "Pulling ");
	text_escape(&line, name, strlen(name));
	buffer_add_text(&line, "\n");
	if (fd && !line.failed)
		file_write_fd(fd, line.data, line.size);
}

void progress_draw(struct progress *progress, const char *digest, uint64_t done, uint64_t total)
{
	const int width = strlen(BAR), percent = done < total ? (int)(done * 100 / total) : 100;

	if (!progress->has_bars ||
	    (progress->in_bar && percent < 100 && clock_now_us() - progress->drawn_us < REDRAW_US))
		return;
	progress->drawn_us = clock_now_us();
	progress->in_bar = true;
	dprintf(progress->fd, "\rUnpacking %.12s [%-*.*s] %3d%%", digest, width,
		width * percent / 100, BAR, percent);
}

void progress_end_bar(struct progress *progress)
{
	if (progress->in_bar)
		dprintf(progress->fd, "\n");
	progress->in_bar = false;
}
