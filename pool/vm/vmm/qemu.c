// SPDX-License-Identifier: MIT
#include "pool/vm/vmm/qemu.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/system.h"
#include "pool/vm/vmm/confine.h"
#include "protocol/wire.h"

#define WORDS_MAX 64
#define LINE_MAX_BYTES 4096
#define LINE_DEPTH 8
#define LINES_MAX 64
#define ANSWER_MS 30000
#define DEVICES_MAX (16U << 20)
#define LOG_MAX 600
#define MEASURE_US 50000

#define MACHINE "microvm,acpi=on,rtc=off,isa-serial=off,usb=off,pcie=off,ioapic2=off"
/* Emulation is slow at these: it runs `rep movsb` a byte at a time. */
#define EMULATED_CPU "max,erms=off,fsrm=off,smap=off,la57=off"
/* The guest's kernel is no boundary, so it need not be hardened against its own processes. */
#define KERNEL_OPTIONS                                                                    \
	"SBX_GUEST=1 quiet panic=-1 oops=panic reboot=t mitigations=off init_on_alloc=0 " \
	"lsm=landlock audit=0 cryptomgr.notests no_timer_check nowatchdog tsc=reliable "  \
	"transparent_hugepage=never i8042.nokbd i8042.noaux swiotlb=noforce ia32_emulation=0"

enum {
	FD_MEMORY = CONFINE_MEMORY_FD,
	FD_OUT,
	FD_LOG,
	FD_PORT,
	FD_CONTROL,
	FD_INPUT,
	FD_COUNT
};

#define ADD(words, ...) (buffer_printf(words, __VA_ARGS__), buffer_add(words, "", 1))

/* An emulated guest counts the host's ticks, and could not measure their rate reliably. */
static uint64_t measure_ticks_per_ms(void)
{
#ifdef __x86_64__
	uint64_t began_us = clock_now_us(), began = __builtin_ia32_rdtsc();

	usleep(MEASURE_US);
	return (__builtin_ia32_rdtsc() - began) * 1000 / (clock_now_us() - began_us);
#else
	return 0;
#endif
}

static void add_boot(const struct qemu_order *order, struct buffer *words)
{
	ADD(words, "-kernel%c%s", 0, order->kernel);
	ADD(words, "-initrd%c/proc/self/fd/%d", 0, FD_INPUT);
	if (order->shape.kvm)
		ADD(words, "-append%c%s", 0, KERNEL_OPTIONS);
	else
		ADD(words, "-append%c%s tsc_early_khz=%" PRIu64, 0, KERNEL_OPTIONS,
		    measure_ticks_per_ms());
}

/* A change to the devices needs a new MACHINE_VERSION. */
static void list_words(const struct qemu_order *order, struct buffer *words)
{
	const struct machine_shape *shape = &order->shape;

	ADD(words, "-nodefaults%c-no-user-config%c-no-reboot%c-display%cnone", 0, 0, 0, 0);
	ADD(words, "-machine%c" MACHINE ",memory-backend=ram%c-bios%cqboot.rom", 0, 0, 0);
	ADD(words, "-accel%c%s", 0, shape->kvm ? "kvm" : "tcg,tb-size=128");
	ADD(words, "-cpu%c%s", 0, shape->kvm ? "host" : EMULATED_CPU);
	ADD(words, "-smp%c%" PRIu64 "%c-m%c%" PRIu64, 0, shape->cpus, 0, 0, shape->memory_mib);
	ADD(words,
	    "-object%cmemory-backend-file,id=ram,mem-path=/dev/null,size=%" PRIu64
	    "M,reserve=off,merge=off,dump=off,share=%s",
	    0, shape->memory_mib, order->kernel ? "on" : "off");
	ADD(words, "-global%cmigration.send-configuration=off", 0);
	ADD(words, "-global%cvirtio-mmio.force-legacy=off", 0);
	ADD(words, "-chardev%csocket,id=port,fd=%d", 0, FD_PORT);
	ADD(words, "-device%cvirtio-serial-device,max_ports=2", 0);
	ADD(words, "-device%cvirtserialport,chardev=port,nr=1", 0);
	ADD(words, "-chardev%csocket,id=control,fd=%d", 0, FD_CONTROL);
	ADD(words, "-mon%cchardev=control,mode=control", 0);
	if (order->kernel)
		add_boot(order, words);
	else
		ADD(words, "-incoming%cfd:%d", 0, FD_INPUT);
}

static int place(int fds[FD_COUNT])
{
	for (int fd = 0; fd < FD_COUNT; fd++)
		fds[fd] = fcntl(fds[fd], F_DUPFD, FD_COUNT);
	for (int fd = 0; fd < FD_COUNT; fd++)
		if (dup2(fds[fd], fd) < 0)
			return -errno;
	return close_range(FD_COUNT, ~0U, CLOSE_RANGE_CLOEXEC) < 0 ? -errno : 0;
}

static __attribute__((noreturn)) void run(const struct qemu_order *order, int fds[FD_COUNT],
					  pid_t parent)
{
	const struct rlimit none = { 0 }, file_size = { DEVICES_MAX, DEVICES_MAX };
	char *argv[WORDS_MAX] = { NULL };
	struct buffer words = { 0 };
	struct sbx_error err;
	size_t count = 1;

	if (place(fds) || prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent ||
	    setrlimit(RLIMIT_CORE, &none))
		_exit(1);
	/* If the host runs out of memory, a guest should go first. */
	file_write_control(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
	/* It fails only where the limit is lower already. */
	setrlimit(RLIMIT_FSIZE, &file_size);
	list_words(order, &words);
	for (size_t at = 0; at < words.size; at += strlen(words.data + at) + 1)
		argv[count++] = words.data + at;
	if (!machine_find_qemu((const char **)&argv[0], &err))
		confine_and_exec(argv, order->kernel, order->shape.kvm, &err);
	fputs(err.message, stderr);
	_exit(1);
}

int qemu_start(const struct qemu_order *order, struct qemu *qemu, struct sbx_error *err)
{
	auto_cleanup(close_pair) int port[2] = { -1, -1 };
	auto_cleanup(close_pair) int control[2] = { -1, -1 };
	auto_cleanup(close_pair) int log[2] = { -1, -1 };
	auto_cleanup(close_pair) int started[2] = { -1, -1 };
	pid_t parent = getpid(), pid;
	char nothing;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, port) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) < 0 ||
	    pipe2(log, O_CLOEXEC | O_NONBLOCK) < 0 || pipe2(started, O_CLOEXEC) < 0 ||
	    (pid = fork()) < 0)
		return error_system(err, errno, "cannot start QEMU");
	if (!pid) {
		/* Out of the way of the descriptors that are placed. */
		fcntl(started[1], F_DUPFD_CLOEXEC, FD_COUNT);
		run(order,
		    (int[]){ order->memory_fd, log[1], log[1], port[1], control[1],
			     order->input_fd },
		    parent);
	}
	*qemu = (struct qemu){ pid, take_fd(&port[0]), take_fd(&control[0]), take_fd(&log[0]) };
	close_fd(&started[1]);
	return read(started[0], &nothing, 1) ? error_system(err, errno, "cannot start QEMU") : 0;
}

static int read_line(const struct qemu *qemu, struct json_object **line, struct sbx_error *err)
{
	struct pollfd readable = { qemu->control_fd, POLLIN };
	char text[LINE_MAX_BYTES];

	for (size_t size = 0; size < sizeof(text); size++) {
		if (poll(&readable, 1, ANSWER_MS) <= 0 || read(readable.fd, text + size, 1) != 1)
			break;
		if (text[size] == '\n')
			return json_parse(text, size, LINE_DEPTH, line, err);
	}
	return error_set(err, SBX_ERR_UNAVAILABLE, "QEMU does not answer");
}

static int call(const struct qemu *qemu, const char *command, const char *arguments, int fd,
		struct sbx_error *err)
{
	char text[256];
	int size = snprintf(text, sizeof(text), "{\"execute\":\"%s\",\"arguments\":{%s}}\n",
			    command, arguments);

	if (wire_write(qemu->control_fd, text, size, &fd, fd >= 0, MSG_DONTWAIT) != size)
		return error_set(err, SBX_ERR_UNAVAILABLE, "QEMU takes no command");
	/* Its greeting and its events come in between. */
	for (int i = 0; i < LINES_MAX; i++) {
		auto_json struct json_object *line = NULL;
		int ret = read_line(qemu, &line, err);
		struct json_object *failure = field_get(line, "error", json_type_object);

		if (ret || field_get(line, "return", json_type_object))
			return ret;
		if (failure)
			return error_set(err, SBX_ERR_IO, "QEMU's %s: %.300s", command,
					 field_text(failure, "desc") ?: "it failed");
	}
	return error_set(err, SBX_ERR_PROTOCOL, "QEMU says too much");
}

/* Despite its name, that command needs no Xen. It is the one way to leave the memory out. */
int qemu_stop_and_save(struct qemu *qemu, int fd, struct sbx_error *err)
{
	int ret = qemu->negotiated ? 0 : call(qemu, "qmp_capabilities", "", -1, err);

	qemu->negotiated = !ret;
	ret = ret ?: call(qemu, "stop", "", -1, err);
	ret = ret ?: call(qemu, "add-fd", "\"fdset-id\":1", fd, err);
	if (ret)
		return ret;
	ret = call(qemu, "xen-save-devices-state", "\"filename\":\"/dev/fdset/1\",\"live\":false",
		   -1, err);
	call(qemu, "remove-fd", "\"fdset-id\":1", -1, NULL);
	return ret;
}

int qemu_continue(struct qemu *qemu, struct sbx_error *err)
{
	return call(qemu, "cont", "", -1, err);
}

int qemu_end(struct qemu *qemu, struct sbx_error *err)
{
	char log[LOG_MAX] = "";
	ssize_t size;
	int status = 0;

	kill(qemu->pid, SIGKILL);
	waitpid(qemu->pid, &status, 0);
	size = read(qemu->log_fd, log, sizeof(log) - 1);
	if (size > 0 && log[size - 1] == '\n')
		log[size - 1] = '\0';
	if (WIFSIGNALED(status))
		return error_set(err, SBX_ERR_UNAVAILABLE,
				 "the virtual machine has ended: QEMU was killed by signal %d",
				 WTERMSIG(status));
	return error_set(err, SBX_ERR_UNAVAILABLE, "the virtual machine has ended: %s",
			 status ? log : "its kernel has stopped");
}
