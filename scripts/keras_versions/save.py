"""Saves each case with the Keras of this interpreter, beside the inputs and what that Keras computed from them.

python save.py keras|tf.keras FOLDER [CASE...]
"""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from cases import BATCH_SIZES, CASES, SHAPES


def inputs_for(kind, random):
    """Sequences are padded at the start, in the middle, at the end, and throughout."""
    if kind == "image":
        return random.normal(0, 2, (2, *SHAPES[kind])).astype("float32")
    tokens = np.int32(
        [[0, 0, 1, 2, 3], [4, 0, 5, 0, 6], [7, 2, 5, 0, 0], [1, 6, 3, 4, 7], [0, 0, 0, 0, 0], [3, 0, 0, 0, 0]]
    )
    if kind == "sequence":
        return (random.normal(0, 2, (len(tokens), *SHAPES[kind])) * (tokens > 0)[..., None]).astype("float32")
    return tokens.reshape(-1, *SHAPES[kind])


def random_weights(model, random):
    """Keras starts biases at zero, which would hide a mistake. A variance must be positive."""
    names = [weight.name for layer in model.layers for weight in layer.weights]
    weights = [random.normal(0, 0.7, weight.shape) for weight in model.get_weights()]
    return [abs(weight) if "variance" in name else weight for name, weight in zip(names, weights)]  # noqa: B905


def save(keras, kind, case, stem):
    random = np.random.RandomState(0)
    inputs = inputs_for(kind, random)
    x = keras.layers.Input(batch_shape=(BATCH_SIZES.get(kind), *SHAPES[kind]), dtype=inputs.dtype.name, name="x")
    outputs = case(keras.layers, x)
    model = keras.models.Model(x, list(outputs) if isinstance(outputs, tuple) else outputs)
    model.set_weights(random_weights(model, random))
    is_keras3 = keras.__version__.startswith("3.")
    expected = model(inputs) if is_keras3 else model.predict(inputs, batch_size=len(inputs), verbose=0)
    model.save(stem + (".keras" if is_keras3 else ".h5"))
    np.savez(stem + ".npz", *(expected if isinstance(expected, (list, tuple)) else [expected]), x=inputs)


def main(package, folder, *chosen):
    keras = import_module("tensorflow").keras if package == "tf.keras" else import_module("keras")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for kind, cases in CASES.items():
        for name, case in cases.items():
            if chosen and name not in chosen:
                continue
            try:
                save(keras, kind, case, f"{folder}/{name}")
            except Exception as error:  # this version lacks the layer, the setting, or a mask's way through it
                print(f"{name}: left out: {' '.join(str(error).split())[:120]}")
            getattr(keras.backend, "clear_session", lambda: None)()


if __name__ == "__main__":
    main(*sys.argv[1:])
