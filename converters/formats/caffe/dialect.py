"""What the files and `--assume` tell of the fork that a net was made for."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from ...core.assumptions import Ambiguity
from ...core.errors import UnsupportedError
from ...core.tables import table
from .alignment import Offsets, aligning_offsets
from .ambiguities import PRIORS
from .net import InferenceNet
from .priors import predicted_reading
from .schema import Layer, StoredLayer

_SIGNS = table("caffe")["signs"]


class Dialect:
    """The signs of a fork in a net's files, and the user's choices where there are none."""

    def __init__(self, net: InferenceNet, stored: Sequence[StoredLayer], assumed: Mapping[str, str]) -> None:
        self._net, self.assumed = net, assumed
        self.has_raw_blobs = any(layer.is_raw for layer in stored)
        self.is_nvcaffe = self.has_raw_blobs or not net.field_names.isdisjoint(_SIGNS["nvcaffe_fields"])
        self.is_intel = any(engine.startswith(_SIGNS["intel_engine"]) for engine in net.engines)

    def choose(self, ambiguity: Ambiguity, doubt: str) -> str:
        """Returns the reading that the user chose. Without one, refuses the layer and says what is in doubt."""
        if ambiguity.key not in self.assumed:
            raise UnsupportedError(f"{doubt}, and {ambiguity.explain()}")
        return self.assumed[ambiguity.key]

    @cached_property
    def aligning_offsets(self) -> dict[Layer, Offsets | None]:
        """For each Crop without a crop_param, where HED's fork would crop. None where it would abort."""
        return aligning_offsets(self._net)

    @cached_property
    def priors(self) -> str:
        """Whose PriorBox the net has: a value of `--assume priors`."""
        return self.assumed.get(PRIORS.key) or predicted_reading(self._net)

    @cached_property
    def may_be_hed(self) -> bool:
        """False if the net has a Crop that HED's fork could not parse or align."""
        return "crop_param" not in self._net.field_names and None not in self.aligning_offsets.values()

    @cached_property
    def may_be_deeplab(self) -> bool:
        """True if the net has a sign of DeepLab's fork, and no ArgMax with the `axis` that this fork lacks."""
        layers = [layer.message for layer in (*self._net.layers.values(), *self._net.left_out)]
        has_type = any(layer.type in _SIGNS["deeplab_types"] for layer in layers)
        has_field = not self._net.field_names.isdisjoint(_SIGNS["deeplab_fields"])
        return (has_type or has_field) and not any(layer.argmax_param.HasField("axis") for layer in layers)
