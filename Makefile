TARGET := $(or $(CARGO_TARGET_DIR),target)
# Tests often wait on a Lease or a timer, so a few more threads than cores are quicker.
# With many more, bursts starve each other past the webhooks' timeouts. Each needs about 700 MiB.
RUST_TEST_THREADS ?= $(shell n=$$(getconf _NPROCESSORS_ONLN); echo $$((n < 10 ? n + 2 : 12)))

IMAGE ?= localhost/admitd:test

.PHONY: demo test test-large test-page test-focus test-node image lint bench generate

## Apply the examples to a real API server with admitd behind it. KEEP=1 leaves it running.
demo:
	cargo build --quiet --locked --workspace --bins --examples
	@$(TARGET)/debug/examples/demo $(TARGET)/debug/admitd testdata/config.yaml testdata/examples $(if $(filter-out 0,$(KEEP)),--keep)

## Run the tests, those against a real API server included.
test:
	RUST_TEST_THREADS=$(RUST_TEST_THREADS) cargo test --locked --workspace

## Run the tests that are too large for every change.
test-large:
	cargo test --locked --workspace --test e2e -- --ignored --skip page::

## Drive the pages of `admitd ui` in Chromium. Pictures of them go into the folder ADMITD_TEST_PICTURES, if that is set.
test-page:
	cargo test --locked --workspace --test e2e -- --ignored page::

## Have the FinOps Foundation's validator judge the FOCUS export.
test-focus:
	cargo build --quiet --locked --workspace --bins
	testkit/focus.sh $(TARGET)/debug/admitd

## Run the chart in Pods, on a node under QEMU (as root), or on the kind cluster KIND. SCENARIOS picks some.
test-node: image
	cargo build --quiet --locked --workspace --examples
	testkit/node/run.sh $(TARGET)/debug/examples/node $(TARGET)/dist/admitd $(TARGET)/admitd-image.tar $(SCENARIOS)

## Write the image IMAGE to an archive, without a container engine.
image:
	cargo build --profile dist --locked --bin admitd
	image/build.sh $(TARGET)/dist/admitd $(IMAGE) $(TARGET)/admitd-image.tar
	@echo "wrote $(IMAGE) to $(TARGET)/admitd-image.tar"

## Check formatting and lints.
lint:
	cargo fmt --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

## Run the benchmarks. BENCH=server, cluster, engine or spare picks one, and PROGRAM names another build of admitd to measure.
bench:
	$(if $(PROGRAM),,cargo build --profile dist --locked --bin admitd)
	ADMITD_BENCH_PROGRAM=$(abspath $(or $(PROGRAM),$(TARGET)/dist/admitd)) ADMITD_TEST_FSYNC=1 \
	cargo bench --locked --workspace --bench '$(or $(BENCH),*)'

## Rewrite the files that are generated from the code.
generate:
	ADMITD_REGENERATE=1 cargo test --locked --workspace --test e2e generated:: -- --test-threads=1
