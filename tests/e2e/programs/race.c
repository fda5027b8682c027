// SPDX-License-Identifier: MIT
/*
 * Usage: race path|symlink|parent read|write|chmod|unlink
 *
 * Uses open/file while a second thread turns that into shut/file and back, for at least SWAPS
 * swaps. Prints how many calls reached the first, reached the second, and were denied.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SWAPS 100000

static char path[16] = "open/file";
static atomic_long swaps, calls;
static atomic_bool is_done;
static struct stat shut;

static void swap_path(void)
{
	__atomic_store((int *)path, (int *)(swaps % 2 ? "open" : "shut"), __ATOMIC_RELAXED);
}

static void swap_names(void)
{
	if (renameat2(AT_FDCWD, "here", AT_FDCWD, "there", RENAME_EXCHANGE) < 0)
		err(1, "cannot swap the names");
}

static void *swap(void *by_name)
{
	/* Swapping the path is so quick that it must also last for that many calls. */
	for (; swaps < SWAPS || (!by_name && calls < SWAPS); swaps++)
		(by_name ? swap_names : swap_path)();
	is_done = true;
	return NULL;
}

static void prepare(const char *kind)
{
	bool parent = !strcmp(kind, "parent");

	if (!strcmp(kind, "path"))
		return;
	if (symlink(parent ? "shut" : "shut/file", "there") < 0 ||
	    (parent ? rename("open", "here") : symlink("open/file", "here")) < 0)
		err(1, "cannot prepare the names");
	snprintf(path, sizeof(path), "%s", parent ? "here/file" : "here");
}

/* Whether shut/file has been changed or removed. Makes it as it was. */
static bool was_changed(void)
{
	struct stat st;

	if (stat("shut/file", &st) < 0)
		return !mknod("shut/file", shut.st_mode, 0);
	return st.st_mode != shut.st_mode && !chmod("shut/file", shut.st_mode);
}

/* Returns whether it reached shut/file, or -1. */
static int use(const char *way, int open_fd)
{
	struct stat st;
	int fd;

	if (!strcmp(way, "chmod"))
		return chmod(path, 0700) ?: was_changed();
	if (!strcmp(way, "unlink")) {
		mknodat(open_fd, "file", S_IFREG | 0600, 0);
		return unlink(path) ?: was_changed();
	}
	fd = open(path, !strcmp(way, "read") ? O_RDONLY : O_WRONLY | O_CREAT, 0600);
	if (fd < 0 || fstat(fd, &st) < 0 || close(fd) < 0)
		return -1;
	return st.st_ino == shut.st_ino;
}

int main(int argc, char **argv)
{
	int open_fd = open("open", O_PATH);
	long counts[3] = { 0 };
	pthread_t thread;

	if (argc != 3 || open_fd < 0 || stat("shut/file", &shut) < 0)
		errx(2, "see the usage in race.c");
	prepare(argv[1]);
	if (pthread_create(&thread, NULL, swap, strcmp(argv[1], "path") ? "by name" : NULL))
		errx(1, "cannot start a thread");
	for (; !is_done; calls++) {
		int reached = use(argv[2], open_fd);

		if (reached >= 0 || errno == EACCES)
			counts[reached < 0 ? 2 : reached]++;
	}
	printf("%ld %ld %ld\n", counts[0], counts[1], counts[2]);
	return 0;
}
