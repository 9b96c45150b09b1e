"""What `--help` says besides each option's own line."""

EXIT_CODES = """\
exit codes: 0 done, 1 the results differ, 2 bad or unsupported input,
            3 parity could not be checked, 4 a fault in modelport"""

GROUP_TITLES = {
    "reading": "reading the source",
    "preprocessing": "preprocessing that becomes part of the model",
    "writing": "writing the target",
    "compression": "float16, int8 and pruning",
    "examples": "your own data",
    "parity": "checking parity",
    "running": "running the model",
}

EXAMPLES = {
    "convert": [
        "deploy.prototxt net.caffemodel -o net.onnx",
        "net.onnx -o half.onnx --precision fp16",
        "net.onnx -o weights.safetensors",
    ],
    "transplant": [
        "net.caffemodel --into deploy.prototxt --dry-run",
        "net.caffemodel --into deploy.prototxt -o new.onnx --expect record.npz",
    ],
    "verify": [
        "deploy.prototxt net.caffemodel --against net.onnx",
        "net.onnx --expect record.npz",
    ],
    "record": ["deploy.prototxt net.caffemodel -o record.npz"],
    "inspect": ["deploy.prototxt net.caffemodel", "net.onnx --target caffe"],
    "run": [
        "net.onnx --data images.npy -o scores.npy",
        "net.onnx --data photos --resize 256 --pixel-range 0..1 --top-k 5 -o best.csv",
    ],
    "check": ["modelport.toml", "modelport.toml --jobs 1 --junit results.xml"],
}

NOT_LISTED = {("transplant", "layout")}
"""Options that a command knows only so as to say why they do not apply."""


def epilog(command: str) -> str:
    """Returns the end of a command's help."""
    examples = "".join(f"  modelport {command} {arguments}\n" for arguments in EXAMPLES[command])
    return f"examples:\n{examples}\n{EXIT_CODES}"
