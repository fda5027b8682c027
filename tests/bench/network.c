// SPDX-License-Identifier: MIT
/*
 * Measures the proxy against plain loopback, interleaved: network SBXCTL
 * The client is a copy of this program: network WAY PORT
 */
#include <fcntl.h>
#include <glob.h>
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <sbx_net.h>

#include "base/file.h"
#include "base/system.h"
#include "support/rig.h"

#define TURNS 7
#define BULK_SIZE (1UL << 30)
#define PINGS 501
#define HELD 1000

#define CLIENT "./network-client"
#define POLICY "./network-policy.json"

/* A client's first byte. The server answers each with at least one. */
enum {
	ASK_BULK = 'b',
	ASK_PING = 'p',
	ASK_HOLD = 'h'
};

static char block[256 * 1024];
static bool tunnelled;
static char port_text[8];

static struct sockaddr_in address_of(uint32_t host, uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(host) } };
}

static _Noreturn void serve(int listener)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		const int fd = accept(listener, NULL, NULL);
		char ask;

		if (fd < 0 || read(fd, &ask, 1) != 1 || write(fd, &ask, 1) != 1)
			err(1, "the server failed");
		for (size_t sent = 0; ask == ASK_BULK && sent < BULK_SIZE; sent += sizeof(block))
			if (file_write_fd(fd, block, sizeof(block)))
				errx(1, "the server failed to send");
		if (ask != ASK_HOLD)
			close(fd);
	}
}

static pid_t start_server(void)
{
	struct sockaddr_in address = address_of(INADDR_LOOPBACK, 0);
	auto_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(address);
	pid_t pid;

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, (struct sockaddr *)&address, &size))
		err(1, "cannot listen");
	snprintf(port_text, sizeof(port_text), "%u", ntohs(address.sin_port));
	pid = fork();
	if (pid < 0)
		err(1, "cannot fork");
	if (!pid)
		serve(fd);
	return pid;
}

/* Returns once the server's first byte has come. */
static int open_stream(char ask)
{
	const struct sockaddr_in address =
		tunnelled ? address_of(SBX_PROXY_ADDRESS, SBX_PROXY_PORT)
			  : address_of(INADDR_LOOPBACK, strtoul(port_text, NULL, 10));
	const int fd = socket(AF_INET, SOCK_STREAM, 0);
	char answer[256] = "";

	if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)))
		err(1, "cannot connect");
	if (tunnelled && (dprintf(fd, "CONNECT localhost:%s HTTP/1.1\r\n\r\n", port_text) < 0 ||
			  read(fd, answer, sizeof(answer) - 1) < 0 || !strstr(answer, " 200 ")))
		errx(1, "the proxy refused: %s", answer);
	if (write(fd, &ask, 1) != 1 || read(fd, answer, 1) != 1)
		errx(1, "the server did not answer");
	return fd;
}

static double measure_bytes_per_us(void)
{
	auto_close int fd = open_stream(ASK_BULK);
	const uint64_t start_us = clock_now_us();
	size_t total = 0;
	ssize_t got;

	while ((got = read(fd, block, sizeof(block))) > 0)
		total += got;
	if (total != BULK_SIZE)
		errx(1, "only %zu bytes came", total);
	return (double)total / (double)(clock_now_us() - start_us);
}

static double measure_connection_us(void)
{
	double us[PINGS];

	for (size_t i = 0; i < PINGS; i++) {
		const uint64_t start_us = clock_now_us();
		auto_close int fd = open_stream(ASK_PING);

		us[i] = (double)(clock_now_us() - start_us);
	}
	return median(us, PINGS);
}

/* Writes two numbers. "hold" writes them with one connection open, and again with HELD more. */
static int be_client(const char *way)
{
	double figures[2] = { 0 };

	tunnelled = strcmp(way, "plain");
	if (strcmp(way, "hold")) {
		figures[0] = measure_bytes_per_us();
		figures[1] = measure_connection_us();
		return !!file_write_fd(STDOUT_FILENO, figures, sizeof(figures));
	}
	for (int i = 0; i <= HELD; i++) {
		open_stream(ASK_HOLD);
		if (i % HELD == 0 && (file_write_fd(STDOUT_FILENO, figures, sizeof(figures)) ||
				      read(STDIN_FILENO, block, 1) != 1))
			return 1;
	}
	return 0;
}

struct client {
	pid_t pid;
	int fd; /* its stdin and stdout */
};

/* In a sandbox, unless SBXCTL is NULL. */
static struct client start_client(char *sbxctl, char *way)
{
	char *argv[] = { sbxctl, "run", "-p", POLICY, "--", CLIENT, way, port_text, NULL };
	char **command = sbxctl ? argv : argv + 5;
	int ends[2];
	pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();

	if (pid < 0)
		err(1, "cannot start a client");
	if (!pid) {
		dup2(ends[1], STDIN_FILENO);
		dup2(ends[1], STDOUT_FILENO);
		execvp(command[0], command);
		err(1, "cannot run %s", command[0]);
	}
	close(ends[1]);
	return (struct client){ pid, ends[0] };
}

static void read_figures(struct client client, double figures[2])
{
	if (recv(client.fd, figures, 2 * sizeof(double), MSG_WAITALL) != 2 * sizeof(double))
		errx(1, "a client failed");
}

static void end_client(struct client client)
{
	close(client.fd);
	waitpid(client.pid, NULL, 0);
}

static long status_field(const char *status, const char *key)
{
	const char *found = strstr(status, key);

	return found ? strtol(found + strlen(key), NULL, 10) : -1;
}

/* The pool may hold idle proxies too, and the one at work is the largest. */
static void print_memory(pid_t agent, int connections)
{
	long resident = -1, own = -1;
	glob_t paths;

	if (glob("/proc/[0-9]*/status", 0, NULL, &paths))
		errx(1, "cannot list the processes");
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		auto_buffer struct buffer status = { 0 };

		if (file_read(AT_FDCWD, paths.gl_pathv[i], sizeof(block), &status) ||
		    !status.size || !strstr(status.data, "Name:\tsbx-proxy\n") ||
		    status_field(status.data, "\nPPid:") != agent ||
		    status_field(status.data, "\nRssAnon:") <= own)
			continue;
		own = status_field(status.data, "\nRssAnon:");
		resident = status_field(status.data, "\nVmRSS:");
	}
	globfree(&paths);
	if (own < 0)
		errx(1, "cannot find the proxy");
	figure((double)resident, "proxy.memory.%d", connections);
}

static void measure_memory(char *sbxctl, pid_t agent)
{
	const struct client client = start_client(sbxctl, "hold");
	double figures[2];

	for (int connections = 1; connections <= 1 + HELD; connections += HELD) {
		read_figures(client, figures);
		print_memory(agent, connections);
		file_write_fd(client.fd, "", 1);
	}
	end_client(client);
}

static void measure_speed(char *sbxctl)
{
	struct {
		const char *name;
		char *sbxctl, *way;
		double speeds[TURNS], us[TURNS];
	} rows[] = {
		{ "loopback", NULL, "plain" },
		{ "transparent", sbxctl, "plain" },
		{ "connect", sbxctl, "connect" },
	};

	for (size_t turn = 0; turn < TURNS; turn++) {
		for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
			const struct client client = start_client(rows[i].sbxctl, rows[i].way);
			double figures[2];

			read_figures(client, figures);
			end_client(client);
			rows[i].speeds[turn] = figures[0];
			rows[i].us[turn] = figures[1];
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		figure(median(rows[i].speeds, TURNS), "download.%s", rows[i].name);
		figure(median(rows[i].us, TURNS), "connection.%s", rows[i].name);
	}
}

static void fill_workspace(void)
{
	auto_buffer struct buffer program = { 0 }, policy = { 0 };

	buffer_printf(&policy,
		      "{\"extends\": [\"workspace\"], \"net\": {\"allow\": [\"localhost:%s\"]}}",
		      port_text);
	if (file_read(AT_FDCWD, "/proc/self/exe", BULK_SIZE, &program) ||
	    file_replace(AT_FDCWD, CLIENT, program.data, program.size, 0755) ||
	    file_replace(AT_FDCWD, POLICY, policy.data, policy.size, 0644))
		errx(1, "cannot write to the current folder");
}

int main(int argc, char **argv)
{
	struct rlimit files;
	pid_t server;

	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	if (argc == 3) {
		snprintf(port_text, sizeof(port_text), "%s", argv[2]);
		return be_client(argv[1]);
	}
	rig_open(argv);
	server = start_server();
	fill_workspace();
	measure_memory(argv[1], rig_find_agent());
	measure_speed(argv[1]);
	kill(server, SIGKILL);
	waitpid(server, NULL, 0);
	return 0;
}
