#!/usr/bin/env bash
# Runs the tests. Arguments go to pytest. Those that need real Caffe or Caffe2 run where install_oracles.sh put them.
# Each skipped test is listed with its reason; with --no-skips, it fails.
set -euo pipefail
. "$(dirname "$0")/venv.sh"
use_venv tensorflow,tflite,pytorch,dask,test
run_tests "$@"
