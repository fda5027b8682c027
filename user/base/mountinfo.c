// SPDX-License-Identifier: MIT
#include "base/mountinfo.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/file.h"

#define MOUNTINFO_MAX (64U << 20)

/* Takes the next field and undoes its octal escapes. */
static char *next_field(char **rest)
{
	char *field = strsep(rest, " ");
	char *to = field;

	if (!field)
		return NULL;
	for (const char *from = field; *from; from++) {
		if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 |
				       (from[3] - '0'));
			from += 3;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return field;
}

int mountinfo_visit(int (*visit)(const struct mount_line *line, void *context), void *context)
{
	auto_buffer struct buffer text = { 0 };
	int ret = file_read(AT_FDCWD, "/proc/self/mountinfo", MOUNTINFO_MAX, &text);

	for (char *lines = text.data; !ret && lines && *lines;) {
		char *rest = strsep(&lines, "\n");
		struct mount_line line = { .id = strtoull(rest, NULL, 10) };
		const char *field;

		next_field(&rest);
		next_field(&rest);
		line.device = next_field(&rest);
		line.root = next_field(&rest);
		line.point = next_field(&rest);
		field = next_field(&rest);
		line.readonly = field && !strncmp(field, "ro", 2);
		while (field && strcmp(field, "-") != 0)
			field = next_field(&rest);
		line.type = next_field(&rest);
		ret = line.type ? visit(&line, context) : -EBADMSG;
	}
	return ret;
}

bool mountinfo_changed(int mountinfo_fd)
{
	struct pollfd watch = { .fd = mountinfo_fd, .events = POLLPRI };

	return mountinfo_fd < 0 || TEMP_FAILURE_RETRY(poll(&watch, 1, 0)) != 0;
}
