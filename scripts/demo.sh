#!/usr/bin/env bash
# Converts and verifies the example models. The results go to the given folder, or to build/demo.
set -euo pipefail
. "$(dirname "$0")/venv.sh"
out=${1:+$(mkdir -p "$1" && cd "$1" && pwd)}
use_venv tensorflow
out=${out:-build/demo}
models=scripts/examples/models
mkdir -p "$out"

show() { printf '\n$ %s\n' "$*"; "$@"; }

show modelport convert $models/shapes.prototxt $models/shapes.caffemodel -o "$out/from_caffe.onnx"
show modelport convert $models/shapes.pb -o "$out/from_tensorflow.onnx"
show modelport convert $models/shapes.pb -o "$out/from_tensorflow.caffemodel" --inputs 'image[1,20,20,3]'
show modelport run "$out/from_caffe.onnx" --data $models/pictures.npy --labels $models/labels.npy -o "$out/scores.npy"
