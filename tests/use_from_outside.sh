#!/usr/bin/env bash
# Builds and tests the example project as a user would.
#
#   use_from_outside.sh installed|fetched SOURCE_DIR BUILD_DIR [CMAKE_ARG ...]
set -euo pipefail
how=$1 source=$2 build=$3
shift 3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp -r "$source/examples/metric_test" "$work/project"
if [[ $how == installed ]]; then
  cpack --config "$build/CPackConfig.cmake" -B "$work/package"
  mkdir "$work/prefix"
  tar -xzf "$work"/package/*.tar.gz -C "$work/prefix" --strip-components 1
  test -e "$work"/prefix/lib*/ranksim/libnccl.so.2
  "$work/prefix/bin/ranksim" run mean_dtype --fixed
  set -- "-DCMAKE_PREFIX_PATH=$work/prefix" "$@"
else
  set -- "-DRANKSIM_REPOSITORY=file://$source" "-DRANKSIM_COMMIT=$(git -C "$source" rev-parse HEAD)" \
    -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 "$@"
fi
cmake -S "$work/project" -B "$work/build" "$@"
cmake --build "$work/build"
ctest --test-dir "$work/build" --output-on-failure --no-tests=error
