// SPDX-License-Identifier: MIT
/* Where each toolchain gets its packages: by the user's settings first, then by the project's. */
#include <fnmatch.h>
#include <string.h>

#include "author/init/init.h"
#include "base/path.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define GO_DEFAULT_PROXY "https://proxy.golang.org,direct"

static bool ask(struct draft *draft, const char *const *argv, const char *const *settings,
		struct buffer *answer)
{
	int status = tool_ask(draft, argv, settings, answer);

	if (status > 0)
		draft_note(draft, "%s did not give its settings: it exited with status %d.",
			   argv[0], status);
	return !status;
}

/* Returns an object that the caller puts, or NULL. */
static struct json_object *ask_json(struct draft *draft, const char *const *argv,
				    const char *const *settings)
{
	auto_buffer struct buffer answer = { 0 };
	auto_json struct json_object *json = NULL;

	if (!ask(draft, argv, settings, &answer))
		return NULL;
	json = json_tokener_parse(answer.data);
	if (json_object_is_type(json, json_type_object))
		return take_ptr(&json);
	draft_note(draft, "%s did not give its settings: its answer is no JSON object.", argv[0]);
	return NULL;
}

/* The path of one of the user's own files, or NULL if the project could have written it. */
static char *find_own(const struct draft *draft, const char *name)
{
	auto_free char *path = path_join(getenv("HOME") ?: "/", name);
	auto_free char *real = path ? realpath(path, NULL) : NULL;

	return real && !path_is_within(real, draft->workspace) ? take_ptr(&real) : NULL;
}

static bool scan_own(struct draft *draft, const char *name, const char *const *keys)
{
	auto_free char *path = find_own(draft, name);

	return path && tool_settings_scan(draft, path, &(struct origin){ name }, keys);
}

/* Calls VISIT with the name and the value of each variable whose name matches. */
static void visit_variables(const char *pattern, int flags, void *context,
			    void (*visit)(void *context, const char *name, const char *value))
{
	for (char **entry = environ; entry && *entry; entry++) {
		auto_free char *name = strndup(*entry, strcspn(*entry, "="));

		if (name && (*entry)[strlen(name)] && !fnmatch(pattern, name, flags))
			visit(context, name, *entry + strlen(name) + 1);
	}
}

/* The first value for a key counts. */
static void keep_setting(struct json_object *settings, const char *key, const char *value)
{
	if (settings && !field_text(settings, key))
		json_object_object_add(settings, key, json_object_new_string(value));
}

static void keep_npm_variable(void *settings, const char *name, const char *value)
{
	const char *key = name + strlen("npm_config_");

	keep_setting(settings, strcasecmp(key, "registry") ? key : "registry", value);
}

/* npm hides each URL that holds a password or a UUID, so those are read from its own sources. */
static struct json_object *get_npm_settings(struct draft *draft)
{
	struct json_object *settings =
		ask_json(draft,
			 LIST("npm", "config", "list", "--json", "--cache=/dev/null",
			      "--logs-dir=/dev/null", "--no-update-notifier"),
			 LIST("COREPACK_ENABLE_NETWORK=0"))
			?: json_object_new_object();
	auto_free char *path = find_own(draft, field_text(settings, "userconfig") ?: ".npmrc");
	auto_buffer struct buffer text = { 0 };
	char *rest = path && tool_settings_read(draft, path, &text) ? text.data : NULL;
	char *section = NULL, *key, *value;

	visit_variables("npm_config_*registry", FNM_CASEFOLD, settings, keep_npm_variable);
	while (tool_settings_next(&rest, &section, &key, &value)) {
		if (!fnmatch("*registry", key, 0))
			keep_setting(settings, key, value);
		else if (strstr(key, "_auth") || strstr(key, "_password"))
			draft_note(draft,
				   "npm's login is not copied, and the sandbox cannot read it.");
	}
	return settings;
}

/* A variable would override what the project's .npmrc says of the same key. */
static void carry_npm_registry(struct draft *draft, const char *key, const char *url)
{
	auto_buffer struct buffer pattern = { 0 };
	auto_buffer struct buffer variable = { 0 };

	buffer_printf(&pattern, "/%s", key);
	buffer_printf(&variable, "npm_config_%s", key);
	if (pattern.failed || variable.failed)
		return;
	draft_carry(draft, "npm's settings", NULL, url, " ");
	if (project_scan(draft, ".npmrc", LIST(pattern.data)))
		return;
	draft_carry(draft, "npm's settings", variable.data, url, " ");
	if (key[0] == '@')
		draft_note(
			draft,
			"Some shells drop the variable for a scope. The project's .npmrc is a safer place.");
	else if (project_has(draft, LIST("pnpm-lock.yaml", "pnpm-workspace.yaml")))
		draft_carry(draft, "npm's settings", "pnpm_config_registry", url, " ");
}

/* Yarn and pnpm are not run: asking them starts whichever release a folder names. */
static void survey_yarn(struct draft *draft, const char *npm_registry)
{
	const char *const *classic = LIST("/registry", "/@*:registry");
	const char *const *modern = LIST("/npmRegistryServer");
	auto_free char *npmrc = find_own(draft, ".npmrc");
	bool chosen = scan_own(draft, ".yarnrc.yml", modern);

	if (npmrc && !project_has(draft, LIST(".yarnrc.yml")))
		draft_note(draft,
			   "Yarn 1 stops at ~/.npmrc, which is denied: give it --no-default-rc.");
	scan_own(draft, ".yarnrc", classic);
	project_scan(draft, ".yarnrc", classic);
	project_scan(draft, "yarn.lock", LIST("/resolved"));
	chosen |= project_scan(draft, ".yarnrc.yml", modern);
	if (!chosen && npm_registry)
		draft_carry(draft, "npm's settings", "YARN_NPM_REGISTRY_SERVER", npm_registry, " ");
}

void survey_node(struct draft *draft)
{
	auto_json struct json_object *settings = get_npm_settings(draft);
	const char *cafile = field_text(settings, "cafile");

	if (!settings)
		return;
	json_object_object_foreach(settings, key, value) {
		if (json_object_is_type(value, json_type_string) &&
		    (!strcmp(key, "registry") || !fnmatch("@*:registry", key, 0)))
			carry_npm_registry(draft, key, json_object_get_string(value));
	}
	if (cafile && cafile[0] == '/')
		draft_set(draft, "npm_config_cafile", cafile);
	if (!project_scan(draft, ".npmrc", LIST("/registry", "/@*:registry")) &&
	    !field_text(settings, "registry"))
		draft_note(draft, "No npm registry is known: add its host to net.allow.");
	if (project_has(draft, LIST("yarn.lock", ".yarnrc.yml", ".yarnrc")))
		survey_yarn(draft, field_text(settings, "registry"));
}

/* pip lists SECTION.KEY='VALUE', with \n between the items of a list. The caller frees it. */
static char *find_pip_setting(const char *answer, const char *key)
{
	for (const char *const *section = LIST(":env:", "install", "global"); *section; section++) {
		char lead[64];
		int size = snprintf(lead, sizeof(lead), "\n%s.%s=", *section, key);
		const char *at = strstr(answer, lead);
		size_t length = at ? strcspn(at + size, "\n") : 0;
		char *value = length > 2 ? strndup(at + size + 1, length - 2) : NULL;

		for (char *gap = value; gap && (gap = strstr(gap, "\\n"));)
			gap[0] = gap[1] = ' ';
		if (at)
			return value;
	}
	return NULL;
}

static void ask_pip(struct draft *draft)
{
	static const struct {
		const char *key, *variable;
		bool urls;
	} wanted[] = {
		{ "index-url", "PIP_INDEX_URL", true },
		{ "extra-index-url", "PIP_EXTRA_INDEX_URL", true },
		{ "find-links", "PIP_FIND_LINKS", true },
		{ "trusted-host", "PIP_TRUSTED_HOST" },
		{ "cert", "PIP_CERT" },
	};
	auto_buffer struct buffer answer = { 0 };

	buffer_add_text(&answer, "\n");
	if (!ask(draft, LIST(tool_exists(draft, "pip3") ? "pip3" : "pip", "config", "list"), NULL,
		 &answer))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		auto_free char *value = find_pip_setting(answer.data, wanted[i].key);
		const char *variable = wanted[i].variable;
		/* pip can read its own file, and a variable would hide the password in it. */
		bool stays = value && strchr(value, '@') && !getenv(variable);

		if (stays && wanted[i].urls)
			draft_note(
				draft,
				"pip's %s may hold a password, so it stays in pip's own file, which `strict` cannot read.",
				wanted[i].key);
		if (value && wanted[i].urls)
			draft_carry(draft, "pip's settings", stays ? NULL : variable, value, " ");
		else if (value && !strchr(value, '@'))
			draft_set(draft, variable, value);
	}
}

static void carry_variable(void *draft, const char *name, const char *value)
{
	draft_carry(draft, name, name, value, " ");
}

void survey_python(struct draft *draft)
{
	const char *const *options =
		LIST("/-i", "/--index-url", "/--extra-index-url", "/-f", "/--find-links");
	const char *const *uv = LIST("index/url", "*/index-url", "*/extra-index-url", "/index");

	ask_pip(draft);
	for (const char *const *name =
		     LIST("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL");
	     *name; name++)
		visit_variables(*name, 0, draft, carry_variable);
	scan_own(draft, ".config/uv/uv.toml", uv);
	project_scan(draft, "uv.toml", uv);
	project_scan(draft, "requirements.txt", options);
	project_scan(draft, "requirements-dev.txt", options);
	project_scan(draft, "Pipfile", LIST("source/url"));
	project_scan(draft, "pyproject.toml",
		     LIST("tool.uv.index/url", "tool.uv*/*index-url", "tool.uv/index",
			  "tool.poetry.source/url", "tool.pdm.source/url"));
}

static void allow_cargo_tables(struct draft *draft, struct json_object *settings, const char *name,
			       const char *key)
{
	struct json_object *tables = field_get(settings, name, json_type_object);

	if (!tables)
		return;
	json_object_object_foreach(tables, unused, table) {
		(void)unused;
		draft_carry(draft, "Cargo's settings", NULL, field_text(table, key) ?: "", " ");
	}
}

/* Cargo reads its settings in the sandbox too, so only those in variables have to be carried. */
void survey_rust(struct draft *draft)
{
	const char *const *keys =
		LIST("source*/*registry", "registries*/*", "/source.*.registry", "/registries.*");
	/* `cargo config` is unstable; the first variable enables it on any release. */
	auto_json struct json_object *settings = ask_json(
		draft, LIST("cargo", "-Zunstable-options", "config", "get", "--format=json"),
		LIST("RUSTC_BOOTSTRAP=1", "RUSTUP_AUTO_INSTALL=0"));

	allow_cargo_tables(draft, settings, "source", "registry");
	allow_cargo_tables(draft, settings, "registries", "index");
	visit_variables("CARGO_REGISTRIES_*_INDEX", 0, draft, carry_variable);
	project_scan(draft, ".cargo/config.toml", keys);
	project_scan(draft, ".cargo/config", keys);
}

void survey_go(struct draft *draft)
{
	auto_json struct json_object *settings =
		ask_json(draft, LIST("go", "env", "-json", "GOPROXY", "GOSUMDB", "GOPRIVATE"),
			 LIST("GOTOOLCHAIN=local", "GOWORK=off"));
	const char *proxy = field_text(settings, "GOPROXY") ?: getenv("GOPROXY");
	const char *sums = field_text(settings, "GOSUMDB");
	const char *private = field_text(settings, "GOPRIVATE");

	if (proxy && strcmp(proxy, GO_DEFAULT_PROXY) != 0)
		draft_carry(draft, "GOPROXY", "GOPROXY", proxy, ",|");
	if (sums && !strcmp(sums, "off"))
		draft_set(draft, "GOSUMDB", sums);
	else if (sums && *sums && strcmp(sums, "sum.golang.org") != 0)
		draft_note(draft, "GOSUMDB names a database of its own: add that and its host.");
	if (private && *private)
		draft_note(draft, "Modules in GOPRIVATE come from their own hosts: add those.");
}
