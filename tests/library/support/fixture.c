// SPDX-License-Identifier: MIT
/* A test's life, its assertions, and its dealings with the host. */
#include "fixture.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "policy/implied/storage.h"
#include "status.h"

#define LOOK_INTERVAL_MS 2
#define START_PATIENCE_S 120

struct agent agent;
struct sbx_client *client;
struct sbx_error err;

static struct owned {
	void *thing;
	void (*release)(void *thing);
	struct owned *next;
} * owned;

void *own(void *thing, void (*release)(void *thing))
{
	struct owned *entry = malloc(sizeof(*entry));

	if (!entry)
		abort();
	*entry = (struct owned){ thing, release, owned };
	owned = entry;
	assert_non_null(thing);
	return thing;
}

void dispose(const void *thing)
{
	for (struct owned **at = &owned; *at; at = &(*at)->next) {
		struct owned *entry = *at;

		if (entry->thing != thing)
			continue;
		*at = entry->next;
		entry->release(entry->thing);
		free(entry);
		return;
	}
	abort();
}

void dispose_all(void)
{
	while (owned)
		dispose(owned->thing);
}

static const char *filter = "*";

int stop_agent(void)
{
	return agent.pid ? agent_stop(&agent, SIGTERM) : 0;
}

static void clean_up(void)
{
	stop_agent();
	if (*agent.config)
		agent_tear_down(&agent);
	remove_all(agent.folder);
}

static void make_scratch(void)
{
	static char scratch[256];

	must(scratch_make("library", scratch, sizeof(scratch)));
	agent.folder = scratch;
	atexit(clean_up);
	/* The store is masked once it exists, which would move every policy to a new bucket. */
	if (storage_make(NULL, &err))
		tap_bail("%s", err.message);
}

void configure_pool(const char *members)
{
	auto_free char *pool = format_text("\"pool\": {%s}", members);

	alarm(START_PATIENCE_S);
	agent_configure(&agent, pool);
}

void fixture_init(char **argv)
{
	auto_free char *build = realpath(build_folder(), NULL);

	/* Tests change the current folder. */
	setenv("SBX_BUILD", build ?: "build", 1);
	setvbuf(stdout, NULL, _IOLBF, 0);
	signals_reset();
	umask(022);
	make_scratch();
	if (argv[1])
		cmocka_set_test_filter(filter = argv[1]);
}

/* An area without a matching test would print an empty plan, which counts as a failure. */
int area_run(const struct area *area)
{
	for (size_t i = 0; i < area->count; i++)
		if (!fnmatch(filter, area->tests[i].name, 0))
			return _cmocka_run_group_tests(area->name, area->tests, area->count, NULL,
						       NULL);
	return 0;
}

static void remove_and_free(void *path)
{
	remove_all(path);
	free(path);
}

static char *make_folder(const char *parent)
{
	char *path = own(strdup(text_of("%s/sbx-test-XXXXXX", parent)), remove_and_free);

	assert_non_null(mkdtemp(path));
	assert_return_code(chmod(path, 0755), errno);
	return path;
}

char *folder_in_tmp(void)
{
	return make_folder("/tmp");
}

int fixture_setup(void **state)
{
	/* A call that hangs ends the program, and the agent with it. */
	alarm(3 * patience_ms() / 1000);
	assert_return_code(chdir(make_folder(agent.folder)), errno);
	assert_return_code(mkdir("work", 0755), errno);
	assert_return_code(chdir("work"), errno);
	client = connect_client();
	pool_begin_test();
	return 0;
}

int fixture_teardown(void **state)
{
	dispose_all();
	return 0;
}

void check_code(int ret, enum sbx_code code, const char *words, const char *file, int line)
{
	const char *got = ret ? text_of("%s: %s", sbx_code_name(err.code), err.message) : "ok";

	if (code ? ret >= 0 || err.code != code || !strstr(err.message, words) : ret != 0)
		_assert_true(false,
			     text_of("got \"%s\", not \"%s: %s\"", got, sbx_code_name(code), words),
			     file, line);
}

void check_contains(const char *text, const char *part, const char *file, int line)
{
	if (!text || !strstr(text, part))
		_assert_true(false, text_of("\"%s\" is not in \"%s\"", part, text ?: ""), file,
			     line);
}

int patience_ms(void)
{
	return in_guest() ? 30000 : 10000;
}

bool keep_waiting(uint64_t since_us)
{
	poll(NULL, 0, LOOK_INTERVAL_MS);
	return clock_now_us() - since_us < patience_ms() * 1000ULL;
}

char *text_of(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		abort();
	va_end(args);
	return own(text, free);
}

static void release_json(void *json)
{
	json_object_put(json);
}

struct json_object *json_of(const char *text)
{
	return own(json_tokener_parse(text), release_json);
}

void write_file(const char *path, const char *text)
{
	assert_return_code(put_text(path, text, 0644), errno);
}

char *read_file(const char *path)
{
	struct buffer text = { 0 };

	assert_int_equal(file_read(AT_FDCWD, path, 16U << 20, &text), 0);
	return own(buffer_take(&text), free);
}

size_t count_descriptors(pid_t pid)
{
	auto_closedir DIR *dir = file_list(AT_FDCWD, text_of("/proc/%d/fd", pid));
	size_t count = 0;

	assert_non_null(dir);
	while (file_list_next(dir))
		count++;
	return count;
}

bool process_exists(pid_t pid)
{
	return !access(text_of("/proc/%d", pid), F_OK);
}

void await_readable(int fd)
{
	assert_int_equal(poll(&(struct pollfd){ fd, POLLIN }, 1, patience_ms()), 1);
}

pid_t fork_client(void (*prepare)(void *context), void (*body)(void *context), void *context)
{
	pid_t pid = fork();

	assert_return_code(pid, errno);
	if (pid)
		return pid;
	/* Otherwise a failure would go on to the parent's next test, and free the parent's things.
	 */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	owned = NULL;
	if (prepare)
		prepare(context);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	client = connect_client();
	body(context);
	dispose_all();
	fflush(NULL);
	_exit(0);
}

void assert_child_passes(pid_t pid)
{
	int status = -1;

	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
}
