"""Pickling a user's factory for a process that cannot import the place it came from."""

import io
import sys
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle


def pickle_by_value(value: Any) -> bytes:
    """`value` as a pickle that includes the code of whatever has no importable name."""
    with io.BytesIO() as file:
        pickler = _Pickler(file)
        try:
            pickler.dump(value)
        finally:
            for module in pickler.by_value:
                cloudpickle.unregister_pickle_by_value(module)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Cloudpickle includes `__main__`'s code, but assumes that other modules can be imported."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.by_value: list[ModuleType] = []
        self._seen = {"__main__", *cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType | ModuleType):
            name = obj.__name__ if isinstance(obj, ModuleType) else obj.__module__
            if name in sys.modules and name not in self._seen:
                self._seen.add(name)
                if not _is_importable(name):
                    cloudpickle.register_pickle_by_value(sys.modules[name])
                    self.by_value.append(sys.modules[name])
        return super().reducer_override(obj)


def _is_importable(name: str) -> bool:
    package = name.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)
