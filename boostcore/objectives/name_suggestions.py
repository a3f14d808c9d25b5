"""Errors for unknown objective and metric names. Other libraries' names give hints and are not aliases."""

import difflib
from collections.abc import Iterable, Mapping


def create_unknown_name_error(
    parameter: str, name: str, valid_names: Iterable[str], external_names: Mapping[str, str]
) -> ValueError:
    """Return the error for an unknown value of a parameter, with the closest valid name as a hint.

    Parameters
    ----------
    parameter : str
        The name of the parameter.
    name : str
        The value received, which may have a suffix such as "@10".
    valid_names : iterable of str
        The accepted values.
    external_names : mapping of str to str
        For a valid name, its lowercase names in other libraries, separated by spaces.

    Returns
    -------
    ValueError
    """
    valid_names = list(valid_names)
    native_names = {
        external_name: native_name
        for native_name, synonyms in external_names.items()
        for external_name in synonyms.split()
    }
    base_name, separator, depth = name.lower().partition("@")
    suffix = separator + depth
    # CatBoost appends options after a colon.
    external_name = base_name if base_name in native_names else base_name.partition(":")[0]
    if external_name in native_names:
        hint = f" In boostcore it is called {native_names[external_name] + suffix!r}."
    else:
        native_names |= {valid_name: valid_name for valid_name in valid_names}
        matches = difflib.get_close_matches(base_name, native_names, n=1)
        hint = f" Did you mean {native_names[matches[0]] + suffix!r}?" if matches else ""
    return ValueError(f"Unknown {parameter} {name!r}.{hint} The choices are {', '.join(valid_names)}.")
