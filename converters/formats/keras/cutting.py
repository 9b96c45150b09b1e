"""Replaces the layers beyond `--inputs` and `--outputs` before Keras sees them, so that they need not be loadable.

Each keeps its place, as a layer that does nothing: Keras pairs weights with layers by their order in the whole graph.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ...core.options import ReadOptions
from ...core.tables import table
from .execution.walking import layers_in, members, objects_in
from .safety import risks_in


class _Use(NamedTuple):
    """A layer's result as another layer reads it. Only Keras 3 saves the shape and the type."""

    layer: str
    result: int = 0
    shape: list[int | None] | None = None
    dtype: str | None = None
    call: int = 0


def skip_beyond_cuts(model: dict[str, Any], options: ReadOptions) -> list[str]:
    """Changes the configuration, and returns the names of the layers that it replaced."""
    layers = {_name(layer): layer for layer in members(model)}
    ends = [name.partition("/")[0].partition(":")[0] if name not in layers else name for name in options.outputs]
    if not (options.inputs or ends) or not layers.keys() >= set(ends) or len(layers) < len(members(model)):
        return []
    reads, results = _graph(model, layers)
    uses = [*results, *(use for some in reads.values() for use in some)]
    cuts = {}
    for name, shape in options.inputs.items():
        if name in layers and _should_start_at(name, layers, reads):
            saved = next((use for use in uses if use.layer == name and use.shape), _Use(name))
            is_lookup = layers[name]["class_name"] in table("keras")["lookups"]
            is_index = is_lookup and layers[name]["config"].get("output_mode", "int") == "int"
            if sizes := [None if size < 0 else size for size in shape or ()] or saved.shape:
                cuts[name] = sizes, saved.dtype or ("int64" if is_index else "float32")
    # Keras numbers the calls of a nested model otherwise than those of a layer, so it has to stay.
    kept = [name for name, layer in layers.items() if members(layer) or layer["class_name"] == "InputLayer"]
    needed = _upstream([*(ends or [use.layer for use in results]), *kept], reads, set(cuts))
    skipped = [name for name in layers if name not in needed]
    for name in skipped:
        count = 1 + max((use.result for use in uses if use.layer == name), default=0)
        _skip(layers[name], name, *cuts.get(name, ([None], "float32")), count)
    return skipped


def check_connected(config: dict[str, Any]) -> None:
    """Raises ValueError if a layer reads a call that never happens. Keras 2 would wait for it forever."""
    for model in layers_in(config):
        layers = {_name(layer): layer for layer in members(model) if "inbound_nodes" in layer}
        if not layers:
            continue
        # How many calls of each layer can be read. A nested model may count the one that defines it.
        made = {name: int(one["class_name"] == "InputLayer" or bool(members(one))) for name, one in layers.items()}
        made |= {use.layer: use.call + 1 for use in _uses(model["config"].get("input_layers"))}
        pending = [(name, list(_uses(node))) for name, one in layers.items() for node in one["inbound_nodes"]]
        while pending:
            waiting = []
            for name, reads in pending:
                if all(use.layer not in layers or 0 <= use.call < made[use.layer] for use in reads):
                    made[name] += 1
                else:
                    waiting.append((name, reads))
            if len(waiting) == len(pending):
                missing = next(use for use in waiting[0][1] if not 0 <= use.call < made.get(use.layer, use.call + 1))
                raise ValueError(f"{missing.layer!r} is read, but no input leads to it")
            pending = waiting


def _name(layer: dict[str, Any]) -> str:
    return str(layer.get("name") or (layer["config"].get("name") if isinstance(layer["config"], dict) else ""))


def _graph(model: dict[str, Any], layers: dict[str, Any]) -> tuple[dict[str, list[_Use]], list[_Use]]:
    """Returns what each layer reads, and the model's results."""
    if isinstance(model["config"], dict) and "output_layers" in model["config"]:
        reads = {name: list(_uses(layer.get("inbound_nodes"))) for name, layer in layers.items()}
        return reads, list(_uses(model["config"]["output_layers"]))
    names = list(layers)
    shapes = [(layer.get("build_config") or {}).get("input_shape") for layer in layers.values()]
    reads = {name: [_Use(names[at - 1], 0, shapes[at])] if at else [] for at, name in enumerate(names)}
    return reads, [_Use(name) for name in names[-1:]]


def _uses(item: Any) -> Iterator[_Use]:
    """Yields each `[layer, call, result]` in nested arguments."""
    if isinstance(item, dict) and "keras_history" in item:
        layer, call, result = item["keras_history"]
        yield _Use(layer, result, item.get("shape"), item.get("dtype"), call)
    elif isinstance(item, dict | list):
        if isinstance(item, list) and len(item) > 2 and all(map(isinstance, item, (str, object, int))):
            yield _Use(item[0], item[2], call=item[1])
        for part in item.values() if isinstance(item, dict) else item:
            yield from _uses(part)


def _upstream(names: list[str], reads: dict[str, list[_Use]], cuts: set[str]) -> set[str]:
    found, pending = set(), list(names)
    while pending:
        if (name := pending.pop()) in reads and name not in found and name not in cuts:
            found.add(name)
            pending += [use.layer for use in reads[name]]
    return found


def _should_start_at(name: str, layers: dict[str, Any], reads: dict[str, list[_Use]]) -> bool:
    """True if the layers up to this one could not be loaded, and all that they pass on is one tensor without a mask."""
    before = [layers[one] for one in _upstream([name], reads, set())]
    inner = [one for layer in before for one in layers_in(layer)]
    has_mask = any(one.get("class_name") == "Masking" or one.get("mask_zero") for one in objects_in(before))
    is_single = len(layers[name].get("inbound_nodes", ())) <= 1 and not members(layers[name])
    is_single &= not any(use.layer == name and use.result for uses in reads.values() for use in uses)
    is_foreign = any(one["class_name"] in table("keras")["lookups"] or one.get("registered_name") for one in inner)
    return (
        is_single
        and not has_mask
        and layers[name]["class_name"] != "InputLayer"
        and (is_foreign or bool(risks_in(before)))
    )


def _skip(layer: dict[str, Any], name: str, shape: Any, dtype: str, count: int) -> None:
    """Keras 3 finds weights by the name of a layer's class. An operation, such as `x + 3`, is no layer."""
    is_operation = ".ops." in str(layer.get("module"))
    stands_for = "Operation" if is_operation else layer["class_name"].rpartition(">")[2]
    settings = {"name": name, "stands_for": stands_for, "shape": shape, "result_type": dtype, "count": count}
    if "batch_input_shape" in layer["config"]:  # the first layer of a Sequential
        settings |= {key: layer["config"].get(key) for key in ("batch_input_shape", "dtype")}
    layer.pop("build_config", None)
    layer.update({"module": None, "registered_name": "Skipped"} if "module" in layer else {})
    layer.update(class_name="Skipped", config=settings)
