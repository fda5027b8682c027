/* SPDX-License-Identifier: MIT */
/*
 * Each test gets a client, an empty pool and an empty workspace, which is also its current folder.
 * What these helpers return is freed after the test, even a failed one, or earlier by dispose().
 */
#ifndef SBX_TESTS_LIBRARY_FIXTURE_H
#define SBX_TESTS_LIBRARY_FIXTURE_H

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/system.h"
#include "protocol/message.h"
#include "tests/support/agent.h"
#include "tests/support/files.h"

/* The members of a policy that reads all and writes the workspace. */
#define OPEN_FS "\"fs\": {\"read\": [\"/\"], \"write\": [\"$WORKSPACE\"]}"
#define FOR_EVER "exec sleep 1000"

/* Its folder is the suite's scratch folder, which is removed at exit. */
extern struct agent agent;
extern struct sbx_client *client;
extern struct sbx_error err;

struct area {
	const char *name;
	const struct CMUnitTest *tests;
	size_t count;
};

#define TEST(function) cmocka_unit_test_setup_teardown(function, fixture_setup, fixture_teardown)
#define AREA(name, ...)                                                  \
	static const struct CMUnitTest name##_tests[] = { __VA_ARGS__ }; \
	const struct area name##_area = { #name, name##_tests, ARRAY_SIZE(name##_tests) }

/* The program's argument, if any, is a pattern for the tests to run. */
void fixture_init(char **argv);
/* Sets the members of "pool" for the agent that starts next, and limits the time for that. */
void configure_pool(const char *members);
/* Returns the wait status, or 0 if no agent runs. */
int stop_agent(void);
/* Returns the number of failures. */
int area_run(const struct area *area);
int fixture_setup(void **state);
int fixture_teardown(void **state);

void *own(void *thing, void (*release)(void *thing));
void dispose(const void *thing);
void dispose_all(void);

/* ---- Assertions. Calls report through the global `err`. ---- */

void check_code(int ret, enum sbx_code code, const char *words, const char *file, int line);
#define assert_ok(call) check_code(call, SBX_OK, "", __FILE__, __LINE__)
#define assert_error(call, code, words) \
	check_code((err = (struct sbx_error){ 0 }, (call)), code, words, __FILE__, __LINE__)

void check_contains(const char *text, const char *part, const char *file, int line);
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)

/* No test waits this long unless it is about to fail. */
int patience_ms(void);
/* Pauses between two looks at a condition. Returns false once patience has run out. */
bool keep_waiting(uint64_t since_us);
/* For the changes that no descriptor announces. */
#define eventually(condition)                                 \
	for (uint64_t since_ = clock_now_us(); !(condition);) \
	assert_true(keep_waiting(since_) && #condition[0])

/* ---- The host ---- */

char *text_of(const char *format, ...) printf_like(1, 2);
struct json_object *json_of(const char *text);
void write_file(const char *path, const char *text);
char *read_file(const char *path);
/* An empty folder in the host's /tmp. */
char *folder_in_tmp(void);
size_t count_descriptors(pid_t pid);
bool process_exists(pid_t pid);
void await_readable(int fd);
/* Runs BODY in a child with a client of its own, which ends at its first failed assertion. */
pid_t fork_client(void (*prepare)(void *context), void (*body)(void *context), void *context);
void assert_child_passes(pid_t pid);

/* ---- The product ---- */

struct sbx_client *connect_client(void);
/* Writes the members of a policy to a file. It is the same file each time. */
const char *write_policy(const char *members);
struct sbx_policy *own_policy(struct sbx_policy *policy);
struct sbx_policy *open_policy_in(const char *workspace, const char *members);
struct sbx_policy *open_policy(const char *members);
struct sbx_sandbox *acquire(struct sbx_policy *policy);
struct sbx_sandbox *create(struct sbx_policy *policy);
struct sbx_sandbox *attach(const char *id);
/* A lease under OPEN_FS. */
struct sbx_sandbox *any_sandbox(void);
/* The sandbox's entry in sbx_list(), or NULL. */
struct json_object *listed(const char *id);

#define EXEC(...) (&(struct sbx_exec_opts){ .size = sizeof(struct sbx_exec_opts), __VA_ARGS__ })

struct sbx_result *run(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts);
/* Asserts success, and returns stdout. */
const char *output_of(const struct sbx_result *result);
const char *shell(struct sbx_sandbox *sandbox, const char *script);
struct sbx_process *spawn(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts);
struct sbx_result *finish(struct sbx_process *process);
struct sbx_event next_event(struct sbx_process *process);
/* Reads streamed stdout until it holds TEXT, and returns it. */
const char *await_output(struct sbx_process *process, const char *text);
uint64_t start_job(struct sbx_sandbox *sandbox, const struct sbx_exec_opts *opts);
struct sbx_result *finish_job(struct sbx_sandbox *sandbox, uint64_t job);
/* How many of its commands' processes a sandbox holds. */
uint64_t count_processes(struct sbx_sandbox *sandbox);

#endif
