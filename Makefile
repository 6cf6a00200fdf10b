# The short way in. CMake does the work: see CMakePresets.json.

.PHONY: demo build test lint format sanitize bench clean

JOBS ?= $(shell nproc)
SOURCES = $(shell find bench cli examples fuzz include real scenarios sim tests -name '*.[ch]pp')

demo: build  ## Show a finding, and then its fixed twin
	@printf '\n$$ build/ranksim run mean_dtype\n'
	@build/ranksim run mean_dtype; test $$? -eq 1
	@printf '\n$$ build/ranksim run mean_dtype --fixed\n'
	@build/ranksim run mean_dtype --fixed

build:  ## Build the runner, build/ranksim
	@scripts/install-packages build
	cmake --preset release -DRANKSIM_BUILD_TESTS=OFF -DRANKSIM_BUILD_BENCHMARKS=OFF
	cmake --build --preset release -j $(JOBS)

test:  ## Build and run every test
	@scripts/install-packages build test
	cmake --preset release -DRANKSIM_BUILD_TESTS=ON
	cmake --build --preset release -j $(JOBS)
	ctest --preset release -j $(JOBS)

lint:  ## Check the format, and run clang-tidy
	@scripts/install-packages build test bench clang
	clang-format --dry-run --Werror $(SOURCES)
	cmake --preset lint
	run-clang-tidy -quiet -p build/lint -j $(JOBS)

format:
	clang-format -i $(SOURCES)

sanitize:  ## Run the tests built by clang with ASan and UBSan
	@scripts/install-packages build test clang
	cmake --preset asan
	cmake --build --preset asan -j $(JOBS)
	ctest --preset asan -j $(JOBS)

bench:  ## Run the benchmarks beside SimGrid
	@scripts/install-packages build bench peer clang
	cmake --preset release -DRANKSIM_BUILD_TESTS=OFF -DRANKSIM_BUILD_BENCHMARKS=ON
	cmake --build --preset release -j $(JOBS)
	cmake --preset asan
	cmake --build --preset asan -j $(JOBS) --target mean_of_means_fuzzer
	bench/compare.py build

clean:
	rm -rf build
