"""Sets a net up as Caffe does for the TEST phase."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from ....core.arrays import Array
from ....core.protobuf.schemas import Message
from ....core.tables import table
from .. import schema
from .call import choice
from .dialect import Dialect, trace_back, whole_offsets

_IN_PLACE = (
    *("BatchNorm", "Bias", "BN", "BNLL", "Clip", "Dropout", "ELU", "Eltwise", "Exp", "Log", "Mish", "MVN"),
    *("Normalize", "Power", "PReLU", "ReLU", "ReLU6", "Scale", "Sigmoid", "Softmax", "Swish", "TanH", "Threshold"),
)


class NetError(Exception):
    """Caffe would not run this net, or would compute something that the prototxt does not say."""


@dataclass(eq=False)
class ConnectedLayer:
    """A layer with its weights, and a name for each value that it reads and writes.

    The last value of a blob has the blob's name, and an earlier one is `blob@writer`.
    """

    source: schema.Layer
    blobs: dict[int, schema.StoredBlob]
    bottoms: list[str] = field(default_factory=list)
    tops: list[str] = field(default_factory=list)
    problem: str | None = None
    """Why it cannot be run, unless a plugin does so."""
    aligning_offsets: Array | None = None

    @property
    def message(self) -> Message:
        return self.source.message


class ReferenceNet:
    """The layers that run in the TEST phase, connected and with their weights."""

    def __init__(
        self, definition: schema.Prototxt, stored: list[schema.StoredLayer], assumed: Mapping[str, str] | None = None
    ) -> None:
        self.dialect = Dialect(definition, stored, assumed or {})
        stages = set(definition.state.stage)
        layers = [
            ConnectedLayer(layer, layer.blobs) for layer in definition.layers if _runs_in_test(layer.message, stages)
        ]
        _check_in_place(layers)
        self.outputs = _unread(layers)
        self.layers = _with_shared_memory(layers)
        self._name_values()
        self._load(stored)
        self._align_crops()
        self._count_priors()

    def between(self, feeds: Collection[str], fetch: Iterable[str]) -> list[ConnectedLayer]:
        """Returns the layers that compute `fetch` from `feeds`, in order."""
        needed, chosen = set(fetch).difference(feeds), []
        for layer in reversed(self.layers):
            if needed.intersection(layer.tops):
                chosen.append(layer)
                needed.difference_update(layer.tops)
                needed.update(name for name in layer.bottoms if name not in feeds)
        if needed:
            raise NetError(f"nothing gives the blob {min(needed)!r}")
        return chosen[::-1]

    def _name_values(self) -> None:
        writes_left = Counter(blob for layer in self.layers for blob in layer.message.top)
        current: dict[str, str] = {}
        writes, used = Counter[str](), set[str]()

        def write(blob: str, writer: str) -> str:
            name = f"{blob}@{writer}" if writes_left[blob] else blob
            current[blob] = f"{name}#{writes[blob]}" if name in used else name
            writes[blob] += 1
            used.add(current[blob])
            return current[blob]

        for layer in self.layers:
            layer.bottoms = [current.get(blob) or write(blob, "input") for blob in layer.message.bottom]
            for index, blob in enumerate(layer.message.top):
                if blob in current and blob not in layer.message.bottom[index : index + 1]:
                    raise NetError(f"the blob {blob!r} is produced by several layers")
                writes_left[blob] -= 1
                layer.tops.append(write(blob, layer.message.name))

    def _align_crops(self) -> None:
        """Follows both bottoms of each Crop back, through first bottoms, to the last blob that they have in common."""
        writers = {top: layer for layer in self.layers for top in layer.tops if layer.bottoms}

        def ancestry(blob: str) -> list[str]:
            blobs = [blob]
            while blobs[-1] in writers:
                blobs.append(writers[blobs[-1]].bottoms[0])
            return blobs

        def cells(blobs: list[str], common: set[str]) -> Array | None:
            path = [writers[blob] for blob in blobs if blob not in common]
            return trace_back([(layer.message, layer.aligning_offsets) for layer in path])

        for layer in self.layers:
            is_crop = layer.message.type in ("Crop", "AutoCrop")
            if is_crop and not layer.message.HasField("crop_param") and len(layer.bottoms) == 2:
                first, second = map(ancestry, layer.bottoms)
                if common := set(first).intersection(second):
                    layer.aligning_offsets = whole_offsets(cells(first, common), cells(second, common))
                self.dialect.may_be_hed &= layer.aligning_offsets is not None

    def _count_priors(self) -> None:
        """Tells the dialect how many boxes the net predicts in one cell of each map, and which layers make them."""
        origins: dict[str, list[Message]] = {}
        for layer in self.layers:
            message, sources = layer.message, [origins.get(blob, []) for blob in layer.bottoms]
            if message.type == "DetectionOutput" and len(sources) > 2:
                block = message.detection_output_param
                values = sum(head.convolution_param.num_output for head in sources[0])
                boxes = values / 4 / (1 if block.share_location else block.num_classes or 1)
                self.dialect.choose_priors(boxes, [prior.prior_box_param for prior in sources[2]])
            passes_on = message.type in ("Concat", "Flatten", "Permute", "Reshape")
            joined = {id(origin): origin for source in sources for origin in source}
            origins |= dict.fromkeys(layer.tops, [*joined.values()] if passes_on else [message])

    def _load(self, stored: list[schema.StoredLayer]) -> None:
        """Gives each stored layer to the first of its name. A named param is one blob in all layers that name it."""
        by_name: dict[str, ConnectedLayer] = {}
        # An activation may have the name of the layer with weights beside it.
        for layer in sorted(self.layers, key=lambda layer: layer.message.type not in table("caffe")["roles"]):
            by_name.setdefault(layer.message.name, layer)
        named: dict[str, schema.StoredBlob] = {}
        given: dict[str, schema.StoredBlob] = {}
        for entry in stored:
            if (target := by_name.get(entry.name)) is not None:
                target.blobs = dict(entry.blobs)
                for index, param in enumerate(target.message.param):
                    if param.name and index in entry.blobs:
                        (given if entry.blobs[index].is_given else named)[param.name] = entry.blobs[index]
        named |= given
        for layer in self.layers:
            layer.blobs |= {
                index: named[param.name] for index, param in enumerate(layer.message.param) if param.name in named
            }


def _unread(layers: list[ConnectedLayer]) -> list[str]:
    writers: dict[str, str] = {}
    for layer in layers:
        for blob in layer.message.bottom:
            writers.pop(blob, None)
        writers |= dict.fromkeys(layer.message.top, layer.message.type)
    return [blob for blob, layer_type in writers.items() if layer_type != "Input"]


def _in_place(layer: Message) -> list[str]:
    return [top for bottom, top in zip(layer.bottom, layer.top, strict=False) if bottom == top]


def _has_one_part(layer: Message) -> bool:
    return layer.type in ("Concat", "Slice") and len(layer.bottom) == len(layer.top) == 1


def _check_in_place(layers: list[ConnectedLayer]) -> None:
    reads = Counter[str]()  # of each blob, since it was last written
    for layer in layers:
        message = layer.message
        reads.update(message.bottom)
        is_safe = message.type in _IN_PLACE or (message.type == "Concat" and _has_one_part(message))
        for blob in _in_place(message):
            if reads.pop(blob, 0) > 1:
                layer.problem = "it works in place on a blob that has a second reader, which Caffe does not load"
            elif not is_safe:
                layer.problem = "Caffe cannot run it in place"


def _with_shared_memory(layers: list[ConnectedLayer]) -> list[ConnectedLayer]:
    """Adds a step for each blob that was changed through another with the same memory, before anyone looks at it."""
    sharers: dict[str, list[str]] = {}
    stale: dict[str, tuple[str, str]] = {}  # the layer that changed a blob, and through which other
    result = []

    def refresh(blobs: Iterable[str]) -> None:
        for blob in filter(stale.__contains__, blobs):
            writer, other = stale.pop(blob)
            step = schema.MESSAGES["LayerParameter"](
                name=f"{writer}/shared", type="SharedMemory", bottom=[blob, other], top=[blob]
            )
            result.append(ConnectedLayer(schema.Layer(step, [], []), {}))

    for layer in layers:
        message = layer.message
        refresh(message.bottom)
        result.append(layer)
        if message.bottom and (message.type in ("Split", "Flatten", "Reshape") or _has_one_part(message)):
            group = sharers.setdefault(message.bottom[0], [message.bottom[0]])
            group.extend(message.top)
            sharers |= dict.fromkeys(message.top, group)
        elif message.type != "Dropout" or not message.dropout_param.scale_train:
            for blob in _in_place(message):
                if message.type == "Eltwise" and set(message.bottom[1:]).intersection(sharers.get(blob, ())):
                    layer.problem = "in place, it overwrites the memory of a second bottom"
                stale |= {other: (message.name, blob) for other in sharers.get(blob, ()) if other != blob}
    refresh(list(stale))
    return result


def _runs_in_test(layer: Message, stages: set[str]) -> bool:
    def meets(rule: Message) -> bool:
        return not (
            (rule.HasField("phase") and choice(rule, "phase") == "TRAIN")
            or rule.min_level > 0
            or rule.max_level < 0
            or any(stage not in stages for stage in rule.stage)
            or any(stage in stages for stage in rule.not_stage)
        )

    return any(meets(rule) for rule in layer.include) if layer.include else not any(map(meets, layer.exclude))
