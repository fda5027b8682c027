// SPDX-License-Identifier: MIT
/* Questions as MCP forms. The test is the client, on the other end of a socket. */
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "mcp/session.h"
#include "support/fixture.h"

#define DEADLINE_S 30
#define ACCEPT(word) "{\"action\":\"accept\",\"content\":{\"answer\":" word "}}"

struct talk {
	struct session session;
	struct rpc_server *server;
	int fds[2];
	FILE *from_server;
	pthread_t reader, asking;
	struct ask_listener listener;
	struct sbx_question question;
	enum sbx_answer answer;
};

static void refuse(void *context, struct rpc_request *request)
{
	rpc_refuse(request, RPC_NO_METHOD, "there is no such method", NULL);
}

static void *serve(void *context)
{
	struct talk *talk = context;

	rpc_server_run(talk->server);
	asker_close(&talk->session.asker);
	return NULL;
}

static int open_talk(void **state)
{
	struct talk *talk = calloc(1, sizeof(*talk));
	struct rpc_opts opts = { .stop_fd = -1, .request = refuse };

	alarm(DEADLINE_S);
	assert_non_null(talk);
	assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, talk->fds), errno);
	talk->from_server = fdopen(talk->fds[1], "r");
	opts.input_fd = opts.output_fd = talk->fds[0];
	assert_int_equal(rpc_server_new(&opts, &talk->server, NULL), 0);
	asker_init(&talk->session.asker);
	asker_open(&talk->session.asker, talk->server);
	talk->listener.wake_fd = eventfd(0, 0);
	asker_listen(&talk->session.asker, &talk->listener);
	talk->question = (struct sbx_question){ .sandbox = "box",
						.text = "May sh write x?",
						.cancel_fd = eventfd(0, 0) };
	assert_int_equal(pthread_create(&talk->reader, NULL, serve, talk), 0);
	*state = talk;
	return 0;
}

static int close_talk(void **state)
{
	struct talk *talk = *state;

	shutdown(talk->fds[1], SHUT_WR);
	pthread_join(talk->reader, NULL);
	rpc_server_free(talk->server);
	close(talk->fds[0]);
	assert_int_equal(fgetc(talk->from_server), EOF);
	fclose(talk->from_server);
	close(talk->listener.wake_fd);
	close(talk->question.cancel_fd);
	free(talk);
	return 0;
}

static void *ask(void *context)
{
	struct talk *talk = context;

	talk->answer = mcp_ask(&talk->session, &talk->question);
	return NULL;
}

static void start_asking(struct talk *talk, enum ask_way way)
{
	asker_set_way(&talk->session.asker, way);
	assert_int_equal(pthread_create(&talk->asking, NULL, ask, talk), 0);
}

static enum sbx_answer answer_of(struct talk *talk)
{
	pthread_join(talk->asking, NULL);
	return talk->answer;
}

static struct json_object *receive(struct talk *talk, const char *method)
{
	struct json_object *message;
	char line[1024];

	assert_non_null(fgets(line, sizeof(line), talk->from_server));
	message = json_tokener_parse(line);
	assert_string_equal(field_text(message, "method"), method);
	return message;
}

/* Returns the request's ID. */
static int receive_form(struct talk *talk)
{
	auto_json struct json_object *request = receive(talk, "elicitation/create");

	assert_contains(json_text(request), "\"message\":\"May sh write x?\"");
	assert_contains(json_text(request), "\"enum\":[\"once\",\"sandbox\",\"always\",\"no\"]");
	return (int)field_number(request, "id");
}

static void reply(struct talk *talk, int id, const char *fields)
{
	assert_true(dprintf(talk->fds[1], "{\"jsonrpc\":\"2.0\",\"id\":%d,%s}\n", id, fields) > 0);
}

static void only_a_clear_reply_is_an_answer(void **state)
{
	static const struct {
		const char *fields;
		enum sbx_answer answer;
	} cases[] = {
		{ "\"result\":" ACCEPT("\"once\""), SBX_ANSWER_ONCE },
		{ "\"result\":" ACCEPT("\"sandbox\""), SBX_ANSWER_SANDBOX },
		{ "\"result\":" ACCEPT("\"always\""), SBX_ANSWER_ALWAYS },
		{ "\"result\":" ACCEPT("\"no\""), SBX_ANSWER_NO },
		{ "\"result\":{\"action\":\"decline\"}", SBX_ANSWER_NO },
		{ "\"result\":{\"action\":\"cancel\",\"content\":{\"answer\":\"once\"}}",
		  SBX_ANSWER_NONE },
		{ "\"result\":{\"action\":\"accept\"}", SBX_ANSWER_NONE },
		{ "\"result\":" ACCEPT("\"yes\""), SBX_ANSWER_NONE },
		{ "\"result\":" ACCEPT("\"once\\u0000\""), SBX_ANSWER_NONE },
		{ "\"result\":" ACCEPT("true"), SBX_ANSWER_NONE },
		{ "\"result\":null", SBX_ANSWER_NONE },
		{ "\"error\":{\"code\":-1},\"result\":" ACCEPT("\"once\""), SBX_ANSWER_NONE },
	};
	struct talk *talk = *state;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		start_asking(talk, ASK_BY_REQUEST);
		reply(talk, receive_form(talk), cases[i].fields);
		assert_int_equal(answer_of(talk), cases[i].answer);
	}
}

/* close_talk() checks that nothing was sent. */
static void a_client_without_forms_is_not_asked(void **state)
{
	start_asking(*state, ASK_NOT);
	assert_int_equal(answer_of(*state), SBX_ANSWER_NONE);
}

static void a_withdrawn_form_answers_no_later_question(void **state)
{
	auto_json struct json_object *notice = NULL;
	struct talk *talk = *state;
	eventfd_t count;
	int first, second;

	start_asking(talk, ASK_BY_REQUEST);
	first = receive_form(talk);
	eventfd_write(talk->question.cancel_fd, 1);
	assert_int_equal(answer_of(talk), SBX_ANSWER_NONE);
	notice = receive(talk, "notifications/cancelled");
	assert_int_equal(field_number(field_get(notice, "params", json_type_object), "requestId"),
			 first);

	eventfd_read(talk->question.cancel_fd, &count);
	start_asking(talk, ASK_BY_REQUEST);
	second = receive_form(talk);
	reply(talk, first, "\"result\":" ACCEPT("\"always\""));
	reply(talk, second, "\"result\":" ACCEPT("\"no\""));
	assert_int_equal(answer_of(talk), SBX_ANSWER_NO);
}

static void a_request_ends_with_the_client(void **state)
{
	struct talk *talk = *state;

	start_asking(talk, ASK_BY_REQUEST);
	receive_form(talk);
	shutdown(talk->fds[1], SHUT_WR);
	assert_int_equal(answer_of(talk), SBX_ANSWER_NONE);
}

/* Returns the ticket. */
static uint64_t take_question(struct talk *talk)
{
	auto_json struct json_object *request = NULL;
	struct asker *asker = &talk->session.asker;
	uint64_t ticket = 0;
	eventfd_t count;

	eventfd_read(talk->listener.wake_fd, &count);
	assert_null(asker_take(asker, "another", &ticket));
	request = asker_take(asker, "box", &ticket);
	assert_contains(json_text(request), "May sh write x?");
	assert_null(asker_take(asker, "box", &ticket));
	return ticket;
}

static void a_call_carries_a_question_of_its_own_sandbox(void **state)
{
	auto_json struct json_object *always = json_tokener_parse(ACCEPT("\"always\""));
	auto_json struct json_object *once = json_tokener_parse(ACCEPT("\"once\""));
	struct talk *talk = *state;
	struct asker *asker = &talk->session.asker;
	uint64_t ended, ticket;
	eventfd_t count;

	start_asking(talk, ASK_BY_RESULT);
	ended = take_question(talk);
	eventfd_write(talk->question.cancel_fd, 1);
	assert_int_equal(answer_of(talk), SBX_ANSWER_NONE);
	eventfd_read(talk->question.cancel_fd, &count);

	start_asking(talk, ASK_BY_RESULT);
	asker_give_back(asker, take_question(talk));
	ticket = take_question(talk);
	asker_answer(asker, ended, always);
	asker_answer(asker, ticket, once);
	assert_int_equal(answer_of(talk), SBX_ANSWER_ONCE);

	start_asking(talk, ASK_BY_RESULT);
	take_question(talk);
	shutdown(talk->fds[1], SHUT_WR);
	assert_int_equal(answer_of(talk), SBX_ANSWER_NONE);
}

#define TALK(test) cmocka_unit_test_setup_teardown(test, open_talk, close_talk)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TALK(only_a_clear_reply_is_an_answer),
		TALK(a_client_without_forms_is_not_asked),
		TALK(a_withdrawn_form_answers_no_later_question),
		TALK(a_request_ends_with_the_client),
		TALK(a_call_carries_a_question_of_its_own_sandbox),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
