"""What the Caffe of a runtime has. docs/deploying.md explains each key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from ....core.errors import InputError, suggestion
from ....core.profiles import DEFAULT_RUNTIME, load_profile
from ....core.tables import table
from ....graph import Model, Node

_KEY = "caffe.profile"


@dataclass(frozen=True)
class Profile:
    """The `[caffe]` table of a runtime profile. A limit of 0 is none."""

    runtime: str
    title: str
    layers: list[str] = field(default_factory=list)
    extra_parameters: list[str] = field(default_factory=list)
    missing_parameters: list[str] = field(default_factory=list)
    min_rank: int = 0
    max_rank: int = 0
    max_kernel: int = 0
    max_stride: int = 0
    min_deconvolution_stride: int = 0
    max_eltwise_bottoms: int = 0
    convolution_ranks: list[int] = field(default_factory=list)
    permute_orders: list[list[int]] = field(default_factory=list)
    average_overhang: bool = True
    shuffles_grouped_channels: bool = True
    scale_by_any_bottom: bool = True
    scale_axes: str = "any"

    def __post_init__(self) -> None:
        known = table("caffe_writer")
        if not self.layers:
            raise InputError("`layers` must list the layer types that the runtime has.")
        _check_names("layers", self.layers, [*known["stock_layers"], *known["fork_layers"]])
        _check_names("extra_parameters", self.extra_parameters, known["extra_parameters"])
        _check_names("missing_parameters", self.missing_parameters, known["optional_parameters"])
        _check_names("scale_axes", [self.scale_axes], ("any", "trailing", "channels"))
        for key, value in vars(self).items():
            if key.startswith(("min_", "max_")) and value < 0:
                raise InputError(f"{key} cannot be negative.")
        if 0 < self.max_rank < 4 or self.min_rank > 4:
            raise InputError("min_rank and max_rank must allow an image, which has 4 axes.")
        if self.max_eltwise_bottoms == 1:
            raise InputError("max_eltwise_bottoms must be at least 2.")
        for order in self.permute_orders:
            if sorted(order) != list(range(len(order))):
                raise InputError(f"permute_orders: {order} must hold each axis once, counted from 0.")

    @property
    def is_default(self) -> bool:
        """True for BVLC Caffe, which runs all that its profile leaves out: that is avoided, but never refused."""
        return self.runtime == DEFAULT_RUNTIME

    @property
    def floor_field(self) -> dict[str, object]:
        """The field that makes a Pooling round down. Empty if there is none."""
        if "Pooling.round_mode" in self.extra_parameters:
            return {"round_mode": "FLOOR"}
        return {"ceil_mode": False} if "Pooling.ceil_mode" in self.extra_parameters else {}


def load(runtime: str = DEFAULT_RUNTIME, fork_layers: Sequence[str] = ()) -> Profile:
    """Returns the profile of `--runtime`, with the layers of `--caffe-layers` added."""
    _check_names("--caffe-layers", fork_layers, table("caffe_writer")["fork_layers"])
    profile = load_profile(runtime, "caffe", Profile)
    return replace(profile, layers=[*profile.layers, *fork_layers])


def attach(model: Model, profile: Profile) -> None:
    """Leaves the profile on the graph, where rewrites and emitters find it from any node."""
    model.graph.meta[_KEY] = profile


def profile_of(holder: Model | Node) -> Profile:
    """Returns the profile that a graph is being written for."""
    assert holder.graph is not None
    if _KEY not in holder.graph.meta:
        holder.graph.meta[_KEY] = load()
    profile: Profile = holder.graph.meta[_KEY]
    return profile


def _check_names(key: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{key}: {name!r} is not known.{suggestion(name, known)}")
