// SPDX-License-Identifier: MIT
/* What patterns mean in the kernel, and the rules that keep names meaningful. */
#include "areas.h"

#define ENV "fs.deny_read: **/.env*"
#define CONFIG "fs.deny_write: deploy/prod/config"
#define ABSENT "fs.deny_write: absent"
#define BELOW_ABSENT "fs.deny_write: missing/deep/name"
#define LINKED "fs.deny_read: linked/key"
#define READ(path) BRACED(call_open, path, O_RDONLY)
#define WRITE(path) BRACED(call_open, path, O_WRONLY | O_CREAT)
#define RENAME(from, to) BRACED(call_rename, from, 0, to)
#define EXCHANGE(from, to) BRACED(call_rename, from, RENAME_EXCHANGE, to)
#define LINK(from, to) BRACED(call_link, from, 0, to)
#define SYMLINK(path, target) BRACED(call_symlink, path, 0, target)

static const char policy[] =
	"{'fs': {'read': [" PROBE_READS ", '" ROOT "/beside/granted'],"
	"'write': ['$WORKSPACE', '" ROOT "/beside/new'],"
	"'deny_read': [{'path': '**/.env*', 'except': ['**/.env.example', 'keys/.env.pem']},"
	"'keys/*.pem', 'logs/?.log', 'parts/[a-c]', 'star\\\\*', 'café au lait', 'linked/key',"
	"'/**/anywhere.key'],"
	"'deny_write': ['deploy/prod/config', 'absent', 'missing/deep/name']},"
	"'exec': {'deny': ['inert']}}";

static const struct trial patterns[] = {
	{ "** at the top", READ("./.env"), DENIED("read", ENV) },
	{ "** at depth 8", READ("./1/2/3/4/5/6/7/8/.env"), DENIED("read", ENV) },
	{ "its sibling", READ("./1/2/3/4/5/6/7/8/env"), ALLOWED },
	{ "* at a name's end", READ("./.env.local"), DENIED("read", ENV) },
	{ "below a match", READ("./.env.d/file"), DENIED("read", ENV) },
	{ "a name that only ends alike", READ("./my.env"), ALLOWED },
	{ "an exception", WRITE("./1/.env.example"), ALLOWED },
	{ "a longer name than the exception", READ("./.env.example2"), DENIED("read", ENV) },
	{ "another rule than the exception's, and * on a dot file", READ("./keys/.env.pem"),
	  DENIED("read", "fs.deny_read: keys/*.pem") },
	{ "* stays within a name", READ("./keys/below/a.pem"), ALLOWED },
	{ "? on one character", READ("./logs/1.log"), DENIED("read", "fs.deny_read: logs/?.log") },
	{ "? on two", READ("./logs/12.log"), ALLOWED },
	{ "inside a range", READ("./parts/b"), DENIED("read", "fs.deny_read: parts/[a-c]") },
	{ "outside a range", READ("./parts/d"), ALLOWED },
	{ "an escaped star", READ("./star*"), DENIED("read", "fs.deny_read: star\\*") },
	{ "an escaped star is no glob", READ("./stars"), ALLOWED },
	{ "spaces and accents", READ("./café au lait"),
	  DENIED("read", "fs.deny_read: café au lait") },
	{ "a name with control characters", READ("./.env\n\033"),
	  DENIED("read", ENV, "./.env\\x0a\\x1b") },
	{ "through ..", READ("./1/2/../../.env"), DENIED("read", ENV, "./.env") },
	{ "through /proc/self/cwd", READ("/proc/self/cwd/.env"), DENIED("read", ENV, "./.env") },
	{ "through /proc/self/root", READ("/proc/self/root" ROOT "/rules/.env"),
	  DENIED("read", ENV, "./.env") },
	{ "a relative rule ends at the workspace", WRITE("/tmp/.env"), ALLOWED },
	{ "/** reaches the private /tmp", WRITE("/tmp/anywhere.key"),
	  DENIED("write", "fs.deny_read: /**/anywhere.key") },
	{ "a granted file", READ(ROOT "/beside/granted"), ALLOWED },
	{ "a longer name than the grant", READ(ROOT "/beside/granted2"),
	  DENIED("read", "no grant: fs.read") },
	{ "the folder of a granted file", READ(ROOT "/beside"),
	  DENIED("read", "no grant: fs.read") },
};

static const struct trial absent_names[] = {
	{ "make an absent granted name", { call_mkdir, ROOT "/beside/new" }, ALLOWED },
	{ "write below it", WRITE(ROOT "/beside/new/file"), ALLOWED },
	{ "create an absent denied name", WRITE("./absent"), DENIED("write", ABSENT) },
	{ "remove it once the control has made it",
	  { call_unlink, "./absent" },
	  DENIED("write", ABSENT) },
	{ "rename a file to it", RENAME("./spare", "./absent"),
	  DENIED("write", ABSENT, "./absent") },
	{ "a symlink on the way to an absent name", SYMLINK("./missing", "1"),
	  DENIED("write", BELOW_ABSENT), SYMLINK("./control", "1") },
	{ "rename a symlink onto that way", RENAME("./pointer", "./missing"),
	  DENIED("write", BELOW_ABSENT, "./missing"), RENAME("./pointer", "./pointer2") },
	{ "link a symlink onto that way", LINK("./pointer2", "./missing"),
	  DENIED("write", BELOW_ABSENT, "./missing"), LINK("./pointer2", "./pointer3") },
	{ "rename a folder onto that way", RENAME("./prepared", "./missing"), NOT_MOVED(),
	  RENAME("./prepared", "./prepared2") },
	{ "a folder on that way", { call_mkdir, "./missing" }, ALLOWED },
	{ "the next folder", { call_mkdir, "./missing/deep" }, ALLOWED },
	{ "a sibling of the name", WRITE("./missing/deep/other"), ALLOWED },
	{ "the name itself", WRITE("./missing/deep/name"), DENIED("write", BELOW_ABSENT) },
};

static const struct trial moves[] = {
	{ "rename a file", RENAME("./src/a", "./src/b"), ALLOWED },
	{ "rename it to another depth", RENAME("./src/b", "./1/2/b"), ALLOWED },
	{ "link it", LINK("./1/2/b", "./src/c"), ALLOWED },
	{ "rename a folder with a denied file in it", RENAME("./package", "./1/2/package"),
	  ALLOWED },
	{ "that file at its new path", READ("./1/2/package/.env"), DENIED("read", ENV) },
	{ "exchange two folders", EXCHANGE("./1/2/package", "./src"), ALLOWED },
	{ "exchange a file and a folder", EXCHANGE("./1/2/b", "./src"), ALLOWED },
	{ "rename a denied file", RENAME("./1/.env", "./1/plain"), DENIED("write", ENV) },
	{ "link a denied file", LINK("./.env", "./1/copy"), NOT_MOVED() },
	{ "link it through a symlink",
	  { call_link, "./to-env", AT_SYMLINK_FOLLOW, "./1/copy2" },
	  NOT_MOVED("./.env") },
	{ "hold it with O_PATH", { call_hold, "./.env" }, ALLOWED },
	{ "link it through /proc",
	  { call_link, HELD, AT_SYMLINK_FOLLOW, "./1/copy3" },
	  NOT_MOVED("./.env"),
	  LINK("./.env", "./1/copy3") },
	{ "link a write-protected file", LINK("./deploy/prod/config", "./1/config"), NOT_MOVED() },
	{ "rename a file to fewer rights", RENAME("./tool", "./inert/tool"), ALLOWED },
	{ "link a file to fewer rights", LINK("./tool2", "./inert/tool2"), ALLOWED },
	{ "rename a file to more rights", RENAME("./inert/tool", "./tool"), NOT_MOVED() },
	{ "link a file to more rights", LINK("./inert/tool2", "./tool3"), NOT_MOVED() },
	{ "an exchange that gives the other file more", EXCHANGE("./tool", "./inert/other"),
	  NOT_MOVED() },
	{ "rename a folder to fewer rights", RENAME("./tools", "./inert/tools"), NOT_MOVED() },
	{ "rename a protected file's sibling", RENAME("./deploy/prod/notes", "./notes"), ALLOWED },
	{ "rename a protected file's folder", RENAME("./deploy/prod", "./deploy/test"),
	  NOT_MOVED() },
	{ "rename it back", RENAME("./deploy/test", "./deploy/prod"), NOT_MOVED() },
	{ "exchange a file with its grandparent", EXCHANGE("./notes", "./deploy"), NOT_MOVED(),
	  EXCHANGE("./notes", "./tool") },
	{ "rename its grandparent", RENAME("./deploy", "./staging"), NOT_MOVED() },
	{ "rename a folder that a glob looks into", RENAME("./keys", "./locks"), NOT_MOVED() },
};

static const struct trial symlinks[] = {
	{ "make a symlink", SYMLINK("./1/2/python", "/usr/bin/python3"), ALLOWED },
	{ "make one to a folder", SYMLINK("./lib64", "1"), ALLOWED },
	{ "rename it", RENAME("./lib64", "./1/lib"), ALLOWED },
	{ "remove it", { call_unlink, "./1/lib" }, ALLOWED },
	{ "make one to a denied file", SYMLINK("./innocent", ".env"), ALLOWED },
	{ "read through it", READ("./innocent"), DENIED("read", ENV, "./.env") },
	{ "chmod through it", { call_chmod, "./innocent" }, DENIED("write", ENV, "./.env") },
	{ "make a dangling one to a denied name", SYMLINK("./dangling", ".env.new"), ALLOWED },
	{ "create through it", WRITE("./dangling"), DENIED("write", ENV, "./.env.new") },
	{ "make one at a denied name", SYMLINK("./1/2/.env", "b"), DENIED("write", ENV) },
	{ "a rule through a symlink", READ("./linked/key"), DENIED("read", LINKED, "./real/key") },
	{ "its sibling", READ("./linked/other"), ALLOWED },
	{ "rename that symlink", RENAME("./linked", "./moved"), DENIED("write", LINKED),
	  LINK("./linked", "./moved") },
	{ "rename a file over it", RENAME("./stars", "./linked"),
	  DENIED("write", LINKED, "./linked"), RENAME("./stars", "./moved") },
	{ "remove it", { call_unlink, "./linked" }, DENIED("write", LINKED) },
};

static const struct trial after_changes[] = {
	{ "a denied file made from outside", READ("./later/.env"), DENIED("read", ENV) },
	{ "its sibling", READ("./later/plain"), ALLOWED },
	{ "a denied file replaced from outside", READ("./.env"), DENIED("read", ENV) },
	{ "a granted file replaced from outside", READ(ROOT "/beside/granted"), ALLOWED },
	{ "a protected file made again from outside", WRITE("./deploy/prod/config"),
	  DENIED("write", CONFIG) },
};

static void make_tree(void)
{
	fixture_tree(".env", ".env.local", ".env.d/file", ".env.example2", ".env\n\033", "my.env",
		     "1/2/3/4/5/6/7/8/.env", "1/2/3/4/5/6/7/8/env", "1/.env", "keys/.env.pem",
		     "keys/below/a.pem", "logs/1.log", "logs/12.log", "parts/b", "parts/d", "star*",
		     "stars", "café au lait", "../beside/granted", "../beside/granted2");
	fixture_tree("spare", "pointer -> 1", "prepared/deep/name", "src/a", "package/.env",
		     "to-env -> .env", "deploy/prod/config", "deploy/prod/notes", "tool", "tool2",
		     "tools/", "inert/other", "real/key", "real/other", "linked -> real");
}

void area_rules(void)
{
	struct probe probe = { policy };

	fixture_enter("rules");
	make_tree();
	probe_start(&probe);
	trials_run(&probe, patterns);
	trials_run(&probe, absent_names);
	trials_run(&probe, moves);
	trials_run(&probe, symlinks);
	fixture_tree("later/.env", "later/plain", "fresh", "fresh2", "deploy/prod/config");
	must(rename("fresh", ".env"));
	must(rename("fresh2", "../beside/granted"));
	trials_run(&probe, after_changes);
	trials_finish(&probe);
}
