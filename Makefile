# `make demo` and `make test` install whatever they lack, on Debian or Ubuntu.

# Real scans for the tests that need them; those tests skip where this folder is absent.
export DATA ?= ../shared/data

SUVNODE := target/release/suvnode
VENV := target/venv
PYTEST := tests/isolated $(VENV)/bin/pytest
CARGO_TEST := tests/isolated cargo test --release --offline --test product -- --test-threads 4
SCANS := $(patsubst $(DATA)/%.tar.xz,target/data/%.unpacked,$(wildcard $(DATA)/*.tar.xz))
TORCH := target/venv-torch
SEAWEEDFS := target/seaweedfs/bin/weed
NEWER_POSTGRES := target/postgres-new/bin/initdb
OHIF := target/ohif/package/dist/index.html

.PHONY: build demo deb test test-all cluster-test gpu-check lint judges bench fuzz models scores sqlx

build:
	scripts/need-packages cc:build-essential c++:g++ cmake:cmake postgres:postgresql pip:python3-pip
	cargo build --release --locked
	$(SUVNODE) runtime install openvino --dir target/release/runtime

demo: build
	$(SUVNODE) demo --dir target/demo

deb: build
	scripts/need-packages dpkg-deb:dpkg
	scripts/make-deb target/deb

test: build judges lint $(SCANS)
	cargo test --release --locked --test product --no-run
	$(CARGO_TEST)
	$(PYTEST) -m "not slow"

test-all: test cluster-test deb $(OHIF) $(TORCH)/installed $(NEWER_POSTGRES)
	scripts/need-packages /usr/bin/time:time systemd-analyze:systemd strace:strace git:git
	$(SUVNODE) runtime install cuda --dir target/runtime-cuda
	tests/isolated $(TORCH)/bin/pytest tests/nnunet
	$(CARGO_TEST) --ignored --nocapture
	fuzz/run 20
	$(PYTEST) -m slow

cluster-test: build judges $(SEAWEEDFS)
	$(PYTEST) tests/cluster

gpu-check: build $(VENV)/installed $(SCANS)
	$(SUVNODE) runtime install cuda --dir target/runtime-cuda
	PYTHONPATH=tests/interop $(VENV)/bin/python -m benches.gpu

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
		chromium:chromium promtool:prometheus /usr/lib/x86_64-linux-gnu/libGL.so.1:libgl1 \
		openssl:openssl /usr/sbin/Orthanc:orthanc /usr/share/orthanc/plugins/libOrthancDicomWeb.so:orthanc-dicomweb

bench: build judges $(SCANS) $(TORCH)/installed
	scripts/need-packages /usr/bin/time:time
	PYTHONPATH=tests/interop:tests/nnunet tests/isolated $(TORCH)/bin/python -m benches.study
	cargo bench --locked --bench queue --no-run
	PYTHONPATH=tests/interop tests/isolated $(VENV)/bin/python -m benches
	PYTHONPATH=tests/interop:tests/nnunet $(TORCH)/bin/python -m benches.published

fuzz: judges
	fuzz/run 600

# onnx/README.md describes these. Each model starts from, or takes its masks from, only earlier ones.
TRAINING := cd onnx && MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=9000000000 ../$(TORCH)/bin/python -m training
WORKSHOP := --data $(abspath $(DATA)) --work ../target/training
MODELS ?= pet-unet lesion-unet two-step-coarse $(filter-out pet-unet lesion-unet two-step-coarse %.md,$(notdir $(wildcard onnx/models/*)))
models: $(TORCH)/installed
	$(TRAINING) train $(WORKSHOP) --out models $(MODELS)

scores: build $(TORCH)/installed
	$(TRAINING) score $(WORKSHOP) --suvnode ../$(SUVNODE) simulated sarcomas kspc

# After changing a query. DATABASE_URL must name a database that has had migrations/ applied.
sqlx:
	rm -f .sqlx/*.json
	touch src/lib.rs
	SQLX_OFFLINE_DIR=$(CURDIR)/.sqlx cargo check --release

$(VENV)/installed: tests/interop/requirements.txt
$(TORCH)/installed: tests/nnunet/requirements.txt onnx/training/requirements.txt
$(VENV)/installed $(TORCH)/installed:
	scripts/need-packages ensurepip:python3-venv
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet $(addprefix -r ,$^)
	touch $@

# Debian has neither of these.
$(SEAWEEDFS):
	scripts/need-conda target/seaweedfs seaweedfs
$(NEWER_POSTGRES):
	scripts/need-conda target/postgres-new postgresql

target/data/%.unpacked: $(DATA)/%.tar.xz
	mkdir -p $(@D)
	tar -xf $< -C $(@D)
	touch $@

$(OHIF):
	scripts/need-packages npm:npm
	mkdir -p target/ohif
	cd target/ohif && tar -xzf $$(npm pack --silent @ohif/app@3.12.10) && touch package/dist/index.html
