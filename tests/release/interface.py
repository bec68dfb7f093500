"""Describe the installed featwalk's public interface as plain data, to store or to compare."""

import inspect
import pkgutil

import typer.main
from command_line import app

PUBLIC_MODULES = [
    "featwalk",
    "featwalk.construction",
    "featwalk.envs",
    "featwalk.extend",
    "featwalk.objectives",
    "featwalk.rankings",
    "featwalk.searches",
]
PUBLIC_METHODS = ["fit", "partial_fit", "fit_transform", "transform", "get_feature_names_out"]


def public_callables():
    """The dotted names of the public functions and classes, and of the estimators' methods."""
    for module_name in PUBLIC_MODULES:
        module = pkgutil.resolve_name(module_name)
        for name in module.__all__:
            yield f"{module_name}.{name}"
            for method in PUBLIC_METHODS:
                if hasattr(getattr(module, name), method):
                    yield f"{module_name}.{name}.{method}"


def describe_signature(dotted_name):
    """The names that may be passed by position, in order, and the repr of every default."""
    by_position = []
    defaults = {}
    for name, parameter in inspect.signature(pkgutil.resolve_name(dotted_name)).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.kind != parameter.KEYWORD_ONLY:
            by_position.append(name)
        is_required = parameter.default is parameter.empty
        defaults[name] = "required" if is_required else repr(parameter.default)
    return {"by_position": by_position, "defaults": defaults}


def describe_commands():
    """For each command, its number of arguments, and its flags under each of their spellings."""
    described = {}
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        options = [each for each in command.params if each.param_type_name == "option"]
        described[name] = {
            "n_arguments": len(arguments),
            "n_required_arguments": sum(each.required for each in arguments),
            "flags": {
                spelling: _describe_option(option)
                for option in options
                for spelling in [*option.opts, *option.secondary_opts]
            },
        }
    return described


def _describe_option(option):
    # Where the code's default is None, the help names the value that then applies.
    default = option.show_default if isinstance(option.show_default, str) else option.default
    return {
        "takes_value": not option.is_flag,
        "repeatable": option.multiple,
        "required": option.required,
        "default": None if option.required or default is None else str(default),
    }
