"""A Python `if` on a dynamic size, of which the exporter keeps one branch."""

import pytest

import modelport
from modelport import MismatchError, UnsupportedError
from tests.formats.pytorch.modules import assert_computes, nn, torch, trace

pytestmark = pytest.mark.filterwarnings("ignore")


class Branching(nn.Module):
    def __init__(self, condition):
        super().__init__()
        self.condition = condition

    def forward(self, x):
        return x * 2 if self.condition(x.shape[1]) else x + 1


def convert(module, folder, length=8, **options):
    return modelport.convert(module, folder / "m.onnx", data=torch.rand(2, length), inputs="x[-1,-1]", **options)


@pytest.mark.parametrize(
    ("condition", "length", "size"),
    [
        (lambda n: n > 1000, 8, 1001),
        (lambda n: n > 16000, 8, 16001),
        (lambda n: n == 77, 8, 77),
        (lambda n: n % 50 == 49, 8, 49),
        (lambda n: n // 4 == 100, 8, 400),
        (lambda n: n // 4 > 1000, 8, 4004),
        (lambda n: n // 7 == 3000, 8, 21000),
        (lambda n: n > 100 and n % 64 == 0 and n > 700, 8, 704),
    ],
)
def test_a_frozen_branch_fails_with_its_size(tmp_path, condition, length, size):
    with pytest.raises(MismatchError) as caught:
        convert(Branching(condition), tmp_path, length)
    assert f"[2, {size}]" in str(caught.value.report)
    assert not (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize(
    ("condition", "guard"), [(lambda n: n > 100, "x.shape[1] <= 100"), (lambda n: n == 7, "x.shape[1] != 7")]
)
def test_without_parity_the_guard_is_stated(tmp_path, condition, guard):
    assert any(guard in note for note in convert(Branching(condition), tmp_path, verify=False).notes)


def test_a_branch_that_only_the_example_takes_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match="static shape of 8"):
        convert(Branching(lambda n: n == 8), tmp_path, verify=False)


def test_the_range_of_an_exported_program_is_stated(tmp_path):
    shapes = {"x": {1: torch.export.Dim.DYNAMIC}}
    program = torch.export.export(Branching(lambda n: n > 100), (torch.rand(2, 8),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "m.pt2")
    report = modelport.convert(tmp_path / "m.pt2", tmp_path / "m.onnx", trust_source=True)
    assert any("x.shape[1] <= 100" in note for note in report.notes)


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x, *x.shape)


def attend(x):
    return (x[:, :, None] @ x[:, None, :]).softmax(-1).sum(1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, batch, n: -x if batch > 20 and n > 300 else x + 1,
        lambda x, batch, n: -x if (batch > 20) & (n < 4) else x + 1,
        lambda x, batch, n: -x if x.transpose(0, 1).reshape(-1).ndim and batch == 1 and n == 333 else x + 1,
        lambda x, batch, n: x * (n / 301) if n > 300 else x * 1,  # the two agree at 301
    ],
)
def test_a_branch_behind_several_conditions_fails(tmp_path, function):
    with pytest.raises(MismatchError):
        convert(Calling(function), tmp_path)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, batch, n: attend(x * 2 if n > 4096 else x),
        lambda x, batch, n: attend(x * 2 if batch > 3 and n // 4 > 1000 else x),
        lambda x, batch, n: attend(x.view(batch, 8, -1).flip(1).flatten(1) if n > 4096 else x),  # 4097 raises
        lambda x, batch, n: attend(torch.from_numpy(x.numpy() * 2) if n > 4096 else x),  # no trace can follow it
        lambda x, batch, n: x * 2 if batch * n > 10**9 else x + 1,
    ],
)
def test_a_branch_that_parity_cannot_reach_is_refused_until_the_size_is_fixed(tmp_path, function):
    with pytest.raises(UnsupportedError, match=r"another branch where .*x.shape.*--inputs 'x\[2,8\]'"):
        convert(Calling(function), tmp_path)
    assert modelport.convert(Calling(function), tmp_path / "m.onnx", data=torch.rand(2, 8), inputs="x[2,8]")


def test_a_large_size_that_the_module_rejects_is_no_branch(tmp_path):
    def limited(x, batch, n):
        assert n <= 8192, "too long"
        return attend(x)

    assert convert(Calling(limited), tmp_path).parity.passed


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.rand(40))

    def forward(self, x):
        return x + self.table[: x.shape[1]]


class Padding(nn.Module):
    def forward(self, x):
        missing = -x.shape[1] % 3
        return nn.functional.pad(x, (0, missing)) if missing else x


@pytest.mark.parametrize("make", [Positions, Padding])
def test_a_limit_of_the_module_or_a_branch_that_changes_nothing_converts(tmp_path, make):
    module = make()
    assert convert(module, tmp_path).parity.passed
    assert_computes(tmp_path / "m.onnx", module, x=torch.rand(3, 39))


def test_dropout_traced_in_training_mode_is_told_to_call_eval(tmp_path):
    with pytest.raises(UnsupportedError, match=r"eval\(\)"):
        modelport.convert(trace(nn.Dropout(), x := torch.rand(2, 8)), tmp_path / "m.onnx", data=x)


class Masking(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, mask):
        return self.function(x, mask)


def convert_masking(function, folder):
    data = torch.rand(2, 8), torch.rand(2, 8)
    return modelport.convert(Masking(function), folder / "m.onnx", data=data, inputs="x[-1,-1],mask[-1,-1]")


def lenient(x, mask):
    """Like Transformers' models, it takes a mask of any length, but only when it is not being exported."""
    if not torch.compiler.is_exporting():
        mask = nn.functional.pad(mask, (0, x.shape[1] - mask.shape[1]))
    return x * mask


def padding(x, mask):
    if (missing := x.shape[1] - mask.shape[1]) > 0:
        mask = nn.functional.pad(mask, (0, missing))
    return x * mask.index_select(1, torch.arange(x.shape[1]))


@pytest.mark.parametrize("function", [lenient, padding])
def test_the_target_may_reject_a_mask_of_another_length(tmp_path, function):
    report = convert_masking(function, tmp_path)
    assert report.parity.passed
    assert any("rejects sizes that disagree" in note for note in report.parity.notes)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, mask: x * mask if x.shape[1] == mask.shape[1] else x,
        lambda x, mask: lenient(x, mask) * (2 if x.shape[1] > 30 else 1),
    ],
)
def test_a_branch_is_still_found_among_sizes_that_must_agree(tmp_path, function):
    with pytest.raises(MismatchError):
        convert_masking(function, tmp_path)


def test_sizes_that_disagree_must_not_give_other_results(tmp_path):
    def scaled(x, mask):
        if torch.compiler.is_exporting():
            torch._check(x.shape[1] == mask.shape[1])
        return x * (x.shape[1] - mask.shape[1] + 1) + mask.sum()

    with pytest.raises(MismatchError):
        convert_masking(scaled, tmp_path)
