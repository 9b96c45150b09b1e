#!/usr/bin/env bash
# Saves the cases with old versions of Keras, for scripts/compare_keras_versions.py. Needs micromamba, on x86-64 Linux.
#
#   scripts/keras_versions/save_all.sh FOLDER [VERSION...]     ->     FOLDER/<version>/<case>.{h5,keras,npz}
#
# CASES="bilinear nearest" saves only those.
# Keras 3 runs on the TensorFlow of the active `python`. The others share one Python 3.7 with TensorFlow 1.15, and each
# has a folder of the packages that differ.
set -euo pipefail
root=${ORACLES:-$HOME/.cache/modelport/oracles}
folder=$1
shift
(($#)) || set -- keras-{1.2.2,2.0.8,2.1.5,2.2.4,2.3.1} tf-{1.13.2,1.14.0,1.15.5,2.3.4,2.9.3} \
  keras-{3.0.5,3.3.3,3.6.0,3.9.2,3.15.1}

if [[ ! -d $root/tf1 ]]; then
  micromamba create --quiet --yes --prefix "$root/tf1" --channel conda-forge python=3.7 pip
  "$root/tf1/bin/python" -m pip install --quiet tensorflow==1.15.5 'protobuf<3.21' 'h5py<3' pyyaml scipy
fi

# Each Keras reads, and may write, the keras.json of its home.
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT

for version in "$@"; do
  python=$root/tf1/bin/python module=tf.keras number=${version#*-}
  case $version in
    keras-3.0.*) python=python module=keras packages=("keras==$number" attrs dm-tree) ;;
    keras-3.*) python=python module=keras packages=("keras==$number") ;;
    keras-*) module=keras packages=("keras==$number") ;;
    tf-1.15.5) packages=() ;;
    tf-1.13.2) packages=(tensorflow==1.13.2) ;;
    tf-1.14.0) packages=(tensorflow==1.14.0 tensorflow-estimator==1.14.0) ;;
    tf-2.3.4) packages=(tensorflow-cpu==2.3.4 tensorflow-estimator==2.3.0 astunparse gast==0.3.3) ;;
    tf-2.9.3)
      packages=(tensorflow-cpu==2.9.3 tensorflow-estimator==2.9.0 keras==2.9.0 astunparse 'flatbuffers<2' gast==0.4.0
        numpy==1.21.6 packaging typing_extensions)
      ;;
    *) echo "unknown version $version" >&2; exit 2 ;;
  esac
  if ((${#packages[@]})) && [[ ! -d $root/keras/$version ]]; then
    "$python" -m pip install --quiet --no-compile --no-deps --target "$root/keras/$version" "${packages[@]}"
  fi
  echo "$version"
  HOME=$home KERAS_HOME=$home PYTHONPATH=$root/keras/$version TF_CPP_MIN_LOG_LEVEL=3 \
    "$python" "$(dirname "$0")/save.py" "$module" "$folder/$version" ${CASES:-}
done
