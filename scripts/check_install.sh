#!/usr/bin/env bash
# Installs each extra alone, from the built wheel and from the committed tree's git URL, and verifies models of its kind,
# away from the checkout. Run it in an environment that has every extra. Arguments choose among the checks below.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
. "$checkout/scripts/venv.sh"
use_scratch
cd "$scratch"

# `expect STATUS PATTERN COMMAND...` runs the command, and shows its output unless both are as expected.
expect() {
  local status=0
  "${@:3}" >log 2>&1 || status=$?
  [ "$status" = "$1" ] && grep -q "$2" log && return
  cat log
  echo "'${*:3}' exited with $status. Expected $1, and '$2' in its output." >&2
  exit 1
}
converts() { expect 0 '^Parity *passed' venv/bin/modelport convert "$@"; }
# `needs EXTRA STATUS ARGUMENTS...`
needs() { expect "$2" "modelport\[$1\]" venv/bin/modelport "${@:3}"; }

check_core() {
  converts shapes.prototxt shapes.caffemodel -o out/caffe.onnx
  converts out/caffe.onnx -o out/onnx.caffemodel --inputs 'image[1,3,20,20]' --report out/report.html
  expect 0 passed venv/bin/modelport check
  # These are read without their frameworks, but cannot be verified.
  for model in shapes.pb saved_model lite.tflite; do
    expect 0 ^Wrote venv/bin/modelport convert $model -o out/unverified.onnx --no-verify
  done
  needs tensorflow 3 convert shapes.pb -o out/refused.onnx
  needs tensorflow 2 convert keras3.keras -o out/refused.onnx
  needs tflite 3 convert lite.tflite -o out/refused.onnx
  needs pytorch 2 convert exported.pt2 -o out/refused.onnx --trust-source
  needs pytorch 3 convert out/caffe.onnx -o out/refused.py
  needs dask 2 check --scheduler inproc://none
  [ -z "$(find out -name 'refused.*')" ]
}

check_tensorflow() {
  for model in shapes.pb saved_model keras2.h5 keras3.keras; do
    converts $model -o out/$model.onnx
  done
  converts shapes.pb -o out/tf2onnx.onnx --engine tf2onnx
}

check_tflite() { converts lite.tflite -o out/lite.onnx; }

check_pytorch() {
  converts exported.pt2 -o out/exported.onnx --trust-source
  converts traced.pt -o out/traced.onnx --trust-source --inputs 'image[1,3,8,8]'
  converts shapes.prototxt shapes.caffemodel -o out/shapes.py
}

check_dask() {
  expect 0 '^passed' venv/bin/python -c '
import modelport
from distributed import LocalCluster

with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
    print(modelport.check("modelport.toml", scheduler=cluster.scheduler_address).outcomes[0].result)'
}

check() {
  rm -rf out && mkdir out
  "check_$1"
  echo "$package works from $2"
}

cp "$checkout"/scripts/examples/models/shapes.* .
cat >modelport.toml <<'END'
[[convert]]
source = ["shapes.prototxt", "shapes.caffemodel"]
output = "out/checked.onnx"
END
python "$checkout/scripts/make_tiny_models.py" >log 2>&1 || { cat log; exit 1; }
uv build --quiet --out-dir dist "$checkout"

[ $# -gt 0 ] || set -- core tensorflow tflite pytorch dask
for name; do
  [ "$name" = core ] && package=modelport || package="modelport[$name]"
  uv venv --quiet --clear --python python venv
  [ "$name" != pytorch ] || pip --python venv install --quiet --no-deps --no-compile $TORCH

  uv pip install --quiet --python venv "$package @ $(echo dist/*.whl)"
  check "$name" "the wheel"
  uv pip uninstall --quiet --python venv modelport
  # An older pip takes a file URL without a host for a path.
  pip --python venv install --quiet "$package @ git+file://localhost$checkout"
  check "$name" "the git URL"
done
