// SPDX-License-Identifier: MIT
#include "protocol/machine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "base/file.h"

#define QEMU_NAME "qemu-system-x86_64"
#define RECORD_MAX 4096
#define RECORD_DEPTH 2
#define KVM_GET_API_VERSION _IO(0xae, 0)
#define CPUID_BRAND 0x80000002
#define CPUID_INTEL_VMX (1U << 5)
#define CPUID_AMD_SVM (1U << 2)

const char *const machine_files[MACHINE_FILES] = { "memory", "devices", "record.json" };

struct registers {
	uint32_t a, b, c, d;
};

static struct registers ask_cpu(uint32_t leaf)
{
	struct registers got = { 0 };

#ifdef __x86_64__
	__get_cpuid_count(leaf, 0, &got.a, &got.b, &got.c, &got.d);
#endif
	return got;
}

/* Not from PATH, which may lead into a folder that a sandbox can write. */
int machine_find_qemu(const char **path, struct sbx_error *err)
{
	static const char *const places[] = { "/usr/local/bin/" QEMU_NAME, "/usr/bin/" QEMU_NAME };
	int ret;

	if (!ask_cpu(0).a)
		return error_set(err, SBX_ERR_UNENFORCEABLE, "virtual machines need x86-64");
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		*path = places[i];
		if (!access(*path, X_OK))
			return 0;
	}
	ret = error_set(err, SBX_ERR_UNENFORCEABLE, "a virtual machine needs %s", *path);
	error_hint(err, "install QEMU, as with `sudo apt install qemu-system-x86`");
	return ret;
}

int machine_check_kvm(struct sbx_error *err)
{
	const char *fix = "turn virtualisation on in the firmware, or nesting in the hypervisor";
	const char *why = "this CPU offers neither VT-x nor AMD-V";
	auto_close int fd = -1;
	int ret;

	if (ask_cpu(1).c & CPUID_INTEL_VMX || ask_cpu(0x80000001).c & CPUID_AMD_SVM) {
		fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
		if (fd >= 0 && ioctl(fd, KVM_GET_API_VERSION, 0) > 0)
			return 0;
		why = errno == EACCES ? "you may not open /dev/kvm" : "there is no usable /dev/kvm";
		fix = errno == EACCES ? "`sudo usermod -aG kvm \"$USER\"`, and log in again"
				      : "load kvm_intel or kvm_amd, or give the container /dev/kvm";
	}
	ret = error_set(err, SBX_ERR_UNENFORCEABLE, "a virtual machine needs KVM, and %s", why);
	error_hint(err, "%s; or pass --emulate, which is slow", fix);
	return ret;
}

/* An emulated guest depends on it too, for the speed of its time stamp counter. */
static void describe_cpu(struct buffer *text)
{
	const struct registers basic = ask_cpu(1), more = ask_cpu(7);
	struct registers brand[4] = { 0 };

	for (int i = 0; i < 3; i++)
		brand[i] = ask_cpu(CPUID_BRAND + i);
	buffer_printf(text, "%s (%x %x %x %x %x %x)", (const char *)brand, basic.a, basic.c,
		      basic.d, more.b, more.c, more.d);
}

int machine_describe(const struct machine_shape *shape, struct json_object **record,
		     struct sbx_error *err)
{
	auto_buffer struct buffer qemu = { 0 };
	auto_buffer struct buffer cpu = { 0 };
	const char *path;
	struct stat st;
	int ret = machine_find_qemu(&path, err);

	if (ret || stat(path, &st) < 0)
		return ret ?: error_system(err, errno, "cannot find %s", path);
	buffer_printf(&qemu, "%s of %jd bytes, built at %jd", path, (intmax_t)st.st_size,
		      (intmax_t)st.st_mtime);
	describe_cpu(&cpu);
	*record = qemu.failed || cpu.failed ? NULL : json_object_new_object();
	if (!*record)
		return error_memory(err);
	field_set_number(*record, "version", MACHINE_VERSION);
	field_set_text(*record, "qemu", qemu.data);
	field_set_text(*record, "cpu", cpu.data);
	field_set_text(*record, "accelerator", shape->kvm ? "kvm" : "tcg");
	field_set_number(*record, "memory_mib", shape->memory_mib);
	field_set_number(*record, "cpus", shape->cpus);
	return 0;
}

int machine_read_record(int folder_fd, struct json_object **record, struct sbx_error *err)
{
	auto_buffer struct buffer text = { 0 };
	int ret = file_read(folder_fd, machine_files[MACHINE_RECORD], RECORD_MAX, &text);

	if (ret)
		return error_system(err, ret, "cannot read the saved machine's record");
	ret = json_parse(text.data ?: "", text.size, RECORD_DEPTH, record, err);
	if (ret)
		error_prefix(err, "the saved machine's record");
	return ret;
}

struct machine_shape machine_shape_of(struct json_object *record)
{
	return (struct machine_shape){ !strcmp(field_text(record, "accelerator") ?: "", "kvm"),
				       field_number(record, "memory_mib"),
				       field_number(record, "cpus") };
}

int machine_check_fit(struct json_object *saved, struct json_object *wanted, struct sbx_error *err)
{
	static const char *const fields[][2] = {
		{ "version", "format" },
		{ "qemu", "QEMU" },
		{ "cpu", "CPU" },
		{ "accelerator", "accelerator" },
		{ "memory_mib", "memory in MiB, which follows limits.memory," },
		{ "cpus", "number of CPUs" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		struct json_object *was = NULL, *is = NULL;

		json_object_object_get_ex(saved, fields[i][0], &was);
		json_object_object_get_ex(wanted, fields[i][0], &is);
		if (!json_object_equal(was, is))
			return error_set(
				err, SBX_ERR_INVALID,
				"the saved virtual machine does not fit: its %s was %.200s, and is now %.200s",
				fields[i][1], json_object_get_string(was) ?: "not given",
				json_object_get_string(is));
	}
	return 0;
}
