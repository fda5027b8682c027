// SPDX-License-Identifier: MIT
#include "pool/wasm/relro.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"

#define WORTHWHILE_BYTES (128U << 10)
#define SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)

static void move_to_file(void *start, size_t size)
{
	auto_close int fd = memfd_create("sbx-wasm", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || file_write_fd(fd, start, size) || fcntl(fd, F_ADD_SEALS, SEALS) < 0)
		return;
	/* A failure may have left a hole there. */
	if (mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED)
		_exit(1);
}

static int visit(struct dl_phdr_info *library, size_t size, void *unused)
{
	const uintptr_t page_mask = ~(uintptr_t)(getpagesize() - 1);

	for (const ElfW(Phdr) *part = library->dlpi_phdr;
	     part < library->dlpi_phdr + library->dlpi_phnum; part++) {
		uintptr_t start = library->dlpi_addr + part->p_vaddr;
		uintptr_t end = (start + part->p_memsz) & page_mask;

		/* Each module would fault WasmEdge's own back in. */
		if (part->p_type != PT_GNU_RELRO || part->p_memsz < WORTHWHILE_BYTES ||
		    strstr(library->dlpi_name, "/libwasmedge"))
			continue;
		start &= page_mask;
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives a number. */
		move_to_file((void *)start, end - start);
	}
	return 0;
}

void relro_move_to_files(void)
{
	dl_iterate_phdr(visit, NULL);
}
