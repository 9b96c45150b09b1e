"""A report as JSON."""

import json
import math
from dataclasses import asdict
from typing import Any

from ..core.errors import ModelportError, UnsupportedError
from .report import Report


def as_json(report: Report | None, error: ModelportError | None = None) -> str:
    """Returns what `--json` prints for a report, an error, or both."""
    data: dict[str, Any] = {"ok": bool(report) and error is None, **(asdict(report) if report is not None else {})}
    if report is not None and report.parity and report.parity.fault:
        del data["parity"]["fault"]["picture"]  # thousands of numbers, of use to the eye alone
    if error is not None:
        data |= {"exit_code": error.exit_code, "error": str(error)}
    if isinstance(error, UnsupportedError):
        data["unsupported"] = [{"node": node, "op": op, "reason": reason} for node, op, reason, _ in error.problems]
    return json.dumps(_finite(data), indent=2, default=str)


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
