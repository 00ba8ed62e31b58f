"""Conversion between an engine and the JSON manifest of a saved file, whose arrays are members of the archive.

Scalars and lists are plain JSON. Any other value is an object whose key is a type tag, such as `{"set": [1, 2]}`. An
engine has its kind or class name, its declared state by stored key, and any other attributes by name.
"""

from dataclasses import fields
from typing import Any
from zipfile import ZipFile

import numpy as np
from scipy import sparse

from recbook.core.cloning import get_uncached_attributes
from recbook.core.engine import Engine
from recbook.core.migrations import migrate_format_1
from recbook.core.npy_archive import ArchiveFile, LazyMatrix, write_array
from recbook.core.registry import UNLISTED_CLASS_PATHS, find_kind, get_engine_class, import_class
from recbook.core.state import DECLARED_CLASSES, get_state, get_state_keys, set_state
from recbook.data.attributes import to_object_array
from recbook.data.csr_index import CsrIndex
from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.errors import InputError

_SCALAR_TYPES = (bool, int, float, str, type(None))
# A record is stored once, by its dataclass fields, however many nested engines share it.
_RECORD_CLASSES = {"Ratings": Ratings, "Roster": IdMap}
# Cached properties of `Ratings` that are stored because each takes a pass over all ratings. A file may lack them.
_SUMMARIES = ("csr_index", "item_counts", "scale", "mean", "positive_rating")
# The stored key of each record attribute that has another name. Renaming a field or a summary needs an entry here.
_KEY_BY_ATTRIBUTE = {"csr_index": "layout", "positive_rating": "liked_rating", "entity_type": "noun"}
_ATTRIBUTE_BY_KEY = {key: name for name, key in _KEY_BY_ATTRIBUTE.items()}
# The stored key of each kind's matrix that is read by rows, so that `lazy=True` can leave it on disk.
_LAZY_KEYS = {"ease": "precision"}


class Encoder:
    """Converts values to JSON, and writes their arrays to `archive`."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.record_numbers: dict[int, int] = {}

    def encode(self, value: Any, name: str) -> Any:
        """Encode `value`, which is part of the attribute `name`."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, _SCALAR_TYPES):
            return value
        if isinstance(value, list):
            return [self.encode(element, name) for element in value]
        for tag, collection_type in (("layout", CsrIndex), ("tuple", tuple), ("set", set)):
            if isinstance(value, collection_type):
                return {tag: self.encode(list(value), name)}
        if isinstance(value, dict):
            return {"dict": self.encode([list(entry) for entry in value.items()], name)}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"objects": self.encode(value.tolist(), name)}
        if isinstance(value, np.ndarray | LazyMatrix):
            return {"array": write_array(self.archive, np.asarray(value))}
        if sparse.issparse(value):
            matrix = value.tocsr()
            return {"csr": self.encode([matrix.data, matrix.indices, matrix.indptr, matrix.shape], name)}
        if isinstance(value, Ratings | IdMap):
            return self._encode_record(value, name)
        if isinstance(value, Engine):
            return self._encode_engine(value)
        raise InputError(
            f"Can't save the attribute {name!r}: it must contain only numbers, strings, arrays, sparse matrices, "
            f"lists, tuples, sets, dicts and engines; got a {type(value).__name__}."
        )

    def _encode_record(self, record: Ratings | IdMap, name: str) -> dict[str, Any]:
        if id(record) in self.record_numbers:
            return {"again": self.record_numbers[id(record)]}
        number = self.record_numbers[id(record)] = len(self.record_numbers)
        class_tag, summary_names = ("Ratings", _SUMMARIES) if isinstance(record, Ratings) else ("Roster", ())
        field_values, summaries = (
            {_KEY_BY_ATTRIBUTE.get(attribute, attribute): getattr(record, attribute) for attribute in attributes}
            for attributes in ([field.name for field in fields(record)], summary_names)
        )
        encoded_fields = {key: self.encode(value, name) for key, value in field_values.items()}
        return {"record": [class_tag, number, encoded_fields], "summaries": self.encode(summaries, name)}

    def _encode_engine(self, engine: Engine) -> dict[str, Any]:
        declared_names = get_state_keys(type(engine))
        attributes = {
            name: self.encode(value, name)
            for name, value in get_uncached_attributes(type(engine), vars(engine)).items()
            if name not in declared_names
        }
        state = {key: self.encode(value, key) for key, value in get_state(engine).items()}
        return {"engine": [engine.kind, engine.is_built_in, attributes], "state": state}


class Decoder:
    """Reverses `Encoder`, for a manifest of any supported `format_version`."""

    def __init__(self, archive: ArchiveFile, format_version: int, *, lazy: bool) -> None:
        self.archive, self.format_version, self.is_lazy = archive, format_version, lazy
        self.records: dict[int, Ratings | IdMap] = {}

    def decode(self, value: Any, *, lazy: bool = False) -> Any:
        """Decode `value`. With `lazy`, a large matrix stays on disk."""
        match value:
            case list():
                return [element if isinstance(element, _SCALAR_TYPES) else self.decode(element) for element in value]
            case {"tuple": elements}:
                return tuple(self.decode(elements))
            case {"layout": elements}:
                return CsrIndex(*self.decode(elements))
            case {"set": elements}:
                return set(self.decode(elements))
            case {"dict": entries}:
                return dict(self.decode(entries))
            case {"objects": elements}:
                objects = self.decode(elements)
                has_tuples = isinstance(objects, list) and tuple in map(type, objects)
                return to_object_array(objects) if has_tuples else np.array(objects, dtype=object)
            case {"array": member_name}:
                return self.archive.read_array(member_name, lazy=lazy)
            case {"csr": components}:
                *arrays, shape = self.decode(components)
                return sparse.csr_array(tuple(arrays), shape=shape)
            case {"again": number}:
                return self.records[number]
            case {"record": [class_tag, number, encoded_fields]}:
                field_values = {key: self.decode(encoded) for key, encoded in encoded_fields.items()}
                record = self.records[number] = _RECORD_CLASSES[class_tag](**_rename_keys(field_values))
                vars(record).update(_rename_keys(self.decode(value.get("summaries", {}))))
                return record
            case {"engine": [kind, is_built_in, attributes]}:
                engine_class = get_engine_class(kind) if is_built_in else _find_engine_class(kind)
                return self._decode_engine(engine_class, attributes, value.get("state", {}))
        return value

    def _decode_engine(self, engine_class: type[Engine], attributes: dict[str, Any], state: dict[str, Any]) -> Engine:
        lazy_key = _LAZY_KEYS.get(find_kind(engine_class) or "") if self.is_lazy else None
        # The order is the encoder's, so a shared record is defined before its references.
        attributes = {name: self.decode(value, lazy=name == lazy_key) for name, value in attributes.items()}
        state = {key: self.decode(value, lazy=key == lazy_key) for key, value in state.items()}
        if self.format_version == 1:  # Format 1 has the state among the attributes.
            base_kind = next(filter(None, map(find_kind, engine_class.__mro__)), None)
            state = migrate_format_1(base_kind, attributes)
            state_keys = get_state_keys(engine_class).values()
            attributes = {name: value for name, value in attributes.items() if name not in state_keys}
        engine = object.__new__(engine_class)
        vars(engine).update(attributes)
        set_state(engine, state)
        return engine


def _rename_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {_ATTRIBUTE_BY_KEY.get(key, key): value for key, value in values.items()}


def _find_engine_class(name: str) -> type[Engine]:
    """Return the latest subclass of `Engine` called `name`. A file can import only from `UNLISTED_CLASS_PATHS`."""
    classes = [Engine]
    for engine_class in classes:
        classes.extend(engine_class.__subclasses__())
    # A user's class may have the name of a built-in class or of one of its bases, and takes precedence.
    built_in_classes = {base for engine_class in filter(find_kind, classes) for base in engine_class.__mro__}
    if matches := [match for match in classes if match.__name__ == name and match not in built_in_classes]:
        return max(reversed(matches), key=lambda match: match not in DECLARED_CLASSES)
    if name in UNLISTED_CLASS_PATHS:
        return import_class(UNLISTED_CLASS_PATHS[name])
    raise InputError(f"This file holds an engine of the class {name}. Define or import that class first.")
