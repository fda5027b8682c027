// SPDX-License-Identifier: MIT
#include "pool/wasm/engine.h"

#include <link.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <sys/auxv.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#define LINE_MAX_SIZE 256
/* Changes with the settings that code is compiled under. */
#define CODE_FORMAT "sbx-wasm code 1"

static struct sha256_ctx runtime_hash;
static void (*log_watch)(const char *line);

static void hash_bytes(struct sha256_ctx *hash, const void *data, size_t size)
{
	sha256_update(hash, size, data);
}

/* The notes hold the build ID. */
static int hash_notes(struct dl_phdr_info *library, size_t size, void *hash)
{
	if (!strstr(library->dlpi_name, "/libwasmedge") && !strstr(library->dlpi_name, "/libLLVM"))
		return 0;
	for (const ElfW(Phdr) *part = library->dlpi_phdr;
	     part < library->dlpi_phdr + library->dlpi_phnum; part++)
		if (part->p_type == PT_NOTE)
			/* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives a number. */
			hash_bytes(hash, (void *)(library->dlpi_addr + part->p_vaddr),
				   part->p_memsz);
	return 0;
}

/* Code is compiled for this CPU, and a home folder may serve several machines. */
static void hash_cpu(struct sha256_ctx *hash)
{
	const unsigned long features[] = { getauxval(AT_HWCAP), getauxval(AT_HWCAP2) };

	hash_bytes(hash, features, sizeof(features));
#ifdef __x86_64__
	static const unsigned int leaves[][2] = {
		{ 1, 0 }, { 7, 0 }, { 7, 1 }, { 0xd, 0 }, { 0x80000001, 0 }
	};

	for (size_t i = 0; i < ARRAY_SIZE(leaves); i++) {
		unsigned int words[4] = { 0 };

		__get_cpuid_count(leaves[i][0], leaves[i][1], &words[0], &words[1], &words[2],
				  &words[3]);
		/* This word has the number of the core. */
		if (leaves[i][0] == 1)
			words[1] = 0;
		hash_bytes(hash, words, sizeof(words));
	}
#endif
}

static ssize_t take_log(void *unused, const char *data, size_t size)
{
	char line[LINE_MAX_SIZE];

	snprintf(line, sizeof(line), "%.*s", (int)(size < sizeof(line) ? size : sizeof(line)),
		 data);
	if (log_watch)
		log_watch(line);
	return (ssize_t)size;
}

int engine_init(void)
{
	/* WasmEdge logs to this stream. A module writes to the descriptor, which stays as it is. */
	FILE *log = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = take_log });

	if (!log)
		return -1;
	stdout = log;
	WasmEdge_LogSetErrorLevel();
	sha256_init(&runtime_hash);
	hash_bytes(&runtime_hash, CODE_FORMAT, sizeof(CODE_FORMAT));
	hash_bytes(&runtime_hash, WasmEdge_VersionGet(), strlen(WasmEdge_VersionGet()) + 1);
	dl_iterate_phdr(hash_notes, &runtime_hash);
	hash_cpu(&runtime_hash);
	return 0;
}

void engine_watch_log(void (*watch)(const char *line))
{
	log_watch = watch;
}

WasmEdge_ConfigureContext *engine_settings(bool metered)
{
	WasmEdge_ConfigureContext *settings = WasmEdge_ConfigureCreate();

	WasmEdge_ConfigureSetForceInterpreter(settings, true);
	WasmEdge_ConfigureStatisticsSetCostMeasuring(settings, metered);
	/* The memory limit holds for each memory. */
	WasmEdge_ConfigureRemoveProposal(settings, WasmEdge_Proposal_MultiMemories);
	return settings;
}

void engine_key(const struct buffer *module, bool metered, char key[WASM_KEY_LENGTH + 1])
{
	struct sha256_ctx hash = runtime_hash;
	uint8_t digest[SHA256_DIGEST_SIZE];

	hash_bytes(&hash, &metered, sizeof(metered));
	hash_bytes(&hash, module->data, module->size);
	sha256_digest(&hash, sizeof(digest), digest);
	base16_encode_update(key, sizeof(digest), digest);
	key[WASM_KEY_LENGTH] = '\0';
}
