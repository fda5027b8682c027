/* SPDX-License-Identifier: MIT */
/*
 * A stored layer: a folder with an index of the entries, and the files under their numbers in that.
 * So no name that a layer chose is used while it is unpacked.
 */
#ifndef SBX_IMAGE_LAYER_H
#define SBX_IMAGE_LAYER_H

#include "image/entry.h"
#include "image/progress.h"
#include "image/store.h"

#define LAYER_INDEX "index"
#define LAYER_FILE_NAME_SIZE 24

struct layer_entry {
	struct entry_header header;
	/* Relative and normalised, with no ".."; "" is the root. So is a hard link's target. */
	char path[PATH_MAX];
	char link[PATH_MAX];
};

/* What an image has used of its limits. */
struct layer_usage {
	uint64_t bytes;
	uint64_t entries;
};

/* Reads and checks the next entry of an index or of sbx-unpack's output. Returns 0 at the end. */
int layer_next(FILE *stream, struct layer_entry *entry, struct sbx_error *err);
/* Counts one more entry, of SIZE bytes. */
int layer_count(struct layer_usage *usage, uint64_t size, struct sbx_error *err);
const char *layer_file_name(uint64_t number, char name[LAYER_FILE_NAME_SIZE]);

/* Returns the path of sbx-unpack, which the caller frees. NULL sets ERR. */
char *layer_find_program(struct sbx_error *err);
/* Fills the empty folder FD from the blob with that DIGEST. */
int layer_unpack(const struct image_store *store, const char *digest, int fd,
		 struct layer_usage *usage, struct progress *progress, struct sbx_error *err);

#endif
