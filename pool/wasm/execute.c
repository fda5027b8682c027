// SPDX-License-Identifier: MIT
#include "pool/wasm/execute.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "pool/wasm/engine.h"
#include "pool/wasm/folders.h"
#include "pool/wasm/outcome.h"

#define WASI_NAME "wasi_snapshot_preview1"
#define PAGE_BYTES 65536
#define PAGES_MAX 65536
/* The interpreter keeps its call stack, and each table, in one allocation. */
#define ALLOCATION_MAX (128U << 20)
/* What WasmEdge may take beside limits.memory: for itself, and for each byte of a module. */
#define OWN_BYTES (64U << 20)
#define BYTES_PER_BYTE 64
#define NAME_SHOWN(name) (int)MIN((name).Length, 80), (name).Buf

static WasmEdge_LoaderContext *loader, *code_loader;
static WasmEdge_ValidatorContext *validator;
static WasmEdge_StatisticsContext *statistics;
static WasmEdge_ModuleInstanceContext *wasi;
static bool started;

static __attribute__((noreturn)) void fail_for_memory(const char *what)
{
	outcome.limit = "memory";
	outcome_fail(EXIT_TRAP, "%s more memory than it may have (limits.memory)", what);
}

/* Takes the place of C++'s `operator new`, whose exception WasmEdge would not catch. */
__attribute__((visibility("default"))) void *allocate(size_t size) __asm__("_Znwm");
void *allocate(size_t size)
{
	void *block;

	if (started && size > ALLOCATION_MAX)
		outcome_fail(EXIT_TRAP, "trap: its call stack or a table has grown past %u MiB",
			     ALLOCATION_MAX >> 20);
	block = malloc(size ?: 1);
	if (!block && !outcome.name)
		_exit(EXIT_OWN_FAILURE);
	if (!block)
		fail_for_memory("its code, call stack and tables need");
	return block;
}

/* WasmEdge holds the limit itself, but only its log tells when a module has reached it. */
static void watch_log(const char *line)
{
	if (strstr(line, "Memory grow page failed"))
		outcome.limit = "memory";
	else if (strstr(line, "Memory Instance: Limited"))
		fail_for_memory("it starts with");
	else if (strstr(line, "Unable to find usable memory"))
		outcome_fail(EXIT_OWN_FAILURE, "cannot reserve 12 GiB of address space for it");
}

void execute_prepare(void)
{
	WasmEdge_ConfigureContext *settings = engine_settings(false);

	loader = WasmEdge_LoaderCreate(settings);
	validator = WasmEdge_ValidatorCreate(settings);
	statistics = WasmEdge_StatisticsCreate();
	wasi = WasmEdge_ModuleInstanceCreateWASI(NULL, 0, NULL, 0, NULL, 0);
	WasmEdge_ConfigureSetForceInterpreter(settings, false);
	code_loader = WasmEdge_LoaderCreate(settings);
}

int execute_lower_limit(int resource, uint64_t soft, uint64_t hard)
{
	struct rlimit limit;

	if (!soft)
		return 0;
	if (getrlimit(resource, &limit) < 0)
		return -1;
	limit.rlim_max = MIN(hard, limit.rlim_max);
	limit.rlim_cur = MIN(soft, limit.rlim_max);
	return setrlimit(resource, &limit);
}

static void set_limit(int resource, uint64_t value)
{
	if (execute_lower_limit(resource, value, value))
		outcome_fail(EXIT_OWN_FAILURE, "cannot set the limits: %s", strerrordesc_np(errno));
}

static WasmEdge_Result load_with(WasmEdge_LoaderContext *with, const struct buffer *bytes,
				 WasmEdge_ASTModuleContext **module)
{
	WasmEdge_Result result = WasmEdge_LoaderParseFromBytes(
		with, module, WasmEdge_BytesWrap((const uint8_t *)bytes->data, bytes->size));

	return WasmEdge_ResultOK(result) ? WasmEdge_ValidatorValidate(validator, *module) : result;
}

void execute_warm_up(void)
{
	/* (module (func (drop (i32.const 0))) (start 0)) */
	static char tiny[] =
		WASM_MAGIC "\1\0\0\0\1\4\1\x60\0\0\3\2\1\0\x08\1\0\x0a\7\1\5\0\x41\0\x1a\x0b";
	WasmEdge_ExecutorContext *executor = WasmEdge_ExecutorCreate(NULL, NULL);
	WasmEdge_ModuleInstanceContext *instance;
	WasmEdge_ASTModuleContext *module;

	if (WasmEdge_ResultOK(
		    load_with(loader, &(struct buffer){ tiny, sizeof(tiny) - 1 }, &module)))
		WasmEdge_ExecutorInstantiate(executor, &instance, WasmEdge_StoreCreate(), module);
}

static WasmEdge_ASTModuleContext *load(struct execution *execution)
{
	WasmEdge_ASTModuleContext *module = NULL;
	WasmEdge_Result result = WasmEdge_Result_Success;

	outcome.compiled = execution->code.size &&
			   WasmEdge_ResultOK(load_with(code_loader, &execution->code, &module));
	if (!outcome.compiled)
		result = load_with(loader, &execution->module, &module);
	if (!WasmEdge_ResultOK(result))
		outcome_fail(EXIT_NOT_EXECUTABLE, "broken module, or not WebAssembly 2.0: %s",
			     WasmEdge_ResultGetMessage(result));
	buffer_done(&execution->module);
	buffer_done(&execution->code);
	return module;
}

static bool is_called(WasmEdge_String name, const char *text)
{
	return WasmEdge_StringIsEqual(name, WasmEdge_StringWrap(text, strlen(text)));
}

/* WasmEdge's own error does not say which. */
static void name_missing_import(const WasmEdge_ASTModuleContext *module)
{
	uint32_t count = WasmEdge_ASTModuleListImportsLength(module);
	auto_free const WasmEdge_ImportTypeContext **imports = calloc(count + 1, sizeof(void *));

	count = imports ? WasmEdge_ASTModuleListImports(module, imports, count) : 0;
	for (uint32_t i = 0; i < count; i++) {
		WasmEdge_String from = WasmEdge_ImportTypeGetModuleName(imports[i]);
		WasmEdge_String name = WasmEdge_ImportTypeGetExternalName(imports[i]);

		if (!is_called(from, WASI_NAME) || !WasmEdge_ModuleInstanceFindFunction(wasi, name))
			outcome_fail(EXIT_NOT_EXECUTABLE,
				     "it imports %.*s.%.*s, and sbx offers only WASI preview 1",
				     NAME_SHOWN(from), NAME_SHOWN(name));
	}
}

/* Ends the process if RESULT says that the module has ended. */
static void check_running(WasmEdge_Result result)
{
	uint32_t code = WasmEdge_ResultGetCode(result);

	if (code == WasmEdge_ErrCode_Terminated)
		outcome_exit((int)WasmEdge_ModuleInstanceWASIGetExitCode(wasi));
	if (code == WasmEdge_ErrCode_CostLimitExceeded) {
		outcome.limit = "fuel";
		outcome_fail(EXIT_NO_FUEL, "it used up its %" PRIu64 " of fuel (limits.fuel)",
			     outcome.fuel_limit);
	}
	if (!WasmEdge_ResultOK(result))
		outcome_fail(EXIT_TRAP, "trap: %s", WasmEdge_ResultGetMessage(result));
}

static WasmEdge_ExecutorContext *make_executor(const struct execution *execution)
{
	/* Counting slows compiled code several times over, so that is done only for a limit. */
	bool metered = execution->fuel || !outcome.compiled;
	WasmEdge_ConfigureContext *settings = engine_settings(metered);
	WasmEdge_ExecutorContext *executor;

	if (execution->memory)
		WasmEdge_ConfigureSetMaxMemoryPage(settings,
						   MIN(execution->memory / PAGE_BYTES, PAGES_MAX));
	executor = WasmEdge_ExecutorCreate(settings, statistics);
	WasmEdge_StatisticsSetCostLimit(statistics, execution->fuel ?: UINT64_MAX);
	outcome.fuel = metered ? statistics : NULL;
	outcome.fuel_limit = execution->fuel;
	return executor;
}

static const WasmEdge_FunctionInstanceContext *instantiate(WasmEdge_ExecutorContext *executor,
							   const WasmEdge_ASTModuleContext *module)
{
	WasmEdge_StoreContext *store = WasmEdge_StoreCreate();
	WasmEdge_ModuleInstanceContext *instance = NULL;
	const WasmEdge_FunctionInstanceContext *entry;
	WasmEdge_Result result;

	check_running(WasmEdge_ExecutorRegisterImport(executor, store, wasi));
	result = WasmEdge_ExecutorInstantiate(executor, &instance, store, module);
	if (WasmEdge_ResultGetCode(result) == WasmEdge_ErrCode_UnknownImport ||
	    WasmEdge_ResultGetCode(result) == WasmEdge_ErrCode_IncompatibleImportType) {
		name_missing_import(module);
		outcome_fail(EXIT_NOT_EXECUTABLE,
			     "it imports a function of WASI with the wrong type");
	}
	check_running(result);
	entry = WasmEdge_ModuleInstanceFindFunction(
		instance, WasmEdge_StringWrap("_start", strlen("_start")));
	if (!entry)
		outcome_fail(EXIT_NOT_EXECUTABLE,
			     "it exports no _start, so it is a library and not a command");
	return entry;
}

void execute(struct execution *execution)
{
	uint64_t own = OWN_BYTES + execution->code.size + execution->module.size * BYTES_PER_BYTE;
	WasmEdge_ExecutorContext *executor;
	WasmEdge_ASTModuleContext *module;
	size_t folders;

	engine_watch_log(watch_log);
	if (execution->memory)
		set_limit(RLIMIT_DATA, MIN(execution->memory, UINT64_MAX - own) + own);
	module = load(execution);
	folders = folders_start_wasi(wasi, execution->argv, execution->env, execution->cwd);
	/* The folders and the worker's socket are not the module's own. */
	if (execution->open_files)
		set_limit(RLIMIT_NOFILE, execution->open_files + folders + 1);
	executor = make_executor(execution);
	started = true;
	check_running(
		WasmEdge_ExecutorInvoke(executor, instantiate(executor, module), NULL, 0, NULL, 0));
	outcome_exit(0);
}
