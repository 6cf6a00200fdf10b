# The short way in. CMake does the work: see CMakePresets.json.

.PHONY: demo build wheel package docs update-docs test test-cpp test-python test-full test-arm64 test-gpu offline lint format sanitize fuzz-readers bench audit clean

# Without cached bytecode, each import of torch compiles it again.
unexport PYTHONDONTWRITEBYTECODE
# The faults that the tests find on purpose are no annotations.
unexport GITHUB_ACTIONS

JOBS ?= $(shell nproc)
SOURCES = $(shell find bench cli examples fuzz include python real scenarios sim tests -name '*.[ch]pp' -o -name '*.cu')

demo: build  ## Show a finding, and then its fixed twin
	@printf '\n$$ build/ranksim run mean_dtype\n'
	@build/ranksim run mean_dtype; test $$? -eq 1
	@printf '\n$$ build/ranksim run mean_dtype --fixed\n'
	@build/ranksim run mean_dtype --fixed

build:  ## Build the runner, build/ranksim
	@scripts/install-packages build
	cmake --preset release -DRANKSIM_BUILD_TESTS=OFF -DRANKSIM_BUILD_BENCHMARKS=OFF
	cmake --build --preset release -j $(JOBS)

wheel:  ## Make a wheel that needs no compiler, in dist/
	@scripts/install-packages build
	scripts/tools-env auditwheel build patchelf
	rm -rf build/plain-wheel
	build/tools/bin/pip wheel --no-deps --wheel-dir build/plain-wheel --config-settings build-dir='build/wheel/{wheel_tag}' .
	PATH=$(CURDIR)/build/tools/bin:$$PATH auditwheel repair --wheel-dir dist build/plain-wheel/*.whl

package: build wheel  ## Also an sdist and an archive of the C++ library
	build/tools/bin/python -m build --sdist
	cpack --config build/CPackConfig.cmake -B build/package
	cp build/package/*.tar.gz dist/

docs:  ## Build the manual as a site, in build/site
	scripts/tools-env 'mkdocs>=1.6,<2'
	build/tools/bin/mkdocs build

update-docs: build  ## Rewrite the references, and the outputs that the manual shows
	scripts/python-env .venv
	.venv/bin/python scripts/reference.py
	RANKSIM_UPDATE_DOCS=1 .venv/bin/python -m pytest -m '' tests/python/test_manual.py

test: test-cpp test-python  ## Build, and run the tests

test-cpp:
	@scripts/install-packages build test
	cmake --preset release -DRANKSIM_BUILD_TESTS=ON
	cmake --build --preset release -j $(JOBS)
	ctest --preset release -j $(JOBS)

test-python:
	scripts/python-env .venv
	.venv/bin/python -m pytest

test-full: test sanitize test-arm64 wheel  ## Also the slow tests, an older torch, and every way of installing
	scripts/check-trace-hashes build/ranksim build/asan/ranksim
	RANKSIM_TEST_FULL=1 ctest --preset release -j $(JOBS) --timeout 3600 -R 'RoundingGauge|GeneratedPrograms|GeneratedDumps|LongSearch|BruteForce|ShortCuts|VectorsSum'
	@scripts/install-packages browser
	scripts/python-env .venv evaluate expecttest lightning playwright scipy trl
	.venv/bin/python -m pytest -m full
	.venv/bin/python -m pytest -k "frameworks or evaluate or hf_trainer or lightning"
	scripts/python-env build/old-torch torch==2.6.0 torcheval
	build/old-torch/bin/python -m pytest --ignore tests/python/test_manual.py
	tests/use_from_outside.sh fetched $(CURDIR) $(CURDIR)/build -GNinja
	EXAMPLES=nccl_metrics tests/use_from_outside.sh installed $(CURDIR) $(CURDIR)/build -GNinja -DCMAKE_CXX_COMPILER=clang++ -DNIGHTLY=ON
	tests/install_from_outside.sh $(CURDIR)

test-arm64: build  ## Cross-build for arm64, run the C++ tests under qemu-user, and compare the traces
	scripts/test-arm64

test-gpu:  ## Compare the model with real NCCL; it needs a GPU, and no network
	scripts/test_gpu.py

offline:  ## Download what test-gpu builds with, for a machine that lacks it and has no network
	mkdir -p offline
	cd offline && apt-get download libfmt-dev nlohmann-json3-dev rapidjson-dev libcli11-dev zlib1g-dev $$(apt-cache depends --recurse --important \
	  libboost-fiber-dev libfmt-dev | grep -E '^lib(boost(-(fiber|context|filesystem|system|atomic))?[0-9]|fmt[0-9])')

lint:  ## Check the format, and run clang-tidy, ruff, import-linter, mypy and MkDocs
	@scripts/install-packages build test bench clang
	scripts/python-env .venv
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	PYTHONPATH=python .venv/bin/lint-imports
	.venv/bin/python -m nanobind.stubgen --quiet --include-private -m ranksim._core -o python/ranksim/_core.pyi
	.venv/bin/mypy
	.venv/bin/mkdocs build --quiet
	clang-format --dry-run --Werror $(SOURCES)
	cmake --preset lint -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python -Dnanobind_DIR=$$(.venv/bin/python -m nanobind --cmake_dir)
	run-clang-tidy -quiet -p build/lint -j $(JOBS) '^(?!.*nanobind)'

format:
	clang-format -i $(SOURCES)
	.venv/bin/ruff format

sanitize:  ## Run the tests built by clang with ASan and UBSan
	@scripts/install-packages build test clang
	cmake --preset asan
	cmake --build --preset asan -j $(JOBS)
	ctest --preset asan -j $(JOBS)

READERS = pickle json_dump watchdog_log nccl_log
fuzz-readers:  ## Give each reader of dumps and logs ten million inputs, under ASan
	@scripts/install-packages build test clang
	cmake --preset readers
	cmake --build build/readers -j $(JOBS) --target $(READERS:=_fuzzer)
	printf '%s\n' $(READERS) | RUNS=10000000 xargs -P $(JOBS) -I{} tests/libfuzzer/check.sh {} $(CURDIR)/build/readers/tests/libfuzzer

bench:  ## Run the benchmarks beside SimGrid, torchrun and PyTorch's threaded group
	@scripts/install-packages build bench peer clang
	cmake --preset release -DRANKSIM_BUILD_TESTS=OFF -DRANKSIM_BUILD_BENCHMARKS=ON
	cmake --build --preset release -j $(JOBS)
	bench/compare.py build
	scripts/python-env .venv expecttest tabulate
	.venv/bin/python bench/torch/compare.py
	.venv/bin/python bench/torch/real_sizes.py
	.venv/bin/python bench/torch/beside_imports.py
	.venv/bin/python bench/torch/script_checks.py
	.venv/bin/python bench/torch/other_tools.py
	.venv/bin/python bench/torch/hung_jobs.py

audit:  ## Check every metric of torchmetrics, ignite and torcheval; see docs/audit.md
	scripts/python-env .venv nltk pycocotools scikit-learn torch-linear-assignment torchvision
	.venv/bin/python scenarios/audit/audit.py torchmetrics ignite
	scripts/python-env build/old-torch torch==2.6.0 torcheval torchvision==0.21.0
	build/old-torch/bin/python scenarios/audit/audit.py torcheval

clean:
	rm -rf build dist .venv
