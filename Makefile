# Rust needs a linker, and the tests drive the command with a shell and the core utilities.
PACKAGES := gcc libc6-dev bash coreutils

.PHONY: test lint packages

# Each test has its own time limit; this one also covers the examples in the docs.
test: packages
	timeout 3000 cargo test --workspace --locked

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --workspace --no-deps --locked

packages:
	@scripts/install-packages $(PACKAGES)
