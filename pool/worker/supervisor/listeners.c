// SPDX-License-Identifier: MIT
/* Whether a command that connects to a port of its loopback most likely means the host's server. */
#include <fcntl.h>
#include <string.h>

#include <sbx_net.h>

#include "base/system.h"
#include "pool/worker/supervisor/handlers.h"

#define LISTENING "0A"
/* Reading the tables takes about a millisecond, so a port that needed no report is remembered. */
#define REMEMBERED_US 1000000
#define REMEMBERED_PORTS 64

/* A row is "N: ADDRESS:PORT ADDRESS:PORT STATE ...". The listeners come first. */
static bool table_has(int dir_fd, const char *path, uint16_t port)
{
	auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	char text[4096];
	size_t size = 0;
	ssize_t got;

	while (fd >= 0 && (got = read(fd, text + size, sizeof(text) - 1 - size)) > 0) {
		char *row = text, *end, local[5], state[3];

		text[size + got] = '\0';
		for (; (end = strchr(row, '\n')); row = end + 1) {
			if (sscanf(row, "%*u: %*[^:]:%4s %*s %2s", local, state) != 2)
				continue;
			if (strcmp(state, LISTENING) != 0 || strtoul(local, NULL, 16) == port)
				return !strcmp(state, LISTENING);
		}
		size = strlen(row);
		memmove(text, row, size);
	}
	return false;
}

static bool host_listens(uint16_t port)
{
	const int proc_fd = supervisor.setting.host_proc_fd;

	return table_has(proc_fd, "1/net/tcp", port) || table_has(proc_fd, "1/net/tcp6", port);
}

bool listeners_only_on_host(uint16_t port)
{
	static atomic_ullong quiet[REMEMBERED_PORTS];
	const uint64_t stamp = clock_now_us() / REMEMBERED_US << 16 | port;

	if (port == SBX_RESOLVER_PORT || quiet[port % REMEMBERED_PORTS] == stamp)
		return false;
	if (host_listens(port) && !table_has(AT_FDCWD, "/proc/net/tcp", port) &&
	    !table_has(AT_FDCWD, "/proc/net/tcp6", port))
		return true;
	quiet[port % REMEMBERED_PORTS] = stamp;
	return false;
}
