// SPDX-License-Identifier: MIT
#include "cli/descriptors.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"

#define DIGITS "0123456789"
#define DIGITS_MAX 9
#define OPTION_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_.:,=@" DIGITS

/*
 * The path may follow an option, as in --file=/dev/fd/63. One within a script does not count, or
 * whoever wrote that could pick any descriptor that the caller has leaked. Returns -1 for none.
 */
static int named_by(const char *argument)
{
	static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };
	const char *path = argument + strspn(argument, OPTION_CHARACTERS);

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		const char *number;
		size_t digits;

		if (strncmp(path, folders[i], strlen(folders[i])) != 0)
			continue;
		number = path + strlen(folders[i]);
		digits = strspn(number, DIGITS);
		if (digits && digits <= DIGITS_MAX && !number[digits])
			return (int)strtol(number, NULL, 10);
	}
	return -1;
}

/* All that sbxctl opens itself is closed on exec. */
static bool is_inherited(int fd)
{
	return fd > STDERR_FILENO && !fcntl(fd, F_GETFD);
}

static bool is_listed(const struct sbx_exec_opts *opts, int fd)
{
	for (size_t i = 0; i < opts->fd_count; i++)
		if (opts->fds[i] == fd)
			return true;
	return false;
}

int descriptors_find(struct sbx_exec_opts *opts, int fds[SBX_FDS_MAX], struct sbx_error *err)
{
	opts->fds = fds;
	opts->fd_count = 0;
	for (const char *const *argument = opts->argv; argument && *argument; argument++) {
		int fd = named_by(*argument);

		if (!is_inherited(fd) || is_listed(opts, fd))
			continue;
		if (opts->fd_count == SBX_FDS_MAX)
			return error_set(err, SBX_ERR_LIMIT,
					 "the arguments name more than %d descriptors",
					 SBX_FDS_MAX);
		fds[opts->fd_count++] = fd;
	}
	return 0;
}
