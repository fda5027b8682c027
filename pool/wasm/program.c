// SPDX-License-Identifier: MIT
#include "pool/wasm/program.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/path.h"
#include "pool/wasm/outcome.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

static bool search(const char *name, const char *const *env, char path[PATH_MAX])
{
	const char *folder = DEFAULT_PATH;
	struct stat st;

	while (*env && strncmp(*env, "PATH=", 5) != 0)
		env++;
	if (*env)
		folder = *env + 5;
	for (size_t size;; folder += size + 1) {
		size = strcspn(folder, ":");
		if (snprintf(path, PATH_MAX, "%.*s%s%s", (int)size, folder, size ? "/" : "", name) <
			    PATH_MAX &&
		    !stat(path, &st) && S_ISREG(st.st_mode))
			return true;
		if (!folder[size])
			return false;
	}
}

/* Landlock alone judges only execve(), so its grants are matched here. */
static bool is_granted(int fd, struct json_object *order)
{
	auto_free const char **grants = field_texts(order, "runnable");
	char link[32], real[PATH_MAX] = "";

	if (!field_get(order, "runnable", json_type_array))
		return true;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (!grants || readlink(link, real, sizeof(real) - 1) < 0)
		return false;
	for (const char **grant = grants; *grant; grant++)
		if (path_is_within(real, *grant))
			return true;
	return false;
}

/*
 * execve() cannot ask the enforcer about a file that lacks the executable bit. So the BPF programs
 * and the supervisor judge a mapping with MAP_EXECUTABLE, which the kernel ignores, as they judge
 * that call. EPERM comes from a noexec mount, which is how Landlock alone holds exec.deny.
 */
static bool may_run(int fd, struct json_object *order)
{
	void *mapping = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_EXECUTABLE, fd, 0);

	if (mapping != MAP_FAILED)
		munmap(mapping, 1);
	else if (errno != ENODEV && (errno != EPERM || field_flag(order, "landlock_alone")))
		return false;
	return is_granted(fd, order);
}

int program_open(const char *name, const char *const *env, struct json_object *order,
		 char path[PATH_MAX])
{
	struct stat st;
	int fd;

	if (strchr(name, '/') && snprintf(path, PATH_MAX, "%s", name) >= PATH_MAX)
		outcome_fail(EXIT_NOT_EXECUTABLE, "%s", strerrordesc_np(ENAMETOOLONG));
	if (!strchr(name, '/') && !search(name, env, path))
		outcome_fail(EXIT_NOT_FOUND, "command not found");
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
		outcome_fail(EXIT_NOT_FOUND, "command not found");
	if (fd < 0 || fstat(fd, &st) < 0)
		outcome_fail(EXIT_NOT_EXECUTABLE, "%s", strerrordesc_np(errno));
	if (!S_ISREG(st.st_mode) || !may_run(fd, order))
		outcome_fail(EXIT_NOT_EXECUTABLE, "%s", strerrordesc_np(EACCES));
	return fd;
}
