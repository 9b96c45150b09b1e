#!/usr/bin/env bash
# Runs the tests at one end of the supported versions. Needs micromamba and uv. Further arguments go to pytest.
#
#   scripts/test_versions.sh lowest    the oldest Python and the oldest dependencies that pyproject.toml allows
#   scripts/test_versions.sh newest    the newest Python that the dependencies have wheels for, and their newest releases
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/venv.sh
use_scratch

use_python() {
  micromamba create --quiet --yes --prefix "$scratch/env" --channel conda-forge "python=$1" pip
  PATH=$scratch/env/bin:$PATH
  export UV_PYTHON=$scratch/env/bin/python
}

case ${1:-} in
  lowest)
    use_python "$(sed -n 's/^requires-python = ">=\(.*\)"$/\1/p' pyproject.toml)"
    uv pip compile --quiet pyproject.toml --resolution lowest-direct --extra={tensorflow,tflite,pytorch,dask} \
      --output-file "$scratch/lowest.txt"
    pip install --quiet --no-deps --no-compile --constraint "$scratch/lowest.txt" torch # see TORCH in venv.sh
    uv pip install --quiet --constraint "$scratch/lowest.txt" --editable '.[tensorflow,tflite,pytorch,dask,test]'
    options=()
    ;;
  newest)
    use_python 3.14 # h5py has no wheels for 3.15
    # The PyTorch tests are left out: where CI runs, every build of it for this Python needs gigabytes of CUDA.
    uv pip install --quiet --editable '.[tensorflow,tflite,dask,test]'
    options=(--without torch)
    ;;
  *) echo "usage: $0 lowest|newest [PYTEST ARGUMENTS]" >&2; exit 2 ;;
esac
run_tests "${options[@]}" "${@:2}"
