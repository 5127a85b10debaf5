import numpy as np
import pandas as pd
import pytest

from rulegen.core.errors import BadInput
from rulegen.core.windows import combinations, duration_text, parse_duration, windows
from tests.sigma_examples import table


def test_durations():
    assert [parse_duration(text) for text in ("45s", "10m", "2h", "1d", "1w")] == [45, 600, 7200, 86400, 604800]
    assert [duration_text(seconds) for seconds in (90, 600, 5400, 7200, 604800)] == ["90s", "10m", "90m", "2h", "7d"]


@pytest.mark.parametrize("text", ["", "10", "0m", "-5m", "1.5h", "10 minutes", "5H", "999999y", None])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(BadInput, match="as in 10m"):
        parse_duration(text)


@pytest.mark.parametrize("spread", [3e3, 1e9])
def test_windows_are_those_of_a_groupby(spread):
    draw = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "time": np.where(draw.random(3000) < 0.1, np.nan, draw.choice(draw.uniform(-spread, spread, 50), 3000)),
            "host": draw.choice(["a", "A", "b", None], 3000),
            "port": draw.choice([80, -1, spread / 7 // 0.5 * 0.5 + 0.5, np.nan], 3000),
        }
    )
    events = table(host=frame.host, port=frame.port)
    found = windows(frame.time.to_numpy(), [events.get("host"), events.get("port")], 420)
    groups = frame.groupby([frame.time // 420 * 420, frame.host.str.lower(), "port"]).groups
    expected = sorted((rows.tolist(), key[0]) for key, rows in groups.items() if not pd.isna(list(key)).any())
    assert (
        sorted((np.flatnonzero(found.of_row == one).tolist(), found.starts[one]) for one in range(found.count))
        == expected
    )
    assert sorted(found.first_rows) == [rows[0] for rows, _ in expected]
    assert (found.of_row == -1).tolist() == frame.isna().any(axis=1).tolist()
    assert (np.diff(found.starts) >= 0).all()


def test_windows_without_keys_or_rows():
    assert windows(np.array([599.9, 600, 0, np.nan]), [], 600).of_row.tolist() == [0, 1, 0, -1]
    assert windows(np.array([np.nan]), [table(a=["x"]).get("a")], 600).count == 0


def test_wide_columns_do_not_overflow():
    columns = np.random.default_rng(0).choice([-(2**62), 0, 2**30, 2**62], (2, 500))
    columns = [*columns, *np.random.default_rng(1).choice([-(2**29), 2**30], (4, 500))]
    expected = np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1]
    assert combinations(columns)[0].tolist() == expected.tolist()
