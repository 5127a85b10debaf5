"""Some rows of some fields."""

from collections.abc import Iterable

import numpy as np

from rulegen.core.table import Numbers, Table, Texts


def subtable(table: Table, fields: Iterable[str], rows: np.ndarray) -> Table:
    """Text keeps only the values that these rows hold. Lists and absent fields are left out."""
    columns: dict[str, Numbers | Texts] = {}
    for field in fields:
        column = table.get(field)
        if isinstance(column, Numbers):
            columns[field] = Numbers(column.values[rows])
        elif isinstance(column, Texts):
            present, codes = np.unique(np.append(column.codes[rows], -1), return_inverse=True)
            columns[field] = Texts(codes[:-1] - 1, [column.values[code] for code in present[1:].tolist()])
    return Table(len(rows), columns)
