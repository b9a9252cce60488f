"""Pickling a user's factory for a process that cannot import the place it came from."""

import io
import sys
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle


def pickle_by_value(thing: Any) -> bytes:
    """`thing` as a pickle that carries the code of whatever has no importable name."""
    with io.BytesIO() as file:
        pickler = _Pickler(file)
        try:
            pickler.dump(thing)
        finally:
            for module in pickler.carried:
                cloudpickle.unregister_pickle_by_value(module)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Cloudpickle carries `__main__`, but takes any other loaded module to be importable."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.carried: list[ModuleType] = []
        self._known = {"__main__", *cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | FunctionType | ModuleType):
            name = obj.__name__ if isinstance(obj, ModuleType) else obj.__module__
            if name in sys.modules and name not in self._known:
                self._known.add(name)
                if not _is_importable(name):
                    cloudpickle.register_pickle_by_value(sys.modules[name])
                    self.carried.append(sys.modules[name])
        return super().reducer_override(obj)


def _is_importable(name: str) -> bool:
    package = name.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)
