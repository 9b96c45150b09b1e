"""MediaPipe's custom operators in NumPy, from their definitions: the stock interpreter has no kernels for them.

Each takes its options as they are stored, and then its inputs. None of this is shared with the lowerings.
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

_SAME = 1


def transposed_convolution(options: bytes, x: Any, kernel: Any, bias: Any) -> list[Any]:
    padding, across, down = struct.unpack_from("<3i", options)
    (batch, rows, columns, _), (channels, height, width, _) = x.shape, kernel.shape
    y = np.zeros((batch, down * (rows - 1) + height, across * (columns - 1) + width, channels))
    for i, j in np.ndindex(height, width):
        y[:, i::down, j::across][:, :rows, :columns] += x @ kernel[:, i, j].T
    if padding == _SAME:
        cut_rows, cut_columns = max(0, height - (rows - 1) % down - 1), max(0, width - (columns - 1) % across - 1)
        y = y[:, cut_rows // 2 :, cut_columns // 2 :][:, : y.shape[1] - cut_rows, : y.shape[2] - cut_columns]
    return [(y + bias).astype(np.float32)]


def _window(options: bytes) -> tuple[int, int]:
    _, across, down, width, height, activation = struct.unpack_from("<6i", options)
    if (across, down) != (width, height) or activation:
        raise NotImplementedError("there is no reference for pooling windows that do not lie edge to edge")
    return height, width


def max_pool(options: bytes, x: Any) -> list[Any]:
    height, width = _window(options)
    cells = np.stack([x[:, i::height, j::width] for i, j in np.ndindex(height, width)])
    return [cells.max(0), cells.argmax(0).astype(np.float32) + np.float32(0.1)]


def max_unpool(options: bytes, x: Any, positions: Any) -> list[Any]:
    height, width = _window(options)
    y = np.zeros(np.multiply(x.shape, (1, height, width, 1)), np.float32)
    for i, j in np.ndindex(height, width):
        y[:, i::height, j::width] = np.where(positions.astype(int) == i * width + j, x, 0)
    return [y]


def _rotation(angle: float) -> Any:
    matrix = np.eye(4)
    matrix[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return matrix


def _shift(offset: Any) -> Any:
    matrix = np.eye(4)
    matrix[:2, 3] = offset
    return matrix


def crop_matrix(options: bytes, landmarks: Any) -> list[Any]:
    settings, points = flexbuffers.Loads(options), landmarks[0, :, :2].astype(float)
    dx, dy = points[settings["right_rotation_idx"]] - points[settings["left_rotation_idx"]]
    angle = settings.get("target_rotation_radians", 0) - np.arctan2(dy, dx)
    turned = _rotation(angle)[:2, :2] @ points[settings["subset_idxs"]].T
    centre = _rotation(-angle)[:2, :2] @ (turned.min(1) + turned.max(1)) / 2
    size = np.array([settings["output_width"], settings["output_height"]])
    scale = np.ptp(turned, axis=1) * [settings["scale_x"], settings["scale_y"]] / size
    matrix = _shift(centre) @ _rotation(-angle) @ np.diag([*scale, 1, 1]) @ _shift(-size / 2)
    return [matrix[None].astype(np.float32)]


def transform_landmarks(options: bytes, landmarks: Any, matrix: Any) -> list[Any]:
    moved = landmarks.copy()
    for axis, row in enumerate(matrix.reshape(4, 4)[:2]):
        moved[..., axis] = row[0] * landmarks[..., 0] + row[1] * landmarks[..., 1] + row[3]
    return [moved]


def transform_image(options: bytes, image: Any, matrix: Any) -> list[Any]:
    settings, (_, rows, columns, channels) = flexbuffers.Loads(options), image.shape
    result = np.zeros((1, settings["output_height"], settings["output_width"], channels), np.float32)
    padded = np.pad(image[0], ((0, 1), (0, 1), (0, 0)), "constant")
    for i, j in np.ndindex(*result.shape[1:3]):
        x, y = matrix.reshape(4, 4)[:2] @ [j + 0.5, i + 0.5, 0, 1] - 0.5
        if 0 <= x <= columns - 1 and 0 <= y <= rows - 1:
            corners = padded[int(y) : int(y) + 2, int(x) : int(x) + 2]
            result[0, i, j] = np.einsum("i,j,ijc->c", [1 - y % 1, y % 1], [1 - x % 1, x % 1], corners)
    return [result]


KERNELS: dict[tuple[bytes, int], Any] = {
    (b"Convolution2DTransposeBias", 1): transposed_convolution,
    (b"MaxPoolingWithArgmax2D", 1): max_pool,
    (b"MaxUnpooling2D", 1): max_unpool,
    (b"Landmarks2TransformMatrix", 2): crop_matrix,
    (b"TransformLandmarks", 2): transform_landmarks,
    (b"TransformTensorBilinear", 2): transform_image,
}
"""By name and version."""
