// SPDX-License-Identifier: MIT
#include "image/fetch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/pidfd.h>

#include "base/path.h"
#include "base/system.h"
#include "image/child.h"
#include "image/limits.h"
#include "policy/image_name.h"
#include "workspace/tree.h"

#define LOOK_MS 50
#define MESSAGE_MAX 600
#define MESSAGE_START "msg=\""

/* Not from the PATH, which may lead into a folder that a sandbox has written. */
const char *fetch_find_program(struct sbx_error *err)
{
	static const char *const places[] = { "/usr/local/bin/skopeo", "/usr/bin/skopeo",
					      "/bin/skopeo" };
	const char *chosen = secure_getenv("SBX_SKOPEO");

	if (chosen && *chosen == '/' && !access(chosen, X_OK))
		return chosen;
	for (size_t i = 0; !chosen && i < ARRAY_SIZE(places); i++)
		if (!access(places[i], X_OK))
			return places[i];
	if (chosen)
		error_set(err, SBX_ERR_UNAVAILABLE, "SBX_SKOPEO is not the full path of a program");
	else
		error_set(err, SBX_ERR_UNAVAILABLE,
			  "images are fetched by skopeo, which is missing");
	error_hint(err, "install the package skopeo, or set SBX_SKOPEO to that program's path");
	return NULL;
}

/* skopeo renames files meanwhile, so this can fall short. */
static uint64_t measure(const struct image_store *store)
{
	auto_close int blobs_fd = openat(store->fd, IMAGES_BLOBS, OPEN_FOLDER);
	struct tree_size size = { 0 };

	tree_measure(blobs_fd, &size, NULL);
	tree_measure(store->scratch_fd, &size, NULL);
	return size.bytes;
}

/* Returns once the child has ended, or has passed a limit. */
static int watch(const struct image_store *store, pid_t pid, uint64_t before, struct sbx_error *err)
{
	auto_close int pidfd = pidfd_open(pid, 0);
	uint64_t last = before, grown_us = clock_now_us();
	bool ended = pidfd < 0 && errno == ESRCH;

	if (pidfd < 0 && !ended)
		return error_system(err, errno, "cannot watch skopeo");
	while (!ended) {
		uint64_t now;
		int ret;

		ended = poll(&(struct pollfd){ pidfd, POLLIN }, 1, LOOK_MS) > 0;
		now = measure(store);
		ret = image_store_check_room(store, 0, err);
		if (ret)
			return ret;
		if (now > before + IMAGE_FETCHED_MAX)
			return error_set(err, SBX_ERR_LIMIT, "its blobs have more than %llu GiB",
					 IMAGE_FETCHED_MAX >> 30);
		if (now != last)
			grown_us = clock_now_us();
		last = now;
		if (!ended && clock_now_us() - grown_us > IMAGE_STALL_MS * 1000ULL)
			return error_set(err, SBX_ERR_TIMEOUT, "nothing has arrived for %d s",
					 IMAGE_STALL_MS / 1000);
	}
	return 0;
}

/* skopeo ends with a line like: time="..." level=fatal msg="why" */
static int explain_failure(const struct image_store *store, int log_fd, int status,
			   struct sbx_error *err)
{
	off_t size = lseek(log_fd, 0, SEEK_END);
	char text[MESSAGE_MAX + 1] = "", *line;
	ssize_t got = pread(log_fd, text, MESSAGE_MAX, size > MESSAGE_MAX ? size - MESSAGE_MAX : 0);

	while (got > 0 && strchr("\n\" ", text[got - 1]))
		text[--got] = '\0';
	line = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
	if (strstr(line, MESSAGE_START))
		line = strstr(line, MESSAGE_START) + strlen(MESSAGE_START);
	/* It has removed the blob that did not fit. */
	if (strstr(line, "no space left on device"))
		return image_store_check_room(store, UINT64_MAX, err) ?: error_memory(err);
	if (!*line)
		return error_set(err, SBX_ERR_IO, "skopeo ended with status %#x", status);
	return error_set(err, SBX_ERR_IO, "skopeo: %s", line);
}

/* skopeo runs in the scratch folder, since it takes no path with a colon. */
static void list_arguments(const char **argv, const char *name, const char *source,
			   const struct progress *progress)
{
	*argv++ = "copy";
	*argv++ = "--remove-signatures";
	*argv++ = "--dest-shared-blob-dir=../blobs";
	*argv++ = "--dest-oci-accept-uncompressed-layers";
	if (!progress->has_bars)
		*argv++ = "--quiet";
	if (source != name && image_name_is_loopback(name))
		*argv++ = "--src-tls-verify=false";
	*argv++ = source;
	*argv = "oci:" FETCHED_FOLDER ":image";
}

int fetch_image(const struct image_store *store, const char *name, const struct progress *progress,
		struct sbx_error *err)
{
	char file[PATH_MAX], remote[PATH_MAX], temporary[PATH_MAX];
	const char *argv[12] = { fetch_find_program(err), temporary };
	auto_close int log_fd = memfd_create("skopeo", MFD_CLOEXEC);
	auto_cleanup(image_child_done) struct image_child child = {
		argv,
		environ,
		{ -1, progress->has_bars ? progress->fd : -1, log_fd },
		store->scratch_fd,
		IMAGE_FETCHED_MAX
	};
	const uint64_t before = measure(store);
	bool is_local = image_name_file(name, file);
	int ret;

	if (!argv[0])
		return -ECHILD;
	if (is_local && access(file, R_OK))
		return error_system(err, errno, "cannot read %s", file);
	snprintf(remote, sizeof(remote), "docker://%s", name);
	snprintf(temporary, sizeof(temporary), "--tmpdir=%s/" IMAGES_SCRATCH, store->path);
	list_arguments(argv + 2, name, is_local ? name : remote, progress);
	ret = log_fd < 0 ? -EMFILE : image_child_start(&child);
	if (ret)
		return error_system(err, ret, "cannot start %s", argv[0]);
	ret = watch(store, child.pid, before, err);
	if (ret)
		return ret;
	ret = image_child_wait(&child);
	return ret ? explain_failure(store, log_fd, ret, err) : 0;
}
