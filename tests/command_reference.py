"""Print docs/commands.md, from the commands' own help."""

import click

from mlincomplete.cli.main import mlinc

INTRODUCTION = """# Command reference

Generated from `--help` by `make reference`.

Data goes to standard output; notes, warnings and progress go to standard error. `-` names standard input or output.
Tables are drawn on a terminal, and are tab-separated lines elsewhere. The exit status is 0 on success, 1 for bad data
and 2 for bad usage. On Ctrl-C or a closed pipe a command removes its temporary files and is terminated by that signal.

A file's extension gives its format, and an output format that cannot be written is a usage error. Standard input is
ARFF unless `--input-format` says otherwise. Without an extension, a command that rewrites its input writes CSV for a
table (TSV for TSV) and ARFF for the rest. Reports are JSON if `-o` ends in `.json`, and CSV if it ends in `.csv`.
"""


def iterate_help_texts(command=mlinc, name="mlinc", parent=None):
    """Yield each command's full name and help text."""
    context = click.Context(command, parent, name, terminal_width=100, help_option_names=["-h", "--help"])
    yield context.command_path, command.get_help(context)
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from iterate_help_texts(command.get_command(context, child), child, context)


def render_page():
    return INTRODUCTION + "".join(f"\n## {name}\n\n```text\n{text}\n```\n" for name, text in iterate_help_texts())


if __name__ == "__main__":
    print(render_page(), end="")
