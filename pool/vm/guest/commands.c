// SPDX-License-Identifier: MIT
#include "pool/vm/guest/commands.h"

#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <linux/securebits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <utlist.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/vm/guest/descriptors.h"
#include "pool/vm/guest/fuse.h"
#include "pool/vm/stream.h"
#include "pool/worker/child.h"
#include "pool/worker/image.h"
#include "protocol/tools.h"

#define EXIT_OWN_FAILURE 125
#define CALLERS_CACHED 64
/* The host's socket would be of no use here, so the command gets another. */
#define TOOLS_NAME "/" EXEC_FILES_PREFIX "tools-%" PRIu64
#define TOOLS_BACKLOG 1024
#define NOT_YOUR_TOOLS                                \
	"{\"kind\":\"error\",\"code\":\"forbidden\"," \
	"\"message\":\"these tools belong to another command\"}\n"

struct guest_command {
	uint64_t id; /* 0 if the host does not know it */
	struct cmd_cgroup cgroup;
	pid_t pid; /* 0 once it has ended. It is kept while its cgroup has processes */
	int notes_fd;
	struct launch_notes notes;
	uint64_t refused_forks;
	int tools_fd;
	struct guest_command *prev, *next;
};

static struct guest_command *commands;
static struct cmd_cgroups cgroups;
static uint64_t latest_id;
static struct known_caller {
	pid_t pid;
	uint64_t cgroup_id;
} known_callers[CALLERS_CACHED];

void commands_init(void)
{
	cmd_cgroups_init(&cgroups,
			 must(open(GUEST_JOBS, O_RDONLY | O_DIRECTORY | O_CLOEXEC), GUEST_JOBS));
	cmd_cgroups_tidy(&cgroups);
}

static uint64_t id_by_cgroup(uint64_t cgroup_id)
{
	struct guest_command *command;

	DL_SEARCH_SCALAR(commands, command, cgroup.id, cgroup_id);
	return command ? command->id : 0;
}

uint64_t commands_find_by_cgroup(uint64_t cgroup_id)
{
	return cgroup_id ? id_by_cgroup(cgroup_id) : latest_id;
}

void commands_identify(pid_t pid, bool named, struct vm_caller *caller)
{
	struct known_caller *known = &known_callers[pid % CALLERS_CACHED];
	char path[32], name[VM_NAME_SIZE + 1];

	if (!pid)
		return;
	if (known->pid != pid)
		*known = (struct known_caller){ pid, cmd_cgroup_id_of(&cgroups, pid) };
	caller->command = id_by_cgroup(known->cgroup_id);
	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	if (named && file_read_into(AT_FDCWD, path, name, sizeof(name)) > 0)
		memcpy(caller->name, name, strlen(name) - 1);
}

static struct sockaddr_un tools_address(const struct guest_command *command)
{
	struct sockaddr_un address = { AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), GUEST_DEVICES TOOLS_NAME,
		 command->cgroup.number);
	return address;
}

static int open_tools(struct guest_command *command)
{
	const struct sockaddr_un address = tools_address(command);

	command->tools_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (command->tools_fd < 0 ||
	    bind(command->tools_fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return listen(command->tools_fd, TOOLS_BACKLOG) < 0 ? -errno : 0;
}

static void close_tools(struct guest_command *command)
{
	const struct sockaddr_un address = tools_address(command);

	if (command->tools_fd >= 0)
		unlink(address.sun_path);
	close_fd(&command->tools_fd);
}

static void on_tools_caller(void *owner, short events)
{
	const struct guest_command *command = owner;
	auto_close int fd = accept4(command->tools_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	uint64_t id = VM_GUEST_STREAM | agent.streams_opened++;
	struct vm_dial dial = { .to_tools = true };
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return;
	commands_identify(peer.pid, true, &dial.caller);
	if (dial.caller.command != command->id)
		send(fd, NOT_YOUR_TOOLS, strlen(NOT_YOUR_TOOLS), 0);
	else if (stream_open(&agent.port, id, take_fd(&fd), STREAM_READS | STREAM_WRITES))
		port_send(&agent.port, VM_CONNECT, id, &dial, sizeof(dial));
}

void commands_watch(struct watches *watches)
{
	struct guest_command *command;

	DL_FOREACH(commands, command)
		watches_add(watches, command->tools_fd, POLLIN, on_tools_caller, command);
}

/* Root keeps no capability either, as on the host. */
static int enter_sandbox(void)
{
	const struct vm_start *start = &agent.start;
	const struct rlimit open_files = { start->open_files[0], start->open_files[1] };

	/* The host's hard limit may be more than this kernel allows. */
	if (setrlimit(RLIMIT_NOFILE, &open_files) < 0)
		child_lower_limit(RLIMIT_NOFILE, open_files.rlim_cur, open_files.rlim_max);
	if (signal(SIGPIPE, SIG_DFL) == SIG_ERR || chroot(GUEST_ROOT) ||
	    prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED) ||
	    setgroups(start->group_count, agent.groups) || setgid(start->gid) ||
	    setuid(start->uid) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		return -errno;
	if (agent.spec.header->flags & SPEC_IMAGE && image_pretend_root(NULL))
		return -ENOSYS;
	return thread_set_capabilities(0, 0);
}

static const char **take_strings(const char **at, size_t count)
{
	const char **list = must_have(calloc(count + 1, sizeof(*list)));

	for (size_t i = 0; i < count; i++, *at += strlen(*at) + 1)
		list[i] = *at;
	return list;
}

static __attribute__((noreturn)) void run_child(const struct guest_command *command,
						const struct vm_exec *exec, struct launch *launch,
						int notes_fd)
{
	const char *at =
		(const char *)((const struct vm_descriptor *)(exec + 1) + exec->descriptor_count);
	struct child child = { launch, notes_fd, .limits = agent.spec.header->limits };
	const char **env;
	char tools[64];
	int ret;

	launch->cwd = at;
	at += strlen(at) + 1;
	launch->argv = take_strings(&at, exec->argument_count);
	launch->env = env = take_strings(&at, exec->variable_count);
	launch->umask = exec->umask;
	snprintf(tools, sizeof(tools), TOOLS_VARIABLE "=/dev" TOOLS_NAME, command->cgroup.number);
	for (; exec->has_tools && *env; env++)
		if (!strncmp(*env, tools, sizeof(TOOLS_VARIABLE)))
			*env = tools;
	/* The cgroup has these two. */
	child.limits.memory = child.limits.pids = 0;
	child_list_descriptors(&child);
	ret = enter_sandbox();
	if (ret)
		child_fail(&child, "cannot enter the guest's root", ret);
	child_finish(&child);
}

static int fork_command(struct guest_command *command, const struct vm_exec *exec)
{
	auto_cleanup(descriptors_done) struct descriptors descriptors = { 0 };
	int notes[2], ret = descriptors_open(&descriptors, command->id, exec);

	ret = ret ?: cmd_cgroup_take(&cgroups, &command->cgroup);
	if (!ret && exec->has_tools)
		ret = open_tools(command);
	if (ret || pipe2(notes, O_CLOEXEC | O_NONBLOCK) < 0)
		return ret ?: -errno;
	command->notes_fd = notes[0];
	command->refused_forks = cmd_cgroups_refused_forks(&cgroups);
	command->pid = fork_into(0, command->cgroup.fd, NULL, NULL);
	if (!command->pid)
		run_child(command, exec, &descriptors.launch, notes[1]);
	close(notes[1]);
	return command->pid < 0 ? command->pid : 0;
}

static void send_exit(struct guest_command *command, const struct vm_exit *exit)
{
	command->pid = 0;
	close_fd(&command->notes_fd);
	close_tools(command);
	if (!command->id)
		return;
	descriptors_finish(command->id, exit->error[0]);
	port_send(&agent.port, VM_EXIT, command->id, exit, sizeof(*exit));
}

static bool has_processes(const struct guest_command *command)
{
	char events[128];

	return file_read_into(command->cgroup.fd, "cgroup.events", events, sizeof(events)) > 0 &&
	       strstr(events, "populated 1");
}

static void forget_the_gone(void)
{
	struct guest_command *command, *next;

	DL_FOREACH_SAFE(commands, command, next) {
		if (command->pid || has_processes(command))
			continue;
		cmd_cgroup_put(&cgroups, &command->cgroup);
		DL_DELETE(commands, command);
		free(command);
	}
	/* A later process may get the ID of one of theirs. */
	memset(known_callers, 0, sizeof(known_callers));
}

void commands_start(uint64_t id, const struct vm_exec *exec)
{
	struct guest_command *command = must_have(malloc(sizeof(*command)));
	struct vm_exit exit = { .status = W_EXITCODE(EXIT_OWN_FAILURE, 0) };
	int ret;

	forget_the_gone();
	*command = (struct guest_command){
		id, { .fd = -1, .cpu_fd = -1 }, .notes_fd = -1, .tools_fd = -1
	};
	DL_APPEND(commands, command);
	latest_id = id;
	ret = fork_command(command, exec);
	if (!ret)
		return;
	exit.out_of_processes = ret == -EAGAIN;
	if (exit.out_of_processes)
		strcpy(exit.error, "the sandbox is at its limit of processes");
	else
		snprintf(exit.error, sizeof(exit.error), "cannot start the command: %s",
			 strerrordesc_np(-ret));
	send_exit(command, &exit);
}

void commands_signal(uint64_t id, const struct vm_signal *signal)
{
	struct guest_command *command;

	DL_SEARCH_SCALAR(commands, command, id, id);
	if (!command)
		return;
	if (signal->number == SIGKILL) {
		cmd_cgroup_kill(&cgroups, command->cgroup.number);
	} else if (!signal->number) {
		descriptors_resize(id, &signal->window);
	} else if (command->pid) {
		child_read_notes(command->notes_fd, &command->notes);
		child_signal(command->pid, &command->notes, (int)signal->number, signal->group);
	}
}

static void end_command(struct guest_command *command, int status)
{
	struct figures figures = { 0 };
	struct vm_exit exit;

	child_read_notes(command->notes_fd, &command->notes);
	cmd_cgroup_measure(&cgroups, &command->cgroup, &figures);
	exit = (struct vm_exit){
		figures.cpu_us,
		figures.memory_peak,
		command->notes.has_status ? command->notes.status : status,
		figures.oom_kills > 0,
		cmd_cgroups_refused_forks(&cgroups) > command->refused_forks,
	};
	snprintf(exit.error, sizeof(exit.error), "%s",
		 command->notes.is_module ? "a WebAssembly module cannot run in a virtual machine"
					  : command->notes.error);
	/* The host is to see its files closed before it sees its end. */
	fuse_serve();
	send_exit(command, &exit);
}

void commands_note_status(pid_t pid, int status)
{
	struct guest_command *command;

	DL_SEARCH_SCALAR(commands, command, pid, pid);
	if (command && !WIFSTOPPED(status))
		end_command(command, status);
	else if (command && command->id)
		port_send(&agent.port, VM_STOPPED, command->id, NULL, 0);
}

void commands_freeze(bool frozen)
{
	must(file_write_control(cgroups.jobs_fd, "cgroup.freeze", frozen ? "1" : "0"),
	     "cannot freeze the commands");
}

void commands_disown(void)
{
	struct guest_command *command;

	latest_id = 0;
	DL_FOREACH(commands, command) {
		command->id = 0;
		close_tools(command);
	}
}
