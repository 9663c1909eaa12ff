"""Import a library whose side effects can only be turned off by environment variables."""

import importlib
import os
from collections.abc import Mapping
from types import ModuleType


def import_under(name: str, variables: Mapping[str, str]) -> ModuleType:
    """Import the module with these variables set, and then put them back as they were."""
    before = {key: os.environ[key] for key in variables if key in os.environ}
    os.environ.update(variables)
    try:
        return importlib.import_module(name)
    finally:
        for key in variables:
            del os.environ[key]
        os.environ.update(before)
