// SPDX-License-Identifier: MIT
/*
 * The agent's socket, with the real agent behind it down to where it would start a process. The
 * steps are those of dialogue.h, where connection 0 is root's and the others are two users', and:
 *
 *   S 0/a 3/b   makes a spec with steps of these kinds and paths    T   the same, with a table
 *   D 1TARGET   reports a denial in the first worker, or without a target a loss
 *   K N         worker N dies       F   workers fail to start, or start again
 *   W N {...}   it sends this       M   workers fall silent, or answer again
 */
#include <fcntl.h>

#include <sbx_table.h>

#include "agent/lease.h"
#include "agent/machine.h"
#include "base/file.h"
#include "base/system.h"
#include "dialogue/dialogue.h"
#include "support/fence.h"

/* Low enough for a short input to reach each limit. */
#define POOL_SETTINGS "\"max_idle\": 2, \"max_workers\": 3, \"max_queue\": 2, \"max_uses\": 3"

static struct agent agent;

/* Returns its path. */
static char *put_file(const char *name, const char *text)
{
	char *path = scratch_path(name);

	require(!file_replace(AT_FDCWD, path, text, strlen(text), 0600));
	return path;
}

static int find_signal(const struct event_base *loop, const struct event *event, void *found)
{
	*(const struct event **)found = event;
	return event_get_events(event) & EV_SIGNAL;
}

/* Ctrl-C is meant for the fuzzer. */
static void release_signals(struct event_base *loop)
{
	struct event *event;

	while (event_base_foreach_event(loop, find_signal, &event))
		event_del(event);
}

static struct event_base *start(void)
{
	static char *config, *state;

	if (!config) {
		state = scratch_path("state");
		config = put_file("sbxd.json", "{\"pool\": {" POOL_SETTINGS "}}");
		free(put_file("sbx-worker", ""));
	}
	agent = (struct agent){ 0 };
	machine = (struct machine){ 0 };
	require(!config_read(&agent.config, config, NULL));
	agent.config.state_dir = state;
	require(!agent_start(&agent, -1, NULL));
	release_signals(agent.loop);
	return agent.loop;
}

static void connect_as(int fd, unsigned int number)
{
	machine.caller = number ? 1000 + number % 2 : 0;
	require(!agent.listener.accept(agent.listener.context, fd, NULL));
}

static void add_table(struct buffer *table)
{
	enum {
		START = SBX_TABLE_HEADER_WORDS + 1,
		WORDS = START + 256
	};
	const struct sbx_table_header header = { .version = SBX_TABLE_VERSION,
						 .words = WORDS,
						 .start = START,
						 .verdicts = WORDS,
						 .net_rules = WORDS,
						 .texts = WORDS };
	uint32_t words[WORDS] = { [START] = SBX_CELL(START, 0) };

	memcpy(words, &header, sizeof(header));
	buffer_add(table, words, sizeof(words));
}

static int make_spec(char *text, bool with_table)
{
	auto_buffer struct buffer steps = { 0 };
	auto_buffer struct buffer table = { 0 };
	auto_buffer struct buffer spec = { 0 };

	for (const char *word; (word = strsep(&text, " "));)
		if (*word)
			spec_add_step(&steps, &(struct step){ .kind = *word - '0' }, word + 1);
	if (with_table)
		add_table(&table);
	spec_encode(&spec, (struct spec_header){ 0 }, &steps, &table, &(struct buffer){ 0 }, "{}");
	return memfd_from(spec.data, spec.size);
}

static int step(char letter, char *text)
{
	if (letter == 'S' || letter == 'T')
		return make_spec(text, letter == 'T');
	if (letter == 'D' && *text) {
		buffer_add_string(&machine.denials, text);
		leases_collect_denials(&agent, false);
	}
	if (letter == 'K')
		workers_crash(strtoul(text, NULL, 10));
	if (letter == 'W')
		workers_say(strtoul(text, NULL, 10), strchrnul(text, '{'));
	machine.refuses ^= letter == 'F';
	machine.mute ^= letter == 'M';
	return -1;
}

static void stop(void)
{
	agent_stop(&agent);
	require(!event_base_dispatch(agent.loop));
	agent_done(&agent);
	workers_done();
	scratch_clear("state");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct server server = {
		start, connect_as, step, workers_pump, stop, "{\"kind\": \"pool_status\"}",
	};

	dialogue_play(&server, data, size);
	return 0;
}
