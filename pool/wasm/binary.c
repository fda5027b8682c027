// SPDX-License-Identifier: MIT
#include "pool/wasm/binary.h"

#include <stdint.h>
#include <sys/stat.h>

#include "base/wasm.h"

#define HEADER_SIZE 8
#define SECTION_CUSTOM 0
/* A section's ID, and its size in LEB128. */
#define SECTION_HEAD_MAX 6

static int check_header(const uint8_t *header, size_t size, struct sbx_error *err)
{
	if (size < WASM_MAGIC_SIZE || memcmp(header, WASM_MAGIC, WASM_MAGIC_SIZE) != 0)
		return error_set(err, SBX_ERR_UNIMPLEMENTED, "not a WebAssembly module");
	if (size < HEADER_SIZE)
		return error_set(err, SBX_ERR_INVALID, "broken module: it ends within its header");
	if (header[6] == 1)
		return error_set(
			err, SBX_ERR_INVALID,
			"it is a WebAssembly component, and sbx runs only core modules: build it for WASI preview 1 (wasm32-wasip1)");
	return 0;
}

/* The size of the section that starts with these SIZE bytes, with its head; 0 if that is faulty. */
static uint64_t section_size(const uint8_t *head, size_t size)
{
	uint64_t content = 0;

	for (size_t i = 1; i < size; i++) {
		content |= (uint64_t)(head[i] & 0x7f) << (7 * (i - 1));
		if (!(head[i] & 0x80))
			return i + 1 + content;
	}
	return 0;
}

static int read_at(int fd, void *data, size_t size, uint64_t offset, struct sbx_error *err)
{
	ssize_t got = pread(fd, data, size, (off_t)offset);

	if (got < 0)
		return error_system(err, errno, "cannot read it");
	return (size_t)got == size ? 0 : error_set(err, SBX_ERR_IO, "it changed while it was read");
}

/* Each byte is read once, so that what was checked is what is kept. */
static int read_section(int fd, uint64_t *offset, uint64_t end, struct buffer *out,
			struct sbx_error *err)
{
	size_t known = end - *offset < SECTION_HEAD_MAX ? end - *offset : SECTION_HEAD_MAX;
	uint8_t *head = (uint8_t *)out->data + out->size;
	int ret = read_at(fd, head, known, *offset, err);
	uint64_t size = section_size(head, known);

	if (ret)
		return ret;
	if (!size || size > end - *offset)
		return error_set(err, SBX_ERR_INVALID,
				 "broken module: the section at byte %ju runs past the file's end",
				 (uintmax_t)*offset);
	if (*head != SECTION_CUSTOM && size > known)
		ret = read_at(fd, head + known, size - known, *offset + known, err);
	if (*head != SECTION_CUSTOM)
		buffer_resize(out, out->size + size);
	*offset += size;
	return ret;
}

int binary_read(int fd, struct buffer *out, struct sbx_error *err)
{
	uint8_t header[HEADER_SIZE];
	ssize_t size = pread(fd, header, sizeof(header), 0);
	uint64_t offset = HEADER_SIZE;
	struct stat st;
	int ret;

	if (size < 0 || fstat(fd, &st) < 0)
		return error_system(err, errno, "cannot read it");
	ret = check_header(header, size, err);
	if (ret)
		return ret;
	if (st.st_size > WASM_SIZE_MAX)
		return error_set(err, SBX_ERR_LIMIT, "a module may have %u MiB",
				 WASM_SIZE_MAX >> 20);
	if (!buffer_reserve(out, st.st_size + HEADER_SIZE))
		return error_memory(err);
	buffer_add(out, header, sizeof(header));
	while (!ret && offset < (uint64_t)st.st_size)
		ret = read_section(fd, &offset, st.st_size, out, err);
	return ret;
}
