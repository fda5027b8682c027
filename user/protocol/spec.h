/* SPDX-License-Identifier: MIT */
/*
 * All that the agent needs to build a sandbox, made by the client from a resolved policy. It is a
 * header, the steps, the table, the network and the profile, in host byte order. The agent trusts
 * none of it: a spec can only narrow what its sender could do anyway.
 */
#ifndef SBX_PROTOCOL_SPEC_H
#define SBX_PROTOCOL_SPEC_H

#include <stdint.h>

#include "base/buffer.h"

#define SPEC_VERSION 1
#define SPEC_SIZE_MAX (16U << 20)
#define SPEC_STEPS_MAX 30000
#define SPEC_PROFILE_MAX (256U << 10)
#define SPEC_NETWORK_MAX (4U << 20)
#define SPEC_FORWARDS_MAX 256
#define SPEC_COVER_MAX (512U << 10)

#define SPEC_HOST_NET (1U << 0)
#define SPEC_EXEC_ALLOW (1U << 1) /* only what a step grants may run */
#define SPEC_NO_INET (1U << 2)	  /* no TCP or UDP sockets at all */
#define SPEC_ANY_PORT (1U << 3)	  /* connections are not limited to STEP_PORT's */
#define SPEC_PROXY (1U << 4)	  /* the private network leads to a proxy */
#define SPEC_LISTENS (1U << 5)	  /* the proxy holds ports of the host */
#define SPEC_OVERLAY (1U << 6)	  /* has an overlay, so only one worker, used once */
#define SPEC_SUPERVISED (1U << 7) /* the worker's supervisor judges by the table */
/* The rest come only with that. */
#define SPEC_SUPERVISE_READS (1U << 8)	/* it gets every open, not only those that write */
#define SPEC_EXEC_DENY (1U << 9)	/* and every mapping of code */
#define SPEC_SOCKET_RULES (1U << 10)	/* it connects to the sockets that net.unix lists */
#define SPEC_DEVICES (1U << 11)		/* a rule names a device, whose ioctls have to pass */
#define SPEC_SUPERVISE_LISTS (1U << 12) /* and the opens of folders, for OMIT_UNLISTED */
#define SPEC_REVIEWS_ONLY (1U << 13)	/* it gets only git's files, and the LSM judges the rest */
/* With or without one: limits.memory is an rlimit, for want of a cgroup. */
#define SPEC_MEMORY_EACH (1U << 14)
#define SPEC_ASK (1U << 15)   /* a supervisor asks before it denies a write to a protected file */
#define SPEC_IMAGE (1U << 16) /* the root is STEP_IMAGE, and commands seem to be root */
#define SPEC_VM (1U << 17)    /* commands run in a clone of the profile's `template` */
#define SPEC_FLAGS 0x3ffffU

/* Zero means no limit. */
struct spec_limits {
	uint64_t memory;
	uint64_t pids;
	uint64_t cpu_millis;
	uint64_t cpu_time_ms;
	uint64_t open_files;
};

struct spec_header {
	uint32_t version;
	uint32_t flags;
	uint32_t steps_size;
	uint32_t table_size;
	uint32_t profile_size; /* text for later clients of a created sandbox, with its NUL */
	uint32_t network_size; /* JSON for the proxy, which only that parses; may be 0 */
	struct spec_limits limits;
};

/* Mounts are made in the order of their steps, so parents come first. */
enum step_kind {
	STEP_SHOW,    /* mounts the host's path at the same path; flags are SHOW_* */
	STEP_HIDE,    /* covers a path with an empty file or folder that nobody may open */
	STEP_EMPTY,   /* covers a folder with one that holds only what later steps show; EMPTY_* */
	STEP_GRANT,   /* a Landlock rule; flags are SBX_RIGHT_* */
	STEP_PORT,    /* a Landlock rule for the ports from `device` to `inode`; flags are PORT_* */
	STEP_FORWARD, /* the same ports of the loopback lead to the proxy, unless FORWARD_NEVER */
	STEP_OVERLAY, /* before all others, covers the folder with a copy-on-write view */
	STEP_LAYER,   /* names the folder that holds its LAYER_UPPER, and an empty LAYER_WORK */
	STEP_BOUND,   /* a Landlock rule for the supervisor; flags are SBX_RIGHT_* */
	STEP_OMIT,    /* no STEP_GRANT lets this be read. These steps follow each other */
	STEP_COVER,   /* covers a file with a read-only one that has the step's text; COVER_* */
	STEP_MODULES, /* `device` is the fuel of each WebAssembly module, or 0; MODULES_* */
	STEP_IMAGE,   /* names the folder whose IMAGE_FILES are the root for all steps above */
	STEP_HOST,    /* a path of the host's that shows in that root; HOST_* */
	STEP_SPILL,   /* names a folder for the root's changes, where memory cannot hold them */
	STEP_KINDS,
};

#define LAYER_UPPER "upper"
#define LAYER_WORK "work"
#define LAYER_ROOT "root" /* in a STEP_LAYER: the same two for an image */
#define IMAGE_FILES "root"

#define SHOW_WRITABLE (1U << 0)
#define SHOW_NOEXEC (1U << 1)
#define SHOW_DEVICES (1U << 2)
#define EMPTY_LISTABLE (1U << 0)
#define OMIT_UNLISTED (1U << 0) /* no rule lets a folder above it be listed either */
#define COVER_FOLDER (1U << 0)	/* the text is the path of a folder to show instead, writable */
#define MODULES_ONLY (1U << 0)	/* nothing else may run */
#define HOST_FILE (1U << 0)	/* it is no folder */
#define PORT_CONNECT (1U << 0)
#define PORT_BIND (1U << 1)
#define FORWARD_NEVER (1U << 0) /* the first step that matches counts */

struct step {
	uint16_t kind;
	uint16_t flags;
	uint32_t size; /* with the path and padding: a multiple of 8 */
	/*
	 * What the client saw there, unless 0. If it has been replaced, the sandbox does not start.
	 */
	uint64_t device;
	uint64_t inode;
	char path[];
};

struct spec {
	struct buffer bytes;
	const struct spec_header *header;
	const uint32_t *table;
	const char *network;
	const char *profile;
};

void spec_add_step(struct buffer *steps, const struct step *step, const char *path);
void spec_add_cover(struct buffer *steps, unsigned int flags, const char *path, const char *text);
/* Fills in HEADER's version and sizes, and adds the whole spec to OUT. */
void spec_encode(struct buffer *out, struct spec_header header, const struct buffer *steps,
		 const struct buffer *table, const struct buffer *network, const char *profile);

/* Adds the header and steps of BASE, with the network and profile of RULES. */
void spec_encode_without_table(struct buffer *out, const struct spec *base,
			       const struct spec *rules);
/* Each returns a memfd with that part. */
int spec_pack_network(const struct spec *spec);
int spec_pack_table(const struct spec *spec);

/* Checks the layout of spec->bytes, but not the table's content, and sets the other fields. */
int spec_parse(struct spec *spec, struct sbx_error *err);
/* Reads and parses a spec from a memfd. SPEC needs spec_done() even after a failure. */
int spec_read(struct spec *spec, int fd, struct sbx_error *err);
void spec_done(struct spec *spec);
/* The step after STEP, the first for NULL, and NULL after the last. */
const struct step *spec_next_step(const struct spec *spec, const struct step *step);
/* The first of that kind, or NULL. */
const struct step *spec_find_step(const struct spec *spec, enum step_kind kind);
/* What follows the path of a STEP_COVER. */
const char *step_text(const struct step *step);
/* Opens the step's path with O_PATH, if it is still what the client saw. */
int step_open(const struct step *step, struct sbx_error *err);

/* Adds the content of a peer's memfd to OUT. Other files, which could block, are refused. */
int bulk_read(int fd, size_t limit, struct buffer *out, struct sbx_error *err);

#endif
