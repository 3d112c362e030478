# make install [PREFIX=DIR] [DESTDIR=DIR]      see docs/install.md
# make test, make test-interop, make lint      each installs the packages that it lacks
# make bench-compare                           Stratos beside Open MPI, UCX and MPICH
# make soak, make fuzz, make test-valgrind, make test-packages     the long checks, which CI leaves out

PREFIX ?= ~/.local
PROFILE := release
# The command's features. `hwloc` is for `stratos run --bind core`.
FEATURES := hwloc

# These reach the recipes as variables, so that no character in a path means anything to make or to the shell.
override PREFIX := $(value PREFIX)
override DESTDIR := $(value DESTDIR)
BUILD := $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
export PREFIX DESTDIR BUILD

# Rust needs a linker. The feature `hwloc` finds its library through pkg-config, which also has it link to udev.
BUILD_PACKAGES := gcc libc6-dev binutils $(if $(filter hwloc,$(FEATURES)),libhwloc-dev libudev-dev pkg-config)
PYTHON_PACKAGES := python3 python3-dev python3-venv
# What a program on rsmpi is built with.
RSMPI_PACKAGES := libclang-dev libffi-dev
# What scripts/rdma-vm runs on, and the library that is tested inside.
VERBS_PACKAGES := qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers libfabric1

VENV := target/venv
FUZZ := --manifest-path fuzz/Cargo.toml
RSMPI := --manifest-path tests/interop/rsmpi/Cargo.toml

.PHONY: build install packages
.PHONY: test test-rust test-loom test-interop test-valgrind test-instructions test-packages soak fuzz
.PHONY: bench-compare bench-mpi bench-rails bench-stencil
.PHONY: lint lint-rust lint-loom lint-fuzz lint-rsmpi lint-c lint-python lint-shell

# Apart, or the libraries would get the command's features, and need hwloc wherever a program runs.
build: packages
	cargo build --locked --profile $(PROFILE) -p stratos-capi -p stratos-mpi
	cargo build --locked --profile $(PROFILE) -p stratos-cli --features '$(FEATURES)'

install: build
	scripts/install "$$BUILD" "$$PREFIX"

packages:
	@scripts/install-packages $(BUILD_PACKAGES)

$(VENV)/installed: scripts/requirements.txt
	@scripts/install-packages $(PYTHON_PACKAGES)
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

test: test-rust test-loom

# Each test has its own time limit; this one also covers the examples in the docs.
# The second run has the tests that expect something else of the default build.
test-rust:
	@scripts/install-packages $(BUILD_PACKAGES) g++ cmake meson ninja-build autoconf iproute2 util-linux mount libfabric-dev pajeng
	timeout 4000 cargo test --workspace --locked --features hwloc
	timeout 1000 cargo test --workspace --locked --test bind --test placement

# The loom models swap a module in each of these crates, so they have a build of their own.
LOOM := RUSTFLAGS='--cfg loom' CARGO_TARGET_DIR=target/loom
MODELS := -p stratos-pioman -p stratos-drivers --lib --locked

# A model that fails may abort the process, and captured output would be lost with it.
test-loom: packages
	$(LOOM) timeout 1200 cargo test $(MODELS) models:: -- --nocapture --test-threads=1

# Fails if a small send and receive have grown by over 10%.
test-instructions: packages
	@scripts/install-packages valgrind
	timeout 1800 cargo bench --locked -p stratos-comm --bench instructions -- guard

test-packages: packages
	scripts/check-packages

# The tests that move gigabytes would take hours there.
test-valgrind: packages
	@scripts/install-packages g++ valgrind
	MEMCHECK=1 cargo test --workspace --locked --features hwloc --test suites --test programs \
		-- --skip huge --skip large_counts

soak: packages
	SOAK_SECONDS=600 cargo test --workspace --locked --features hwloc --test soak -- --nocapture

# Ten minutes for each target.
fuzz:
	scripts/fuzz

# Each runs alone too, as in `make test-interop PARTS=slurm`.
PARTS := header launchers yardstick slurm mpi4py rsmpi libfabric verbs

test-interop: $(VENV)/installed
	@[ "$$(id -u)" = 0 ] || { echo "These tests need root, for the network namespaces that they run in." >&2; exit 1; }
	@command -v micromamba >/dev/null || { echo "These tests need micromamba, for MPICH and libfabric." >&2; exit 1; }
	@scripts/install-packages g++ hostname iproute2 munge slurm-client slurmctld slurmd $(RSMPI_PACKAGES)
	@scripts/install-packages $(if $(filter verbs,$(PARTS)),$(VERBS_PACKAGES))
	$(MAKE) install PREFIX=target/interop DESTDIR=
	INTEROP_PREFIX=target/interop PYTHONDONTWRITEBYTECODE=1 $(VENV)/bin/pytest $(PARTS:%=tests/interop/test_%.py)

# As in `make bench-compare LINKS=shm ROUNDS=3`. It fails if a goal is missed, once all the tables are printed.
LINKS := shm tcp 1gbit ofi
ROUNDS := 5

bench-compare:
	@[ "$$(id -u)" = 0 ] || { echo "This needs root, for the network namespaces that it runs in." >&2; exit 1; }
	@command -v micromamba >/dev/null || { echo "This needs micromamba, for Open MPI, UCX and MPICH." >&2; exit 1; }
	@scripts/install-packages hostname iproute2 mount python3 util-linux
	$(MAKE) install PREFIX=target/interop DESTDIR=
	@status=0; for link in $(LINKS); do \
		benches/yardstick/compare --prefix target/interop --rounds $(ROUNDS) $$link || status=1; echo; \
	done; exit $$status

bench-mpi:
	@scripts/install-packages valgrind
	$(MAKE) install PREFIX=target/interop DESTDIR=
	cargo bench --locked -p stratos-mpi --bench instructions -- "$$PWD/target/interop"

bench-rails: packages
	@scripts/install-packages iproute2 util-linux mount python3
	cargo build --locked --profile $(PROFILE) -p stratos-cli --features '$(FEATURES)'
	benches/rails "$$BUILD/stratos"

bench-stencil:
	@scripts/install-packages hostname iproute2 mount util-linux
	$(MAKE) install PREFIX=target/interop DESTDIR=
	cargo build --locked --profile $(PROFILE) -p stratos-comm --example stencil
	target/interop/bin/mpicc_abi -O2 mpi/examples/stencil.c -o target/interop/stencil -lm
	benches/stencil target/interop "$$BUILD/examples/stencil" target/interop/stencil

lint: lint-shell lint-python lint-c lint-rust lint-loom lint-fuzz lint-rsmpi

lint-rust: packages
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo clippy --workspace --all-targets --locked --features hwloc -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --workspace --no-deps --locked --features hwloc
	@scripts/install-packages python3
	scripts/public-api

lint-loom:
	$(LOOM) cargo clippy $(MODELS) --profile test -- -D warnings

lint-fuzz:
	cargo fmt $(FUZZ) --check
	RUSTFLAGS='--cfg fuzzing' cargo clippy $(FUZZ) --locked --no-default-features --target-dir target/fuzz -- -D warnings

# Nothing is linked, so the header is all that rsmpi needs.
lint-rsmpi: packages
	@scripts/install-packages $(RSMPI_PACKAGES)
	cargo fmt $(RSMPI) --check
	MPICC=cc CPATH="$$PWD/mpi/include" cargo clippy $(RSMPI) --locked --target-dir target/rsmpi -- -D warnings

# The files that match, among those that Git has or would take.
sources = $(shell git ls-files --cached --others --exclude-standard -- $(1))

# The tests compile all C with -Wall -Wextra -Werror. MPI's predefined handles are casts, in C++ too.
lint-c:
	@scripts/install-packages cppcheck
	cppcheck --quiet --error-exitcode=1 --enable=warning,style,performance,portability --inline-suppr \
		--suppress=cstyleCast --library=posix -I capi/include -I mpi/include $(call sources,'*.c' '*.cc' '*.cpp')
	! grep -nE '^.{121}' $(call sources,'*.c' '*.cc' '*.cpp' '*.h' ':!*/include/*')

lint-python: $(VENV)/installed
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy

lint-shell:
	@scripts/install-packages shellcheck
	shellcheck $$(git grep --untracked -lE '^#!.*[/ ](ba)?sh$$')
