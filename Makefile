# `make demo` and `make test` install whatever they lack, on Debian or Ubuntu.

# Real scans for the tests that need them; those tests skip where this folder is absent.
export DATA ?= ../shared/data

SUVNODE := target/release/suvnode
VENV := target/venv
PYTEST := tests/isolated $(VENV)/bin/pytest
CARGO_TEST := tests/isolated cargo test --release --offline --test product -- --test-threads 4
SCANS := $(patsubst $(DATA)/%.tar.xz,target/data/%.unpacked,$(wildcard $(DATA)/*.tar.xz))
OHIF := target/ohif/package/dist/index.html

.PHONY: build demo test test-all lint judges bench fuzz model sqlx

build:
	scripts/need-packages cc:build-essential c++:g++ cmake:cmake postgres:postgresql pip:python3-pip
	cargo build --release --locked
	$(SUVNODE) runtime install openvino --dir target/release/runtime

demo: build
	$(SUVNODE) demo --dir target/demo

test: build judges lint $(SCANS)
	cargo test --release --locked --test product --no-run
	$(CARGO_TEST)
	$(PYTEST) -m "not slow"

test-all: test $(OHIF) target/venv-torch/installed
	scripts/need-packages chromium:chromium /usr/bin/time:time
	$(SUVNODE) runtime install cuda --dir target/runtime-cuda
	$(PYTEST) -m slow
	tests/isolated target/venv-torch/bin/pytest tests/nnunet
	$(CARGO_TEST) --ignored --nocapture
	fuzz/run 20

lint: $(VENV)/installed
	cargo fmt --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --release --locked --all-targets -- -D warnings
	cargo clippy --release --locked --manifest-path fuzz/Cargo.toml --target-dir target/fuzz -- -D warnings
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy

judges: $(VENV)/installed
	scripts/need-packages dcmdump:dcmtk dciodvfy:dicom3tools plastimatch:plastimatch ip:iproute2 xz:xz-utils \
		openssl:openssl /usr/sbin/Orthanc:orthanc /usr/share/orthanc/plugins/libOrthancDicomWeb.so:orthanc-dicomweb

bench: build judges $(SCANS) target/venv-torch/installed
	scripts/need-packages /usr/bin/time:time /usr/lib/x86_64-linux-gnu/libGL.so.1:libgl1
	PYTHONPATH=tests/interop tests/isolated $(VENV)/bin/python -m benches
	PYTHONPATH=tests/interop:tests/nnunet target/venv-torch/bin/python -m benches.published

fuzz: judges
	fuzz/run 600

# Trains the bundled model anew, or resumes, and scores the program that is built with it.
TRAINING := cd onnx && OMP_NUM_THREADS=$(or $(THREADS),$$(nproc)) MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=9000000000 \
	../target/training/venv/bin/python -m training --maps $(abspath $(DATA))/organ-maps --work ../target/training
model:
	python3 -m venv target/training/venv
	target/training/venv/bin/pip install --quiet -r onnx/training/requirements.txt
	$(TRAINING) train --out pet-unet
	$(MAKE) build
	$(TRAINING) score --suvnode ../$(SUVNODE)

# After changing a query. DATABASE_URL must name a database that has had migrations/ applied.
sqlx:
	rm -f .sqlx/*.json
	touch src/lib.rs
	SQLX_OFFLINE_DIR=$(CURDIR)/.sqlx cargo check --release

$(VENV)/installed: tests/interop/requirements.txt
target/venv-torch/installed: tests/nnunet/requirements.txt
$(VENV)/installed target/venv-torch/installed:
	scripts/need-packages ensurepip:python3-venv
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $^
	touch $@

target/data/%.unpacked: $(DATA)/%.tar.xz
	mkdir -p $(@D)
	tar -xf $< -C $(@D)
	touch $@

$(OHIF):
	scripts/need-packages npm:npm
	mkdir -p target/ohif
	cd target/ohif && tar -xzf $$(npm pack --silent @ohif/app@3.12.10) && touch package/dist/index.html
