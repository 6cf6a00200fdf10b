#!/usr/bin/env bash
# Installs the Python package from a git URL and from its sdist, each into a clean environment, and
# runs a faulty script there.
#
#   install_from_outside.sh SOURCE_DIR
set -euo pipefail
source=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

finds_the_fault() {
  local status=0
  env/bin/ranksim-torch run -n 2 "$source/examples/python/total_loss.py" >log || status=$?
  cat log
  ((status == 1)) && grep -q dtype_mismatch log
}

python3 -m venv env
env/bin/pip install --quiet --no-compile "git+file://$source" build
finds_the_fault

env/bin/python -m build --sdist --outdir dist "$source"
env/bin/pip install --quiet --force-reinstall --no-deps dist/*.tar.gz
finds_the_fault
