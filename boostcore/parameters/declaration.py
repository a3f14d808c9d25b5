"""One declaration per parameter, for the constructor, validation, documentation and command line."""

import functools
import textwrap
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar, dataclass_transform

from boostcore.parameters.external_names import describe_unknown_parameters
from boostcore.parameters.validators import MAX_COUNT, Validator

AUTO: Any = "auto"  # the default of a parameter whose value the library chooses

ClassT = TypeVar("ClassT", bound=type)


class ParameterDeclaration(NamedTuple):
    name: str
    default: Any
    validator: Validator
    doc: str


def parameter(*, default: Any, validator: Validator, doc: str, kw_only: bool = True) -> Any:
    """Declare a parameter in a class decorated with `parameters`, like `dataclasses.field`."""
    return field(
        default=default, kw_only=kw_only, metadata={"validator": validator, "doc": " ".join(doc.split())}
    )


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(parameter,))
def parameters(cls: ClassT) -> ClassT:
    """Add a keyword-only constructor to a class, and expand "{parameters}" in its docstring."""
    dataclass(kw_only=True, eq=False, repr=False)(cls)
    _add_name_hints(cls)
    if cls.__doc__ and "{parameters}" in cls.__doc__:
        entries = map(_format_docstring_entry, get_declarations(cls))
        head, _, tail = cls.__doc__.partition("{parameters}")
        indentation = head.rpartition("\n")[2]
        section = textwrap.indent("\n".join(["Parameters\n----------", *entries]), indentation)
        cls.__doc__ = head + section.lstrip() + tail
    return cls


def _add_name_hints(cls: Any) -> None:
    """Make the constructor's TypeError for an unknown parameter name the one to use instead."""
    initialize = cls.__init__
    valid_names = {declared.name for declared in fields(cls)}

    @functools.wraps(initialize)
    def check_and_initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        if unknown_names := [name for name in kwargs if name not in valid_names]:
            raise TypeError(describe_unknown_parameters(cls.__name__, unknown_names, valid_names))
        initialize(self, *args, **kwargs)

    cls.__init__ = check_and_initialize


def _format_docstring_entry(declaration: ParameterDeclaration) -> str:
    """Format one numpydoc entry. The type is never empty: parsers look for the default only after one."""
    name, default, validator, doc = declaration
    text = textwrap.indent(textwrap.fill(doc, 100), "    ")
    return f"{name} : {validator.description or 'object'}, default={default!r}\n{text}"


def get_declarations(class_or_instance: Any) -> list[ParameterDeclaration]:
    """Return the declared parameters, in the order of the constructor's signature."""
    return [
        ParameterDeclaration(declared.name, declared.default, **declared.metadata)
        for declared in fields(class_or_instance)
    ]


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == AUTO


def validate_parameters(estimator: Any) -> dict[str, Any]:
    """Validate each parameter separately, and return the values by name.

    Parameters
    ----------
    estimator : object
        An instance of a class decorated with `parameters`.

    Returns
    -------
    dict
        The value of every declared parameter. "auto" is not resolved. A float with an integral value,
        which hyperparameter samplers return, is converted to int if the parameter requires one.

    Raises
    ------
    ValueError
        For the first invalid value.
    """
    values = {}
    for declaration in get_declarations(estimator):
        value = getattr(estimator, declaration.name)
        if _is_integral_float(value) and not declaration.validator.is_valid(value):
            value = int(value) if declaration.validator.is_valid(int(value)) else value
        _validate_value(declaration, value)
        values[declaration.name] = value
    return values


def _is_integral_float(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer()


def _validate_value(declaration: ParameterDeclaration, value: Any) -> None:
    name, default, validator, _ = declaration
    if validator.is_valid(value) or (is_auto(default) and is_auto(value)):
        return
    # The description of such an integer parameter omits its upper bound.
    if isinstance(value, Integral) and int(value) > MAX_COUNT and "at least" in validator.description:
        raise ValueError(f"{name} must be at most {MAX_COUNT:,}; got {value!r}.")
    expected = validator.description + (' or "auto"' if is_auto(default) else "")
    raise ValueError(f"{name} must be {expected}; got {value!r}.")
