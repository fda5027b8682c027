/* SPDX-License-Identifier: MIT */
/*
 * What sbx-unpack makes of a layer: for each entry this header, the path and the link's target,
 * neither with a NUL, and then a file's bytes. The client trusts none of it. A stored layer's index
 * is the same without the bytes, so a change here needs a new IMAGE_STORE_VERSION.
 */
#ifndef SBX_IMAGE_ENTRY_H
#define SBX_IMAGE_ENTRY_H

#include <stdint.h>

#define INSTALL_UNPACK "libexec/sbx/sbx-unpack"

enum entry_kind {
	ENTRY_END,
	ENTRY_ERROR, /* the path is the message */
	ENTRY_FILE,
	ENTRY_FOLDER,
	ENTRY_SYMLINK,
	ENTRY_HARD_LINK,
	ENTRY_FIFO,
	ENTRY_OTHER, /* a device or a socket, which is left out */
	ENTRY_KINDS,
};

struct entry_header {
	uint32_t kind;
	uint32_t mode;
	uint32_t path_size; /* both are below PATH_MAX */
	uint32_t link_size;
	uint64_t size;
	int64_t time_s;
};
_Static_assert(sizeof(struct entry_header) == 32, "it is stored");

#endif
