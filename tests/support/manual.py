"""Follows a page of the manual from top to bottom, as a reader would in the folder of the example models."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

from .docs import ROOT, fenced

# These install packages, or take minutes. CI and other tests run the two scripts.
_NOT_RUN = ("pip install ", "python scripts/benchmark.py ", "scripts/demo.sh", "scripts/test.sh")
_OPENCV_PRELUDE = "import cv2\nimage = cv2.imread('photos/ring.png')\n"


class Reader:
    """Runs each fenced block by its language. A name after the language is the file that the block stands for."""

    def __init__(self, cli, request):
        self._cli, self._request = cli, request
        self._names, self._unused = {}, set()

    def follow(self, page):
        for language, name, text in fenced(page):
            if name.startswith("converters/"):
                assert text in (ROOT / name).read_text(encoding="utf-8"), f"{page} misquotes {name}"
            elif name:
                Path(name).write_text(text, encoding="utf-8")
                self._unused.add(name)
            else:
                assert hasattr(self, f"run_{language}"), f"{page} has a block that nothing runs:\n{text}"
                getattr(self, f"run_{language}")(text)
        assert not self._unused, f"no example of {page} reads these"

    def run_sh(self, text):
        for line in text.replace("\\\n", " ").splitlines():
            if line.startswith("python ../"):
                runpy.run_path(str(ROOT / "scripts/examples" / line.removeprefix("python ../")), run_name="__main__")
            elif not line.startswith(_NOT_RUN):
                outcome = self._command(line)
                assert outcome.code == 0, f"{line}\n{outcome.out}{outcome.err}"

    def run_console(self, text):
        """What is printed must be what is shown, but for the figures."""
        for session in text.split("$ ", 1)[1].split("\n$ "):
            line, _, shown = session.partition("\n")
            if line.startswith("python "):
                self.run_sh(line)
            else:
                outcome = self._command(line)
                assert _without_figures(outcome.out + outcome.err) == _without_figures(shown)
                assert outcome.code == (1 if "FAILED" in shown else 2 if shown.startswith("modelport:") else 0)

    def run_python(self, text):
        exec(text, self._names)

    def run_yaml(self, text):
        """Runs the steps of a workflow that call modelport, as its first job would."""
        lines = re.findall(r"run: (modelport .*)", text)
        assert lines
        self.run_sh(re.sub(r"\$\{\{ matrix\.\w+ }}", "1", "\n".join(lines)))

    def run_diff(self, text):
        """Runs the new side of a change to OpenCV code, in OpenCV 5."""
        code = "\n".join(line[2:] for line in text.splitlines() if not line.startswith("-"))
        subprocess.run([self._request.getfixturevalue("opencv5_python"), "-c", _OPENCV_PRELUDE + code], check=True)

    def run_text(self, text):
        assert "──" in text, "only a drawing may be plain text: show output in a console block, below its command"

    def _command(self, line):
        program, *arguments = shlex.split(line, comments=True)
        assert program == "modelport", f"nothing runs this line: {line}"
        self._unused -= {*arguments, *(["modelport.toml"] if arguments[0] == "check" else [])}
        return self._cli(*arguments)


def _without_figures(text):
    """Which input is the worst may differ from one processor to the next, too."""
    return re.sub(r"\d[\d.e+-]*", "0", re.sub(r"(, |\()with .*", "", text)).strip()
