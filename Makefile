# Each target fetches what it lacks. Fetched tools are kept in ~/.cache/watchbill.
.PHONY: demo build package test unit bench bench-risk fuzz faults interop real-model lint schema dashboard debug-dashboard
.NOTPARALLEL:

# A debug build, because it is ready several minutes sooner.
demo: debug-dashboard
	cargo run --locked -- demo

build: dashboard
	cargo build --locked --release

package: build
	@scripts/package

test:
	@scripts/install-test-tools
	@$(MAKE) --no-print-directory debug-dashboard
	cargo test --locked -- --test-threads $$(( $$(getconf _NPROCESSORS_ONLN) + 1 ))
	cargo test --locked --package watchbill-web
	WATCHBILL_BINARY="$${CARGO_TARGET_DIR:-$$PWD/target}/debug/watchbill" scripts/test-sdk
	WATCHBILL_BINARY="$${CARGO_TARGET_DIR:-$$PWD/target}/debug/watchbill" scripts/test-proxy-clients

# One crate's unit tests, as in `make unit IN=planning`. bench/Cargo.toml says why that package is named too.
unit:
	cargo test --locked --lib --package watchbill-$(IN) --package watchbill-bench

# PARTS names some of them, as in `make bench PARTS="sqlite alerts"`.
bench:
	@scripts/install-bench-peers
	cargo build --locked --release
	@python3 bench/run.py $(PARTS)

# Risk scores beside scikit-learn's, on the chat logs that LOGS names.
bench-risk:
	cargo build --locked --release
	@scripts/bench-risk $(abspath $(LOGS))

fuzz:
	@scripts/fuzz

# The fault tests at full length, on the release build, which restarts far sooner. SEED replays a schedule.
faults: build
	@scripts/install-test-tools
	FAULTS=long WATCHBILL_BINARY="$${CARGO_TARGET_DIR:-$$PWD/target}/release/watchbill" \
		cargo test --locked --test blackbox faults:: -- --test-threads 2 --nocapture

# Records what the real instrumentations export, and replays it. NAMES picks some of them.
interop:
	@scripts/interop $(NAMES)
	cargo test --locked --test blackbox clients::instrumentations

# Runs the refund example on a local model.
real-model:
	cargo build --locked
	WATCHBILL_BINARY="$${CARGO_TARGET_DIR:-$$PWD/target}/debug/watchbill" scripts/real-model

lint:
	cargo fmt --all --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --all-targets --package watchbill-web -- -D warnings
	@scripts/lint-python

schema:
	cargo run --locked --quiet -- schema > schema.graphql.new
	mv schema.graphql.new schema.graphql

dashboard: web/dist/index.html
debug-dashboard: web/dist-debug/index.html

DASHBOARD_SOURCES = scripts/build-dashboard schema.graphql Cargo.toml Cargo.lock Trunk.toml $(wildcard examples/policies/*) \
	$(shell find web -type f ! -path 'web/dist*' ! -path 'web/explorer/vendor/*')

# Rewriting web/dist makes a release build start over, so it is left alone while it is current.
web/dist/index.html: $(DASHBOARD_SOURCES)
	@scripts/build-dashboard

web/dist-debug/index.html: $(DASHBOARD_SOURCES)
	@scripts/build-dashboard --debug
