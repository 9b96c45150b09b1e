"""Writes docs/options.md from the declarations of the options. Run it after changing one."""

from itertools import groupby
from pathlib import Path

from modelport.core.options import Option, flag, options_of
from modelport.core.options.commands import COMMANDS
from modelport.core.options.groups import PYTHON_ONLY

PAGE = Path(__file__).resolve().parents[1] / "docs/options.md"

HEADER = """# Options

Each option is a flag, a keyword in Python and a key of `modelport.toml`: `--swap-rb` is `swap_rb`. One that
[would have no effect](commands.md#options-that-do-not-apply) is refused. `load` stands for `Predictor` too, and
`inspect` for `load_weights`. `scripts/list_options.py` writes this page.
"""


def row(option: Option) -> str:
    is_on = option.default is True
    usage = flag(f"no_{option.name}") if is_on else f"{flag(option.name)} {option.metavar}".strip()
    usage = f"{option.name}=" if option.metavar == PYTHON_ONLY else usage
    meaning = f"do not {option.help}" if is_on else option.help
    commands = ", ".join(command for command, names in COMMANDS.items() if option.name in names)
    cells = (f"`{usage}`", meaning[0].upper() + meaning[1:], commands)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def page_text() -> str:
    options = {name: option for command in COMMANDS for name, option in options_of(command).items()}
    groups = list(dict.fromkeys(option.group for option in options.values()))
    ordered = sorted(options.values(), key=lambda option: groups.index(option.group))
    return HEADER + "".join(
        f"\n## {group.title()}\n\n| Option | Meaning | Commands |\n|---|---|---|\n{''.join(map(row, members))}"
        for group, members in groupby(ordered, key=lambda option: option.group)
    )


if __name__ == "__main__":
    PAGE.write_text(page_text(), encoding="utf-8")
