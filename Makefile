# Rust needs a linker, and the tests drive the command with a shell and the core utilities.
# The feature `hwloc` finds its library through pkg-config, which also has it link to udev.
PACKAGES := gcc libc6-dev bash coreutils libhwloc-dev libudev-dev pkg-config

.PHONY: test lint install packages

# Each test has its own time limit; this one also covers the examples in the docs.
# The second line runs the tests that expect something else of the default build.
test: packages
	timeout 3000 cargo test --workspace --locked --features hwloc
	timeout 1000 cargo test --workspace --locked --test bind --test placement

lint: packages
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo clippy --workspace --all-targets --locked --features hwloc -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --workspace --no-deps --locked --features hwloc

install: packages
	cargo install --path cli --locked --features hwloc

packages:
	@scripts/install-packages $(PACKAGES)

# The loom models swap a module in each of these crates, so they have a build of their own.
LOOM := RUSTFLAGS='--cfg loom' CARGO_TARGET_DIR=target/loom
MODELS := -p stratos-pioman -p stratos-drivers --lib --locked

.PHONY: test-loom lint-loom
test: test-loom
lint: lint-loom

# A model that fails may abort the process, and captured output would be lost with it.
test-loom: packages
	$(LOOM) timeout 1200 cargo test $(MODELS) models:: -- --nocapture --test-threads=1

lint-loom:
	$(LOOM) cargo clippy $(MODELS) --profile test -- -D warnings
