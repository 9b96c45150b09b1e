#!/usr/bin/env bash
# Installs the built wheel, then the committed tree from its git URL, and converts a model with each, away from here.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$checkout"/scripts/examples/models/shapes.* .

python -m build --outdir dist "$checkout" >build.log 2>&1 || { cat build.log; exit 1; }
python -m venv venv
for package in dist/*.whl "git+file://$checkout"; do
  venv/bin/pip install --quiet "$package"
  venv/bin/modelport convert shapes.prototxt shapes.caffemodel -o caffe.onnx
  # TensorFlow is not installed here: its graphs convert all the same, but cannot be verified.
  venv/bin/modelport convert shapes.pb -o graph.caffemodel --inputs 'image[1,20,20,3]' --no-verify
  status=0
  venv/bin/modelport convert shapes.pb -o unverified.onnx || status=$?
  [ "$status" = 3 ]
  [ ! -e unverified.onnx ]
  venv/bin/pip uninstall --quiet --yes modelport
done
