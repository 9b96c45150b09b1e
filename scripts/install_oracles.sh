#!/usr/bin/env bash
# Installs retired frameworks and deployment tools for the tests and for --reference-python. Needs micromamba, on x86-64 Linux.
#
#   scripts/install_oracles.sh caffe caffe2     ->     $ORACLES/<name>/bin/python
set -euo pipefail
root=${ORACLES:-$HOME/.cache/modelport/oracles}

new_environment() {
  rm -rf "$home"
  micromamba create --quiet --yes --prefix "$home" --channel conda-forge "python=${python:-3.8}" "$@"
}

# BVLC Caffe 1.0. Its package's own requirements can no longer be solved, so the libraries that it was linked against
# come first, and then the package itself, by address, which bypasses the solver.
caffe() {
  new_environment boost=1.72 gflags=2.2 glog=0.4 hdf5=1.10.6 leveldb libopencv=4.3 libprotobuf=3.12 lmdb \
    'numpy<1.24' openblas protobuf=3.12 scikit-image scipy six snappy=1.1
  local address
  address=$(micromamba search --channel conda-forge --json caffe=1.0=py38h651ffd7_210 |
    "$home/bin/python" -c 'import json, sys; print(json.load(sys.stdin)["result"]["pkgs"][0]["url"])')
  micromamba install --quiet --yes --prefix "$home" "$address"
}

# Caffe2 last shipped inside PyTorch.
caffe2() {
  new_environment pip
  "$home/bin/python" -m pip install --quiet future 'numpy<1.24' onnx==1.10.2 'protobuf<3.21' six torch==1.10.2
}

opencv4() {
  python=3.11 new_environment pip
  "$home/bin/python" -m pip install --quiet 'opencv-python-headless==4.14.*'
}

opencv5() {
  python=3.11 new_environment pip
  "$home/bin/python" -m pip install --quiet 'opencv-python-headless==5.1.*'
}

# Rockchip's NPU compiler. Its own requirements would bring a CUDA build of PyTorch.
rknn() {
  python=3.11 new_environment pip
  "$home/bin/python" -m pip install --quiet fast-histogram numpy==1.26.4 onnx==1.17.0 onnxruntime==1.20.1 \
    'opencv-python-headless<4.11' protobuf==4.25.4 psutil ruamel.yaml 'scipy<1.14' 'setuptools<80' torch==2.13.0 tqdm
  "$home/bin/python" -m pip install --quiet --no-deps rknn-toolkit2==2.5.0
}

for name in "${@:-caffe}"; do
  home=$root/$name
  case $name in
    caffe) probe='import caffe' ;;
    caffe2) probe='import caffe2.python.workspace' ;;
    opencv4 | opencv5) probe='import cv2' ;;
    rknn) probe='import rknn.api' ;;
    *) echo "unknown framework $name: choose caffe, caffe2, opencv4, opencv5 or rknn" >&2; exit 2 ;;
  esac
  if ! "$home/bin/python" -c "$probe" >/dev/null 2>&1; then
    "$name"
    "$home/bin/python" -c "$probe" >/dev/null
  fi
  echo "$home/bin/python"
done
