// SPDX-License-Identifier: MIT
#include "pool/worker/owner.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/system.h"

/* A sandbox can have any number of sockets and descriptors, and the worker has other work. */
#define SEARCH_US 250000
#define LINK_SIZE 48
#define INODE_COLUMN 9

/* Sets LINK to the target that /proc/PID/fd shows for the socket: "socket:[INODE]". */
static bool find_socket(const char *table, unsigned int port, char link[LINK_SIZE],
			uint64_t deadline_us)
{
	auto_fclose FILE *rows = fopen(table, "re");
	char row[512];

	while (rows && fgets(row, sizeof(row), rows) && clock_now_us() < deadline_us) {
		char *rest, *column = strtok_r(row, " ", &rest);
		const char *local = NULL;

		for (int i = 1; column && i <= INODE_COLUMN; i++) {
			column = strtok_r(NULL, " ", &rest);
			local = i == 1 && column ? strchr(column, ':') : local;
		}
		if (column && local && strtoul(local + 1, NULL, 16) == port && *column != '0') {
			snprintf(link, LINK_SIZE, "socket:[%s]", column);
			return true;
		}
	}
	return false;
}

static bool holds(pid_t pid, const char *link, uint64_t deadline_us)
{
	auto_closedir DIR *fds = NULL;
	const struct dirent *entry;
	char text[LINK_SIZE];

	snprintf(text, sizeof(text), "/proc/%d/fd", pid);
	fds = file_list(AT_FDCWD, text);
	while (fds && (entry = file_list_next(fds)) && clock_now_us() < deadline_us) {
		ssize_t size = readlinkat(dirfd(fds), entry->d_name, text, sizeof(text));

		if (size == (ssize_t)strlen(link) && !memcmp(text, link, size))
			return true;
	}
	return false;
}

pid_t owner_of_port(bool udp, unsigned int port, pid_t except)
{
	uint64_t deadline_us = clock_now_us() + SEARCH_US;
	auto_closedir DIR *processes = NULL;
	const struct dirent *entry;
	char link[LINK_SIZE];

	if (find_socket(udp ? "/proc/net/udp" : "/proc/net/tcp", port, link, deadline_us) ||
	    find_socket(udp ? "/proc/net/udp6" : "/proc/net/tcp6", port, link, deadline_us))
		processes = file_list(AT_FDCWD, "/proc");
	while (processes && (entry = file_list_next(processes)) && clock_now_us() < deadline_us) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 1 && pid != except && holds(pid, link, deadline_us))
			return pid;
	}
	return 0;
}
