# SPDX-License-Identifier: MIT
VERSION := 0.2.0
O ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
CLANG ?= clang
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin:/sbin" command -v bpftool)
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)
ifeq ($(origin LD),default)
LD = $(shell $(CC) -print-prog-name=ld)
endif
PKG_CONFIG ?= pkg-config
CC_FOR_BUILD ?= cc
PKG_CONFIG_FOR_BUILD ?= pkg-config
CPU := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
# The programs that the build itself runs. A cross build has a second folder for them.
NATIVE := $(O)$(if $(filter-out $(shell uname -m),$(filter x86_64 aarch64,$(CPU))),/native)
comma := ,
Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-7s %s\n' $(1) $@)

.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-unused-parameter -Wno-missing-field-initializers $(if $(WERROR),-Werror)
SBX_CPPFLAGS := -std=gnu11 -D_GNU_SOURCE -DSBX_VERSION='"$(VERSION)"' -DSBX_PREFIX='"$(PREFIX)"' \
	-Iinclude -Iuser -I. -isystem $(O)/gen
# The parsers are fuzzed with a signed char, so they get one on arm64 too.
SBX_CFLAGS := $(WARNINGS) -fsigned-char -fPIC -fvisibility=hidden -fstack-protector-strong \
	-ffunction-sections -fdata-sections -MMD -MP
SBX_LDFLAGS := -Wl,--as-needed,--build-id,--gc-sections,-z,relro,-z,now
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
libs = $(if $(1),$(shell $(PKG_CONFIG) --libs $(1)))
objects = $(patsubst %.c,$(O)/$(or $(2),obj)/%.o,$(wildcard $(1)))

define compile
$(call say,CC)
$(Q)mkdir -p $(@D)
$(Q)$(CC) $(SBX_CPPFLAGS) $(CPPFLAGS) $(SBX_CFLAGS) $(CFLAGS) $(1) -c -o $@ $<
endef

define link
$(call say,LD)
$(Q)mkdir -p $(@D)
$(Q)$(CC) $(CFLAGS) $(SBX_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
	$(call libs,$(1)) $(2)
endef

# Parts. Each program links only those that it needs. scripts/layers says which may use which.
BASE := user/base/*.c user/rules/*.c $(addprefix user/protocol/,message.c wire.c spec.c)
SERVER := $(BASE) user/protocol/channel.c
LIBRARY := $(BASE) user/rules/git/*.c user/policy/*.c user/policy/*/*.c user/plan/*.c \
	user/workspace/*.c user/workspace/*/*.c user/author/*.c user/author/*/*.c user/lib/*.c \
	user/lib/*/*.c user/image/*.c user/protocol/machine.c
AGENT := $(SERVER) user/agent/*.c user/agent/*/*.c user/enforcer/*.c user/enforcer/*/*.c pool/*.c \
	pool/process/*.c
WORKER := $(SERVER) user/rules/git/*.c pool/worker/*.c pool/worker/files/*.c \
	pool/worker/supervisor/*.c pool/vm/*.c pool/vm/host/*.c
VMM := $(BASE) user/protocol/machine.c pool/vm/vmm/*.c
GUEST := $(addprefix user/base/,buffer.c error.c file.c system.c text.c) user/protocol/spec.c \
	pool/vm/*.c pool/vm/guest/*.c $(addprefix pool/worker/,child.c cmd_cgroup.c image.c) \
	$(addprefix pool/process/,divert.c netlink.c network.c)
PROXY := $(SERVER) user/proxy/*.c user/proxy/parse/*.c user/proxy/relay/*.c
FETCH := $(BASE) user/proxy/*.c user/proxy/parse/*.c user/proxy/fetch/*.c
TLS := $(SERVER) user/proxy/*.c user/proxy/parse/*.c user/proxy/tls/*.c
WASM := $(BASE) pool/wasm/*.c pool/worker/inherit.c
LIBRARY_LIBS := json-c nettle libelf
NETWORK_LIBS := json-c nettle libevent_core libevent_extra libseccomp libcares

SONAME := libsbx.so.0
PROGRAMS := $(O)/bin/sbxd $(O)/bin/sbxctl $(addprefix $(O)/libexec/sbx/sbx-,worker proxy fetch tls vm)
VM_PARTS := $(addprefix $(O)/libexec/sbx/,sbx-guest sbx-kernel private-apt.sh)
PROBE := $(O)/libexec/sbx/sbx-probe
# sbx-wasm is built only with WasmEdge: the system's, or else the private one of scripts/wasmedge.
# WASMEDGE=system never takes the private one, and WASMEDGE=none leaves the program out.
WASM_HEADER := $(wildcard $(addsuffix /include/wasmedge/wasmedge.h,/usr /usr/local))
ifndef WASMEDGE
WASMEDGE := $(if $(WASM_HEADER),system,$(shell scripts/wasmedge --find))
endif
WASM_TREE := $(filter-out system none,$(WASMEDGE))
WASM_PROGRAM := $(if $(WASM_TREE)$(and $(filter system,$(WASMEDGE)),$(WASM_HEADER)),$(O)/libexec/sbx/sbx-wasm)
SBX_CPPFLAGS += $(WASM_TREE:%=-isystem %/include)
# Only those who use images need libarchive.
UNPACK := $(if $(shell $(PKG_CONFIG) --exists libarchive && echo y),$(O)/libexec/sbx/sbx-unpack)
PRESETS := $(patsubst user/%,$(O)/share/sbx/%,$(wildcard user/presets/*.json))
SCHEMA := $(O)/share/sbx/policy.schema.json
LIBRARIES := $(O)/lib/libsbx.a $(O)/lib/$(SONAME) $(O)/lib/libsbx.so
MANUALS := $(patsubst docs/man/%.md,$(O)/man/%,$(wildcard docs/man/*.md))
UNITS := sbxd.service sbx-sandboxes.service sbx-journal.service
USER_UNITS := sbxd.socket sbxd.service sbx-sandboxes.service
programs_in = $(patsubst %.c,$(O)/%,$(wildcard $(1)/*.c))
TESTS := $(foreach suite,unit selftests library fuzz stress e2e/programs, \
	$(call programs_in,tests/$(suite)))
TEST_MODULES := $(patsubst %.c,$(O)/%.wasm,$(wildcard tests/e2e/programs/wasm_*.c))
FUZZERS := $(patsubst tests/%.c,$(O)/%,$(wildcard tests/fuzz/*.c))
BENCHMARKS := $(call programs_in,tests/bench)

.PHONY: all everything objects install uninstall deb demo demo-bpf test test-shared test-package \
	test-agents test-hosts test-frameworks test-cluster test-images test-vm \
	sdk stress bench fuzz fuzzers lint format clean FORCE
all: $(PROGRAMS) $(PROBE) $(VM_PARTS) $(UNPACK) $(WASM_PROGRAM) $(PRESETS) $(SCHEMA) \
	$(LIBRARIES) $(MANUALS)
everything: all $(TESTS) $(TEST_MODULES) $(BENCHMARKS)
objects: $(call objects,$(shell find user pool tests -name '*.c' ! -name '*.bpf.c' \
	$(if $(WASM_PROGRAM),,! -path 'pool/wasm/*')))

$(O)/obj/%.o: %.c
	$(call compile)
$(O)/asan/%.o: %.c
	$(call compile,$(SANITIZE) -O1 -g1)
$(O)/fuzz-obj/%.o $(O)/fuzz/%: override CC = $(CLANG)
$(O)/fuzz-obj/%.o: %.c
	$(call compile,$(SANITIZE) -fsanitize=fuzzer-no-link)

# A static library finds the presets only under the prefix that it was built for.
$(O)/gen/prefix: FORCE
	$(Q)mkdir -p $(@D) && { [ "$$(cat $@ 2>/dev/null)" = '$(PREFIX)' ] || echo '$(PREFIX)' >$@; }
$(O)/obj/user/base/install.o: $(O)/gen/prefix
$(O)/gen/version: FORCE
	$(Q)mkdir -p $(@D) && { [ "$$(cat $@ 2>/dev/null)" = $(VERSION) ] || echo $(VERSION) >$@; }
$(call objects,$(shell grep -rl SBX_VERSION user)): $(O)/gen/version
# It embeds them.
$(foreach kind,obj asan fuzz-obj,$(O)/$(kind)/user/lib/code.o): $(wildcard user/lib/launchers/*)

# BPF: one object, linked from a file per job and embedded in the agent as a skeleton.
BPF_ARCH := $(patsubst aarch64,arm64,$(patsubst x86_64,x86,$(CPU)))
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu11 -Wall $(if $(WERROR),-Werror) \
	-D__TARGET_ARCH_$(BPF_ARCH) -Iinclude -isystem $(O)/gen

$(O)/gen/vmlinux.h: vmlinux-gen/generate
	$(call say,GEN)
	$(Q)mkdir -p $(@D)
	$(Q)BPFTOOL=$(BPFTOOL) $< $(VMLINUX_BTF) >$@
$(O)/bpf/%.o: bpf/%.bpf.c $(O)/gen/vmlinux.h
	$(call say,BPF)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<
# bpftool 7.1 misplaces a map that is declared before it is defined, so check.o goes first.
$(O)/gen/sbx.bpf.o: $(O)/bpf/check.o $(patsubst bpf/%.bpf.c,$(O)/bpf/%.o,$(wildcard bpf/*.bpf.c))
	$(call say,BPFLD)
	$(Q)$(BPFTOOL) gen object $@ $^
$(O)/gen/sbx.skel.h: $(O)/gen/sbx.bpf.o
	$(call say,GEN)
	$(Q)$(BPFTOOL) gen skeleton $< name sbx_bpf >$@

$(O)/obj/user/enforcer/bpf/programs.o: $(O)/gen/sbx.skel.h

$(O)/gen/filter-gen: $(O)/obj/pool/worker/build/filter-gen.o
	$(call link,libseccomp)
$(O)/gen/filters.h: $(NATIVE)/gen/filter-gen
	$(call say,GEN)
	$(Q)mkdir -p $(@D) && $< $(if $(filter-out $(O),$(NATIVE)),$(CPU)) >$@
$(O)/obj/pool/worker/filter.o: $(O)/gen/filters.h

# The target's flags and pkg-config settings would mislead the build machine's tools.
make_native = env -u PKG_CONFIG_PATH -u PKG_CONFIG_LIBDIR -u PKG_CONFIG_SYSROOT_DIR $(MAKE) \
	O=$(NATIVE) CC='$(CC_FOR_BUILD)' PKG_CONFIG='$(PKG_CONFIG_FOR_BUILD)' CFLAGS=-O0 CPPFLAGS= \
	LDFLAGS= AR=ar LD=ld OBJCOPY=objcopy -s
$(O)/native/gen/filter-gen: FORCE
	+$(Q)$(make_native) $@
$(O)/native/%/sbxctl $(O)/native/%/sbxd: FORCE
	+$(Q)$(make_native) $(@D)/sbxctl $(@D)/sbxd

# Loading shared libraries takes a fifth of a run, so the programs on its way use archives where
# those are installed. SHARED_DEPS=1 is for distributions, which update libraries separately.
archives = $(foreach flag,$(filter-out -lm -lpthread,$(call libs,--static --libs-only-l $(1))) $(2), \
	$(shell $(CC) -print-file-name=$(flag:-l%=lib%.a)))
stays_shared = $(or $(SHARED_DEPS),$(findstring -fsanitize,$(CFLAGS)),$(filter-out /%,$(archives)))
STATIC := $(call objects,user/base/static/*.c)
link_static = $(if $(call stays_shared,$(1),-lc),$(link),$(call \
	link,,-static-pie $(STATIC) $(call archives,$(1))))
# The agent keeps the shared C library, to look its group up.
AGENT_LIBS := json-c libevent_core libbpf libcap
link_agent = $(if $(call stays_shared,$(AGENT_LIBS)),$(call link,libmnl $(AGENT_LIBS)),$(call \
	link,libmnl,$(call archives,$(AGENT_LIBS))))
$(O)/bin/sbxd: $(call objects,$(AGENT))
	$(link_agent)
# Through the archive, it can call only what sbx.h declares.
$(O)/bin/sbxctl: $(call objects,user/cli/*.c user/mcp/*.c user/serve/*.c user/rpc/*.c \
		user/base/*.c) $(O)/lib/libsbx.a | $(STATIC)
	$(call link_static,$(LIBRARY_LIBS))
$(O)/libexec/sbx/sbx-worker: $(call objects,$(WORKER)) | $(STATIC)
	$(call link_static,json-c libevent_core libpcre2-8)
$(O)/libexec/sbx/sbx-proxy: $(call objects,$(PROXY))
	$(call link,$(NETWORK_LIBS))
$(O)/libexec/sbx/sbx-tls: $(call objects,$(TLS))
	$(call link,$(NETWORK_LIBS) libssl libcrypto)
$(O)/libexec/sbx/sbx-fetch: $(call objects,$(FETCH))
	$(call link,$(NETWORK_LIBS) libcurl)
$(O)/libexec/sbx/sbx-vm: $(call objects,$(VMM))
	$(call link,json-c libseccomp)
# A VM's guest has no library, so this is static whatever SHARED_DEPS and the sanitizers say.
$(O)/guest-obj/%.o: %.c
	$(call compile,-fno-sanitize=all)
$(O)/libexec/sbx/sbx-guest: $(call objects,$(GUEST),guest-obj)
	$(call link,,-fno-sanitize=all -static)
$(O)/libexec/sbx/sbx-kernel: scripts/kernel
	$(Q)install -D $< $@
$(O)/libexec/sbx/private-apt.sh: scripts/private-apt.sh
	$(Q)install -D -m 644 $< $@
$(PROBE): $(call objects,user/probe/*.c)
	$(call link)
WASM_LIBS := json-c nettle libseccomp
WASM_OVERRIDES := open openat openat64 _Znwm
wasm_libs = $(if $(call stays_shared,$(WASM_LIBS)),$(call libs,$(WASM_LIBS)),$(call archives,$(WASM_LIBS)))
# The private library needs a newer C library, which its own loader brings.
wasmedge_lib = $(if $(WASM_TREE),$(WASM_TREE)/lib/libwasmedge.so.0 -Wl$(comma)--allow-shlib-undefined \
	-Wl$(comma)-rpath-link=$(WASM_TREE)/lib,-lwasmedge)
$(O)/libexec/sbx/sbx-wasm: $(call objects,$(WASM)) | $(if $(WASM_TREE),$(O)/lib/sbx/wasmedge)
	$(call link,,$(wasm_libs) $(wasmedge_lib) $(WASM_OVERRIDES:%=-Xlinker --export-dynamic-symbol=%))
$(O)/lib/sbx/wasmedge:
	$(Q)mkdir -p $(@D) && rm -rf $@.new && { cp -rl $(WASM_TREE)/lib $@.new 2>/dev/null || \
		cp -rT $(WASM_TREE)/lib $@.new; } && mv $@.new $@
$(O)/libexec/sbx/sbx-unpack: $(call objects,user/image/unpack/*.c)
	$(call link,libarchive libseccomp)
$(O)/share/sbx/presets/%: user/presets/%
	$(Q)install -D -m 644 $< $@
$(SCHEMA): docs/policy.schema.json
	$(Q)install -D -m 644 $< $@
$(O)/man/%: docs/man/%.md scripts/man $(wildcard docs/*.md) $(NATIVE)/bin/sbxctl $(NATIVE)/bin/sbxd
	$(call say,MAN)
	$(Q)mkdir -p $(@D) && scripts/man $(NATIVE) $(VERSION) $< >$@

$(O)/lib/$(SONAME): $(call objects,$(LIBRARY)) user/lib/libsbx.map
	$(call link,$(LIBRARY_LIBS),-shared -Xlinker -soname=$(SONAME) \
		-Xlinker --version-script=user/lib/libsbx.map)
$(O)/lib/libsbx.so: $(O)/lib/$(SONAME)
	$(Q)ln -sf $(SONAME) $@
# One object with only the public names, so that none of the others can clash with a program's.
$(O)/lib/libsbx.a: $(call objects,$(LIBRARY))
	$(call say,AR)
	$(Q)mkdir -p $(@D) && $(LD) -r -o $(O)/obj/libsbx.o $^
	$(Q)$(OBJCOPY) --localize-hidden $(O)/obj/libsbx.o && $(AR) rcs $@ $(O)/obj/libsbx.o

# What unit tests and fuzzers may call.
PARTS := $(LIBRARY) user/agent/audit/*.c user/proxy/*.c user/proxy/parse/*.c user/protocol/channel.c \
	tests/support/files.c
PARTS_LIBS := $(LIBRARY_LIBS) libevent_core libevent_extra libseccomp libcap libcares
$(O)/asan/parts.a: $(call objects,$(PARTS),asan)
$(O)/fuzz-obj/parts.a: $(call objects,$(PARTS),fuzz-obj)
%/parts.a:
	$(Q)mkdir -p $(@D) && rm -f $@ && $(AR) qcs $@ $^
$(O)/tests/unit/privdrop: $(O)/asan/pool/privdrop.o
$(O)/tests/unit/mcp_ask: $(call objects,user/mcp/ask.c user/rpc/*.c,asan)
$(O)/tests/unit/vm_monitor: $(call objects,pool/vm/port.c pool/vm/watch.c pool/vm/host/files.c,asan)
$(O)/tests/unit/%: $(O)/asan/tests/unit/%.o $(call objects,tests/unit/support/*.c,asan) \
		$(O)/asan/parts.a
	$(call link,cmocka $(PARTS_LIBS),$(SANITIZE))
# Each fuzz target is linked twice: with libFuzzer, and with a main() that replays its corpus.
FUZZ_SUPPORT := $(filter-out %/replay.c,$(wildcard tests/fuzz/support/*.c))
FUZZ_LIBS := $(PARTS_LIBS) libmnl
FUZZ_FLAGS = $(SANITIZE) $(addprefix -Wl$(comma)@,$(filter %.wrap,$^))
$(O)/fuzz/%: $(O)/fuzz-obj/tests/fuzz/%.o $(call objects,$(FUZZ_SUPPORT),fuzz-obj) \
		$(O)/fuzz-obj/parts.a
	$(call link,$(FUZZ_LIBS),$(FUZZ_FLAGS) -fsanitize=fuzzer)
$(O)/tests/fuzz/%: $(O)/asan/tests/fuzz/%.o $(call objects,tests/fuzz/support/*.c,asan) \
		$(O)/asan/parts.a
	$(call link,$(FUZZ_LIBS),$(FUZZ_FLAGS))
# The two servers, without the files that start, confine and kill. tests/fuzz/NAME stands in for
# those, and a call into them or to one of outside.wrap's does not link unless it has a stand-in.
FUZZED_agent := $(filter-out user/enforcer/bpf/% user/enforcer/enforcer.c \
	$(patsubst %,user/agent/%.c,admit listener main) \
	pool/cgroup.c pool/privdrop.c pool/sidecar.c pool/process/%, \
	$(wildcard $(AGENT))) pool/process/backend.c
FUZZED_worker := pool/worker/files/serve.c $(filter-out pool/vm/% pool/worker/files/% \
	pool/worker/supervisor/% $(patsubst %,pool/worker/%.c,filter landlock launch cmd_cgroup main \
		module module_order runtime readable reset ruleset scratch supervision thread), \
	$(wildcard $(WORKER)))
define fuzzed_server
$(O)/$(3)/$(1)/parts.a: $(call objects,$(FUZZED_$(1)),$(3))
$(O)/$(2)/$(1): $(call objects,tests/fuzz/$(1)/*.c tests/fuzz/dialogue/*.c,$(3)) \
	$(O)/$(3)/$(1)/parts.a tests/fuzz/dialogue/outside.wrap
endef
$(foreach name,agent worker,$(eval $(call fuzzed_server,$(name),fuzz,fuzz-obj)) \
	$(eval $(call fuzzed_server,$(name),tests/fuzz,asan)))
MONITOR := pool/vm/*.c $(patsubst %,pool/vm/host/%.c,commands errand files guest)
$(O)/fuzz/guest: $(call objects,$(MONITOR),fuzz-obj) tests/fuzz/guest.wrap
$(O)/tests/fuzz/guest: $(call objects,$(MONITOR),asan) tests/fuzz/guest.wrap
RESOLVER := $(patsubst %,pool/worker/supervisor/%.c,caller mounts place)
$(O)/fuzz/resolver: $(call objects,$(RESOLVER),fuzz-obj)
$(O)/tests/fuzz/resolver: $(call objects,$(RESOLVER),asan)
$(O)/fuzz/rpc: $(call objects,user/rpc/*.c,fuzz-obj)
$(O)/tests/fuzz/rpc: $(call objects,user/rpc/*.c,asan)
$(O)/tests/e2e/programs/%: $(O)/obj/tests/e2e/programs/%.o
	$(call link)
$(O)/tests/e2e/programs/%.wasm: tests/e2e/programs/%.c
	$(call say,WASM)
	$(Q)mkdir -p $(@D) && $(CLANG) --target=wasm32-wasi -O2 -o $@ $<
SUPPORT := tests/support/*.c $(LIBRARY)
$(O)/tests/selftests/%: $(O)/obj/tests/selftests/%.o \
		$(call objects,tests/selftests/*/*.c $(SUPPORT))
	$(call link,$(LIBRARY_LIBS))
# The library looks for the presets and the probe beside the bin folder of its program.
$(O)/tests/bin/%: $(O)/obj/tests/library/%.o $(call objects,tests/library/*/*.c $(SUPPORT))
	$(call link,cmocka $(LIBRARY_LIBS))
$(O)/tests/library/%: $(O)/tests/bin/% | $(PRESETS) $(PROBE)
	$(Q)mkdir -p $(@D) && ln -sf -t $(O)/tests ../share ../libexec && ln -sf ../bin/$* $@
$(O)/tests/bench/%: $(O)/obj/tests/bench/%.o $(call objects,tests/bench/*/*.c $(LIBRARY))
	$(call link,$(LIBRARY_LIBS))

UPGRADE := $(O)/tests/stress/upgrade
$(O)/tests/stress/stress: $(call objects,tests/stress/*.c tests/stress/parts/*.c \
		tests/stress/support/*.c $(SUPPORT)) | $(UPGRADE)/sbxd-upgrade
	$(call link,$(LIBRARY_LIBS) libbpf)
# An agent with one more BPF program, to upgrade to.
$(UPGRADE)/sbx.skel.h: tests/stress/upgrade/upgrade.bpf.c $(O)/gen/sbx.bpf.o
	$(call say,GEN)
	$(Q)mkdir -p $(@D) && $(CLANG) $(BPF_CFLAGS) -c -o $(@D)/added.o $<
	$(Q)$(BPFTOOL) gen object $(@D)/sbx.bpf.o $(O)/gen/sbx.bpf.o $(@D)/added.o
	$(Q)$(BPFTOOL) gen skeleton $(@D)/sbx.bpf.o name sbx_bpf >$@
$(UPGRADE)/programs.o: private SBX_CPPFLAGS := -isystem $(UPGRADE) $(SBX_CPPFLAGS)
$(UPGRADE)/programs.o: user/enforcer/bpf/programs.c $(UPGRADE)/sbx.skel.h \
		$(O)/obj/user/enforcer/bpf/programs.o
	$(call compile)
$(UPGRADE)/sbxd-upgrade: $(UPGRADE)/programs.o \
		$(filter-out %/bpf/programs.o,$(call objects,$(AGENT)))
	$(link_agent)

DEST := $(DESTDIR)$(PREFIX)
COMPLETIONS := $(DEST)/share/bash-completion/completions
# For another prefix, `sbxctl doctor` gives the command where it is needed.
apparmor = $(if $(filter /usr /usr/local,$(DEST)),'$(DEST)/libexec/sbx/sbx-apparmor' $(1) || true)
install: all
	install -D -m 755 -t '$(DEST)/bin' $(filter $(O)/bin/%,$(PROGRAMS))
	install -D -m 755 -t '$(DEST)/libexec/sbx' $(filter $(O)/libexec/%,$(PROGRAMS)) $(PROBE) \
		$(VM_PARTS) $(O)/bin/sbxd scripts/system/sbx-apparmor $(WASM_PROGRAM) $(UNPACK)
	chmod 644 '$(DEST)/libexec/sbx/private-apt.sh'
	rm -rf '$(DEST)/lib/sbx'
	$(if $(WASM_TREE),install -D -m 755 -t '$(DEST)/lib/sbx/wasmedge' $(O)/lib/sbx/wasmedge/*)
	install -D -m 644 -t '$(DEST)/share/sbx/presets' $(PRESETS)
	install -m 644 -t '$(DEST)/share/sbx' $(SCHEMA) scripts/system/apparmor.in
	install -D -m 644 -t '$(DEST)/include' include/sbx.h
	install -D -m 644 -t '$(DEST)/lib' $(O)/lib/libsbx.a $(O)/lib/$(SONAME)
	ln -sf $(SONAME) '$(DEST)/lib/libsbx.so'
	install -d '$(DEST)/lib/pkgconfig'
	sed 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|; s|@LIBS@|$(LIBRARY_LIBS)|' \
		user/lib/sbx.pc.in >'$(DEST)/lib/pkgconfig/sbx.pc'
	for page in $(MANUALS); do \
		install -D -m 644 -t '$(DEST)'/share/man/man$${page##*.} $$page || exit; done
	install -D -m 644 -t '$(DEST)/share/doc/sbx/docs' docs/*.md docs/*.svg
	install -m 644 -t '$(DEST)/share/doc/sbx' README.md CHANGELOG.md SECURITY.md
	install -D -m 644 scripts/system/completion.bash '$(COMPLETIONS)/sbxctl'
	ln -sf sbxctl '$(COMPLETIONS)/sbxd'
	install -D -m 644 scripts/system/sysusers.conf '$(DEST)/lib/sysusers.d/sbx.conf'
	for unit in $(UNITS); do sed 's|@PREFIX@|$(PREFIX)|' scripts/system/$$unit.in | \
		install -D -m 644 /dev/stdin '$(DEST)'/lib/systemd/system/$$unit || exit; done
	for unit in $(USER_UNITS); do sed 's|@PREFIX@|$(PREFIX)|' scripts/system/user/$$unit.in | \
		install -D -m 644 /dev/stdin '$(DEST)'/lib/systemd/user/$$unit || exit; done
	$(call apparmor,load)
uninstall:
	$(call apparmor,remove)
	cd '$(DEST)' && rm -rf bin/sbxd bin/sbxctl libexec/sbx lib/sbx share/sbx share/doc/sbx include/sbx.h \
		$(LIBRARIES:$(O)/%=%) lib/pkgconfig/sbx.pc lib/sysusers.d/sbx.conf \
		$(UNITS:%=lib/systemd/system/%) $(USER_UNITS:%=lib/systemd/user/%) \
		$(addprefix share/man/man?/,$(notdir $(MANUALS)))
	rm -f '$(COMPLETIONS)/sbxctl' '$(COMPLETIONS)/sbxd'

# These install what they lack first, so they build in a make of their own.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
demo demo-bpf:
	$(Q)scripts/deps build
	$(Q)$(MAKE) $(PARALLEL) all
	$(Q)scripts/demo $(O) $(if $(findstring bpf,$@),--guest)
test:
	$(Q)scripts/deps build image test sdk guest wasm
	$(Q)$(MAKE) $(PARALLEL) everything
	$(Q)scripts/test $(O)
# Links the programs again with SHARED_DEPS=1, from the same objects, and runs a command with them.
SHARED := $(O)/shared-deps
test-shared: $(PROGRAMS) $(PRESETS)
	$(Q)mkdir -p $(SHARED)/home && ln -sf -t $(SHARED) $(addprefix ../,bpf gen lib obj share)
	$(Q)$(MAKE) O=$(SHARED) SHARED_DEPS=1 $(PROGRAMS:$(O)/%=$(SHARED)/%)
	$(Q)for program in $(PROGRAMS:$(O)/%=$(SHARED)/%); do \
		readelf -d $$program | grep -q 'NEEDED.*libjson-c' || \
		{ echo "$$program does not use the shared json-c" >&2; exit 1; }; done
	$(Q)env -i PATH=/usr/bin:/bin HOME=$(abspath $(SHARED))/home $(SHARED)/bin/sbxctl run \
		--enforcer landlock -p read-only -- echo 'SHARED_DEPS=1 works' >$(SHARED)/output
	$(Q)grep works $(SHARED)/output
test-agents:
	$(Q)scripts/deps build test
	$(Q)$(MAKE) $(PARALLEL) all
	$(Q)scripts/test-agents $(O)
test-vm:
	$(Q)scripts/deps build test guest
	$(Q)$(MAKE) $(PARALLEL) everything
	$(Q)scripts/test-vm $(O)
test-hosts:
	$(Q)scripts/deps build test guest
	$(Q)$(MAKE) $(PARALLEL) all
	$(Q)tests/hosts/run $(O)
test-cluster:
	$(Q)scripts/deps build guest cluster
	$(Q)$(MAKE) $(PARALLEL) all
	$(Q)tests/cluster/run $(O)
sdk:
	$(Q)scripts/deps sdk
	$(Q)scripts/sdk $(O) wheel tarball
test-frameworks:
	$(Q)scripts/deps build test sdk
	$(Q)$(MAKE) $(PARALLEL) all
	$(Q)SBX_BUILD=$(O) PYTHONPATH=tests/e2e /usr/bin/python3 -B -c \
		'from support import sdk; sdk.fetch_frameworks()'
	$(Q)scripts/offline scripts/test $(O) e2e tests/e2e/sdk/frameworks.py
test-images:
	$(Q)scripts/deps build image test guest debian
	$(Q)$(MAKE) $(PARALLEL) all
	$(Q)scripts/test-images $(O)
deb:
	$(Q)scripts/deps build image deb
	$(Q)scripts/deb $(O)
test-package: deb
	$(Q)scripts/deps guest package
	$(Q)tests/package/run $(O)
.PHONY: test-arm64
test-arm64:
	$(Q)scripts/deps build guest arm64
	+$(Q)scripts/arm64-make $(PARALLEL) O=$(O)/arm64 CFLAGS=-O0 MANUALS= all \
		$(O)/arm64/tests/selftests/enforcement
	$(Q)scripts/test $(O)/arm64 --arm64
stress:
	$(Q)scripts/deps build guest
	$(Q)$(MAKE) $(PARALLEL) all $(O)/tests/stress/stress
	$(Q)scripts/stress $(O)
bench:
	$(Q)scripts/deps build image guest bench wasm
	$(Q)$(MAKE) $(PARALLEL) all $(BENCHMARKS) $(TEST_MODULES) $(TEST_MODULES:.wasm=)
	$(Q)scripts/bench $(O)
fuzzers: $(FUZZERS) $(PRESETS)
fuzz:
	$(Q)scripts/deps build fuzz
	$(Q)$(MAKE) $(PARALLEL) fuzzers
	$(Q)scripts/fuzz $(O)
lint: export TIDY_CFLAGS = $(SBX_CPPFLAGS) -isystem $(O)/lint-gcc/gen
lint: export TIDY_BPF_CFLAGS = $(BPF_CFLAGS) -isystem $(O)/lint-gcc/gen
lint:
	$(Q)scripts/deps build image test lint wasm
	$(Q)$(MAKE) $(PARALLEL) O=$(O)/lint-gcc CC=gcc CFLAGS=-O2 WERROR=1 objects
	$(Q)$(MAKE) $(PARALLEL) O=$(O)/lint-clang CC=$(CLANG) CFLAGS=-O0 WERROR=1 objects
	$(Q)scripts/lint $(O) $(FILES)
format:
	git ls-files -z '*.c' '*.h' | xargs -0 clang-format -i
clean:
	rm -rf $(O)

-include $(shell find $(O)/obj $(O)/asan $(O)/fuzz-obj $(O)/guest-obj $(O)/bpf \
	-name '*.d' 2>/dev/null)
