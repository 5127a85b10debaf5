"""What the fields of common log formats mean, and how they map to each other."""

from rulegen.core.schemas.catalog import load_schema, recognise, schema_names
from rulegen.core.schemas.mapping import map_field
from rulegen.core.schemas.model import FieldInfo, FieldMapping, Role, Schema, name_key

__all__ = [
    "FieldInfo",
    "FieldMapping",
    "Role",
    "Schema",
    "load_schema",
    "map_field",
    "name_key",
    "recognise",
    "schema_names",
]
