// SPDX-License-Identifier: MIT
#include "pool/vm/vmm/memory.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

#define PAGE 4096UL
#define PAGES_AT_ONCE 512
#define MAPS_MAX (4U << 20)
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_FILE (1ULL << 61)

static char chunk[PAGES_AT_ONCE * PAGE];

static int open_in_proc(pid_t pid, const char *name)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

void memory_open(struct memory *memory, pid_t qemu, int base_fd)
{
	*memory = (struct memory){ base_fd, open_in_proc(qemu, "maps"),
				   open_in_proc(qemu, "pagemap"), open_in_proc(qemu, "mem") };
}

/* A line has the range, the rights, the offset, the device and the inode. */
static int find_mapping(const struct memory *memory, const struct stat *base, uint64_t *address)
{
	auto_buffer struct buffer maps = { 0 };
	int ret = lseek(memory->maps_fd, 0, SEEK_SET) < 0
			  ? -EPERM
			  : file_read_fd(memory->maps_fd, MAPS_MAX, &maps);

	for (char *line, *rest = maps.data; !ret && (line = strsep(&rest, "\n")) && *line;) {
		uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);

		for (int i = 0; i < 4 && line; i++)
			strsep(&line, " ");
		if (line && strtoull(line, NULL, 10) && end - start == (uint64_t)base->st_size) {
			*address = start;
			return 0;
		}
	}
	return ret ?: -ENOENT;
}

static int copy_range(int from_fd, uint64_t from, int to_fd, uint64_t to, size_t size)
{
	errno = 0;
	if (pread(from_fd, chunk, size, (off_t)from) != (ssize_t)size)
		return -(errno ?: EIO);
	if (pwrite(to_fd, chunk, size, (off_t)to) != (ssize_t)size)
		return -(errno ?: ENOSPC);
	return 0;
}

/* A file system that can share blocks does so. */
static int copy_extent(int from_fd, int to_fd, off_t at, off_t end)
{
	int ret = 0;

	for (off_t to = at; at < end && copy_file_range(from_fd, &at, to_fd, &to, end - at, 0) > 0;)
		;
	for (; !ret && at < end; at += sizeof(chunk))
		ret = copy_range(from_fd, at, to_fd, at,
				 (size_t)(end - at) < sizeof(chunk) ? (size_t)(end - at)
								    : sizeof(chunk));
	return ret;
}

static int copy_base(int from_fd, int to_fd, off_t size)
{
	int ret = ftruncate(to_fd, size) < 0 ? -errno : 0;

	for (off_t at = 0, end; !ret && (at = lseek(from_fd, at, SEEK_DATA)) >= 0; at = end) {
		end = lseek(from_fd, at, SEEK_HOLE);
		ret = end < 0 ? -errno : copy_extent(from_fd, to_fd, at, end);
	}
	return ret ?: errno == ENXIO ? 0 : -errno;
}

static bool is_written(uint64_t page)
{
	return page & (PAGE_PRESENT | PAGE_SWAPPED) && !(page & PAGE_OF_FILE);
}

static int copy_written(const struct memory *memory, uint64_t address, int to_fd, uint64_t offset)
{
	uint64_t pages[PAGES_AT_ONCE];
	int ret = 0;

	if (pread(memory->pages_fd, pages, sizeof(pages),
		  (off_t)((address + offset) / PAGE * sizeof(*pages))) != sizeof(pages))
		return -EPERM;
	for (size_t first = 0, end; !ret && first < PAGES_AT_ONCE; first = end + 1) {
		for (end = first; end < PAGES_AT_ONCE && is_written(pages[end]);)
			end++;
		if (end > first)
			ret = copy_range(memory->content_fd, address + offset + first * PAGE, to_fd,
					 offset + first * PAGE, (end - first) * PAGE);
	}
	return ret;
}

int memory_save(const struct memory *memory, int to_fd, struct sbx_error *err)
{
	uint64_t address = 0;
	struct stat base;
	int ret =
		fstat(memory->base_fd, &base) < 0 ? -errno : find_mapping(memory, &base, &address);

	if (ret || memory->content_fd < 0) {
		ret = error_system(err, ret ?: EPERM, "cannot read QEMU's memory");
		error_hint(err, "that needs a kernel.yama.ptrace_scope of 0 or 1");
		return ret;
	}
	ret = copy_base(memory->base_fd, to_fd, base.st_size);
	for (uint64_t at = 0; !ret && at < (uint64_t)base.st_size; at += sizeof(chunk))
		ret = copy_written(memory, address, to_fd, at);
	return ret ? error_system(err, ret, "cannot save the virtual machine's memory") : 0;
}
