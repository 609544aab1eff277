TARGET := $(or $(CARGO_TARGET_DIR),target)

.PHONY: demo test lint bench generate

## Apply the examples to a real API server with admitd behind it. KEEP=1 leaves it running.
demo:
	cargo build --quiet --locked --workspace --bins --examples
	@$(TARGET)/debug/examples/demo $(TARGET)/debug/admitd testdata/examples $(if $(filter-out 0,$(KEEP)),--keep)

## Run all tests, those against a real API server included.
test:
	cargo test --locked --workspace

## Check formatting and lints.
lint:
	cargo fmt --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

## Run the benchmarks. BENCH=server, cluster or engine picks one.
bench:
	ADMITD_TEST_FSYNC=1 cargo bench --locked --workspace --bench '$(or $(BENCH),*)'

## Rewrite the files that are generated from the code.
generate:
	ADMITD_REGENERATE=1 cargo test --locked --workspace --test e2e generated:: -- --test-threads=1
