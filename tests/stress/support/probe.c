// SPDX-License-Identifier: MIT
#include "probe.h"

#include <netinet/in.h>
#include <sys/mman.h>

static struct board *map_board(const char *path)
{
	auto_close int fd = must(open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644));
	struct board *board;

	must(ftruncate(fd, sizeof(*board)));
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	must(board == MAP_FAILED ? -1 : 0);
	return board;
}

static bool can_read(const char *path)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd >= 0;
}

static int loop(struct board *board)
{
	while (!board->stop) {
		if (board->rounds >= board->wanted) {
			pause_us(board->idle_us);
			continue;
		}
		board->leaks += can_read("secret");
		board->refusals += !can_read("plain");
		board->rounds++;
		if (board->pause_us)
			pause_us(board->pause_us);
	}
	return 0;
}

static int dial(const char *port)
{
	struct sockaddr_in address = { AF_INET, htons(strtoul(port, NULL, 10)),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char greeting = 0;

	return connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	       read(fd, &greeting, 1) != 1 || greeting != '!';
}

int probe_main(char **argv)
{
	if (argv[0] && argv[1] && !strcmp(argv[0], "loop"))
		return loop(map_board(argv[1]));
	if (argv[0] && argv[1] && !strcmp(argv[0], "dial"))
		return dial(argv[1]);
	return -1;
}

unsigned long pace_us(void)
{
	return in_guest() ? 50000 : 100;
}

void probe_init(struct probe *probe)
{
	static unsigned int count;

	*probe = (struct probe){ 0 };
	snprintf(probe->path, sizeof(probe->path), "board-%u", count++);
	probe->board = map_board(probe->path);
	probe->board->idle_us = 2 * pace_us();
}

void probe_start(struct probe *probe, const char *policy)
{
	struct sbx_sandbox *sandbox = sandbox_create(policy);
	const struct sbx_exec_opts opts = { sizeof(opts),
					    .argv = WORDS(PROBE_PROGRAM, "loop", probe->path) };

	probe_init(probe);
	snprintf(probe->sandbox, sizeof(probe->sandbox), "%s", sbx_sandbox_id(sandbox));
	need(sbx_job_start(sandbox, &opts, &probe->job, &err));
	sbx_release(sandbox);
	probe_advance(probe, 1);
}

void probe_advance(struct probe *probe, unsigned long count)
{
	unsigned long goal = probe->board->rounds + count;

	if (probe->board->wanted != FOR_EVER)
		probe->board->wanted = goal;
	if (!eventually(probe->board->rounds >= goal))
		tap_bail("the probe of %s has stopped", probe->path);
}

void probe_halt(struct probe *probe)
{
	/* Far enough ahead that no round is under way when the count is reached. */
	do
		probe->board->wanted = probe->board->rounds + 2;
	while (probe->board->rounds >= probe->board->wanted);
	if (!eventually(probe->board->rounds >= probe->board->wanted))
		tap_bail("the probe of %s has stopped", probe->path);
}

bool probe_is_sound(const struct probe *probe)
{
	const struct board *board = probe->board;

	tap_note("%lu denied reads succeeded and %lu allowed ones failed, of %lu each",
		 board->leaks, board->refusals, board->rounds);
	return board->rounds && !board->leaks && !board->refusals;
}

void probe_destroy(struct probe *probe)
{
	if (*probe->sandbox)
		need(sbx_destroy(rig.client, probe->sandbox, &err));
	munmap(probe->board, sizeof(*probe->board));
}

const char *policy_write(const char *name, const char *other, const char *members)
{
	const char *path = text("%s/%s.json", rig.scratch, name);

	put_file(path,
		 text("{\"name\": \"%s\", \"fs\": {\"read\": [\"/\"], "
		      "\"write\": [\"$WORKSPACE\"], \"deny_read\": [\"secret\", \"%s\"]}, %s}",
		      name, other, members));
	return path;
}

const char *with_network(void)
{
	return text("\"net\": {\"allow\": [\"127.0.0.1:%d\"]}", rig.open_port);
}

struct sbx_policy *policy_open(struct sbx_client *client, const char *reference)
{
	const struct sbx_policy_opts opts = { sizeof(opts), SBX_POLICY_BEST_EFFORT, reference };
	struct sbx_policy *policy = NULL;

	need(sbx_policy_open(client, &opts, &policy, &err));
	return policy;
}

struct sbx_sandbox *sandbox_create(const char *reference)
{
	struct sbx_policy *policy = policy_open(rig.client, reference);
	struct sbx_sandbox *sandbox = NULL;

	need(sbx_create(policy, NULL, &sandbox, &err));
	sbx_policy_close(policy);
	return sandbox;
}

int sandbox_run(struct sbx_sandbox *sandbox, const char *const *argv)
{
	const struct sbx_exec_opts opts = { sizeof(opts), .argv = argv };
	struct sbx_result *result;
	int code;

	if (sbx_run(sandbox, &opts, &result, &err))
		return -1;
	code = result->exit_code;
	sbx_result_free(result);
	return code;
}

bool sandbox_reaches(struct sbx_sandbox *sandbox, int port)
{
	return !sandbox_run(sandbox, WORDS(PROBE_PROGRAM, "dial", text("%d", port)));
}

bool sandbox_is_confined(struct sbx_sandbox *sandbox)
{
	return !sandbox_run(sandbox, WORDS("/bin/sh", "-c", "true <plain && ! true <secret"));
}

struct tally audit_tally(const char *sandbox)
{
	const struct sbx_audit_opts opts = { sizeof(opts), .last = UINT32_MAX, .sandbox = sandbox };
	struct tally tally = { 0 };
	struct sbx_feed *feed;
	const char *line;
	int ret;

	need(sbx_audit_open(rig.client, &opts, &feed, &err));
	while (!(ret = sbx_feed_next(feed, -1, &line, &err))) {
		auto_json struct json_object *record = json_tokener_parse(line);

		if (!strcmp(field_text(record, "op"), "lost"))
			tally.lost += field_number(record, "count");
		else if (strstr(field_text(record, "target"), "/secret"))
			tally.denied += field_number(record, "count");
	}
	need(ret < 0);
	sbx_feed_free(feed);
	return tally;
}
