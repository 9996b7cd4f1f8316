"""The options that select a method, its settings and a decision rule, and the help section on methods."""

import functools
from collections.abc import Sequence
from dataclasses import fields
from typing import Any
lazy import ast

import click

from mlincomplete.cli.help_sections import SectionedCommand, SectionOption
from mlincomplete.cli.options import Callback, Decorator, Fraction, combine_decorators
from mlincomplete.methods.options import Option
from mlincomplete.methods.registry import DEFAULT_METHOD, LABEL_ONLY_METHODS, METHODS, get_all_options, get_method_class
from mlincomplete.support.parameters import format_flag
lazy from mlincomplete.model.config import Decision

_METHOD_SECTION = "Method options"
_SETTINGS_KEY = "mlincomplete.setting_options"


class MethodName(click.Choice[str]):
    """A built-in method, or `package.module:Name` for an external estimator."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names, case_sensitive=False)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return value if ":" in value else super().convert(value, param, ctx)

    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return f"{value!r} is not one of {', '.join(self.choices)}, or package.module:Name."


class _Assignment(click.ParamType[tuple[str, Any]]):
    """`NAME=VALUE`. VALUE is a Python literal, or true, false or none in any case; anything else is a string."""

    name = "assignment"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[str, Any]:
        name, separator, text = (part.strip() for part in value.partition("="))
        if not (separator and name.isidentifier()):
            self.fail(f"{value!r} is not NAME=VALUE, such as alpha=2.", param, ctx)
        try:
            return name, ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
        except ValueError, SyntaxError, TypeError:
            return name, text


class _SettingsPlaceholder(click.Option):
    """Marks the position of the methods' options among a command's parameters."""


class SettingsCommand(SectionedCommand):
    """A command that accepts every method's options. Its callback receives the given ones as a dictionary, `options`.

    Listing those options imports every method, so it is skipped if the arguments contain only the command's own flags.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own_flags = {flag for parameter in self.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        flags = {argument.partition("=")[0] for argument in args if argument.startswith("-") and argument != "-"}
        if flags <= own_flags and not ctx.resilient_parsing:  # shell completion needs every option
            ctx.meta[_SETTINGS_KEY] = []
        return super().parse_args(ctx, args)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        parameters: list[click.Parameter] = []
        for parameter in super().get_params(ctx):
            parameters += _get_setting_options(ctx) if isinstance(parameter, _SettingsPlaceholder) else [parameter]
        return parameters

    def invoke(self, ctx: click.Context) -> Any:
        values = {option.name: ctx.params.pop(option.name) for option in _get_setting_options(ctx)}
        options = {name: value for name, value in values.items() if value is not None}
        for name, value in ctx.params.pop("param"):
            if name in options:
                raise click.UsageError(f"the parameter {name} is given twice", ctx)
            options[name] = value
        ctx.params["options"] = options
        return super().invoke(ctx)


class FittingCommand(SettingsCommand):
    """A command whose help lists each available method, with that method's options and defaults."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        method_type = next((param.type for param in self.params if param.name in ("method", "methods")), None)
        names = method_type.choices if isinstance(method_type, click.Choice) else METHODS
        with formatter.section("Methods"):
            formatter.write_dl([(name, _format_method_help(name)) for name in names])
        super().format_epilog(ctx, formatter)


def _format_method_help(name: str) -> str:
    method_class = get_method_class(name)
    options = [
        format_flag(setting.metadata["option"].name)
        + ("" if setting.default is None or setting.default is False else f" {setting.default}")
        for setting in fields(method_class.settings_type)
    ]
    summary = (method_class.__doc__ or "").strip().partition("\n")[0]
    return summary + (f" Takes {', '.join(options)}." if options else "")


def _get_setting_options(ctx: click.Context) -> list[click.Option]:
    if _SETTINGS_KEY not in ctx.meta:
        ctx.meta[_SETTINGS_KEY] = [_make_click_option(option) for option in get_all_options().values()]
    return ctx.meta[_SETTINGS_KEY]


def _make_click_option(option: Option) -> click.Option:
    flags = [format_flag(option.name)]
    if option.kind is bool:
        return SectionOption(flags, section=_METHOD_SECTION, is_flag=True, default=None, help=option.help)
    value_type = click.Choice(option.kind) if isinstance(option.kind, tuple) else option.kind
    return SectionOption(flags, section=_METHOD_SECTION, type=value_type, help=option.help)


def add_setting_options(callback: Callback) -> Callback:
    """Add `--param` and every method's options to a SettingsCommand."""
    return combine_decorators(
        click.option(
            "--param",
            cls=SectionOption,
            section=_METHOD_SECTION,
            type=_Assignment(),
            metavar="NAME=VALUE",
            multiple=True,
            help="Parameter of a method that is named as package.module:Name.",
        ),
        click.option("--options", cls=_SettingsPlaceholder),
    )(callback)


def add_method_options(
    include_label_only: bool = False,
    help: str = f"Learning method, or package.module:Name.  [default: {DEFAULT_METHOD}]",
) -> Decorator:
    """Add `--method`, which is None unless given, and every method's options to a SettingsCommand."""
    choice = MethodName([*METHODS, *(LABEL_ONLY_METHODS if include_label_only else ())])
    return combine_decorators(click.option("--method", type=choice, metavar="NAME", help=help), add_setting_options)


def add_decision_options(callback: Callback) -> Callback:
    """Add `--optimize`, `--threshold` and `--top-k`. The callback receives them as one rule, `decision`."""

    @functools.wraps(callback)
    def call_with_decision(optimize: str | None, threshold: float | None, top_k: int | None, **parameters: Any) -> Any:
        return callback(decision=Decision(optimize, threshold, top_k), **parameters)

    return combine_decorators(
        click.option(
            "--optimize",
            type=click.Choice(["f1", "hamming"], case_sensitive=False),
            help="Maximise each row's expected F1, or threshold at 0.5 to minimise Hamming loss.",
        ),
        click.option("--threshold", type=Fraction(), metavar="P", help="Predict the labels that score at least P."),
        click.option("--top-k", type=click.IntRange(1), metavar="K", help="Predict the top K labels of each row."),
    )(call_with_decision)
