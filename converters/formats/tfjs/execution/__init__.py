"""What also runs in the interpreter that `--reference-python` names, where modelport is not installed."""
