// SPDX-License-Identifier: MIT
/* Snippets, and tools that a function of the program serves. */
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "areas.h"

#define ALLOWED OPEN_FS ", \"tools\": {\"allow\": [\"host\"], \"deny\": [\"host/secret\"]}"

struct host {
	atomic_int calls;
	atomic_int cancelled;
	sem_t released;
};

static int serve(void *context, const struct sbx_tool_call *call, char **json,
		 struct sbx_error *failure)
{
	struct host *host = context;

	host->calls++;
	if (!strcmp(call->tool, "echo"))
		return asprintf(json, "[\"%s\",\n%s]", call->sandbox, call->arguments) < 0;
	if (!strcmp(call->tool, "garbage"))
		return !(*json = strdup("{"));
	if (!strcmp(call->tool, "stuck")) {
		host->cancelled += poll(&(struct pollfd){ (int)call->cancel_fd, POLLIN }, 1, -1);
		return sem_wait(&host->released);
	}
	*failure = (struct sbx_error){ SBX_ERR_NOT_FOUND, "never heard of it" };
	return -1;
}

static void free_tools(void *tools)
{
	sbx_tools_free(tools);
}

static struct sbx_tools *offer(struct host *host)
{
	struct sbx_tools *tools = NULL;

	assert_ok(sbx_tools_new(&tools, &err));
	assert_ok(sbx_tools_add(own(tools, free_tools), "host", serve, host, &err));
	return tools;
}

static void a_function_serves_what_the_policy_allows(void **state)
{
	static struct host host;
	struct sbx_sandbox *sandbox = acquire(open_policy(ALLOWED));
	struct sbx_tools *tools = offer(&host);
	const char *snippet = "import sys\n"
			      "for tool in sys.argv[1:]:\n"
			      "    try: print(sbx.call('host', tool, text=input()))\n"
			      "    except sbx.Error as error: print(error.code)\n";
	const struct sbx_result *result =
		run(sandbox, EXEC(.language = "python", .code = snippet, .tools = tools,
				  .argv = WORDS("echo", "secret", "other", "garbage"),
				  .input = "a\nb\nc\nd\n", .input_size = 8));

	assert_string_equal(output_of(result),
			    text_of("['%s', {'text': 'a'}]\npolicy_denied\nnot_found\ninvalid\n",
				    sbx_sandbox_id(sandbox)));
	assert_int_equal(host.calls, 3);
	assert_string_equal(result->denials[0]->op, "other");
	assert_string_equal(result->denials[0]->target, "host/secret");
	assert_string_equal(result->denials[1]->rule, "unknown tool");
	assert_null(result->denials[2]);
}

static void a_stuck_function_delays_neither_the_result_nor_the_sandbox(void **state)
{
	static struct host host;
	struct sbx_sandbox *sandbox = create(open_policy(ALLOWED));
	struct sbx_tools *tools = offer(&host);
	uint64_t job;

	assert_int_equal(sem_init(&host.released, 0, 0), 0);
	job = start_job(sandbox, EXEC(.language = "python", .code = "sbx.call('host', 'stuck')",
				      .tools = tools));
	eventually(host.calls == 1);
	assert_int_equal(host.cancelled, 0);
	assert_ok(sbx_job_kill(sandbox, job, SIGKILL, &err));
	assert_int_equal(finish_job(sandbox, job)->signal, SIGKILL);
	assert_string_equal(shell(sandbox, "ls /dev/shm | grep -c snippet || :"), "0\n");
	eventually(host.cancelled == 1);
	assert_int_equal(sem_post(&host.released), 0);
}

static void the_program_calls_its_own_tools_and_misuse_is_named(void **state)
{
	static struct host host;
	struct sbx_tool_call call = { sizeof(call), "host", "echo", .sandbox = "none" };
	struct sbx_sandbox *sandbox = any_sandbox();
	struct sbx_tools *tools = offer(&host);
	struct sbx_result *result = NULL;
	char *json = NULL;

	assert_ok(sbx_tools_call(tools, &call, &json, &err));
	assert_string_equal(own(json, free), "[\"none\",{}]");
	call.server = "ghost";
	assert_error(sbx_tools_call(tools, &call, &json, &err), SBX_ERR_NOT_FOUND, "ghost");
	assert_error(sbx_tools_add(tools, "host", serve, NULL, &err), SBX_ERR_INVALID, "already");
	assert_error(sbx_run(sandbox, EXEC(.code = ":"), &result, &err), SBX_ERR_INVALID,
		     "`language`");
	assert_error(sbx_run(sandbox, EXEC(.language = "sh"), &result, &err), SBX_ERR_INVALID,
		     "`code`");
}

AREA(tools, TEST(a_function_serves_what_the_policy_allows),
     TEST(a_stuck_function_delays_neither_the_result_nor_the_sandbox),
     TEST(the_program_calls_its_own_tools_and_misuse_is_named));
