"""One table in random dialects, and random damage."""

import csv
import gzip
import io
import random
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dpcli.core.errors import DpcliError, FileError
from dpcli.core.request import ReadOptions
from dpcli.tables.containers import store
from dpcli.tables.text_part import TextPart

seeded = settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
USERS = ["7", "007", "Zoë", 'O"Neil', "a,b", "c;d|e", "#1"]
NOTES = ["", "ok", '5" nail', "a, b; c", "two\nlines", '"', "tab\there"]
ROWS = st.lists(
    st.tuples(st.sampled_from(USERS), st.integers(-(10**7), 10**7), st.sampled_from(NOTES)),
    min_size=1,
    max_size=12,
)


@pytest.mark.slow
@seeded
@given(ROWS, st.randoms(use_true_random=True))
def test_any_dialect_gives_the_same_means(means, rows, rng):
    marks = str.maketrans(*rng.choice([("", ""), ("", "", ","), (",.", ".,"), (",.", " ,")]))
    order = rng.sample(range(3), 3)
    cells = [(user, f"{quarters / 4:,.2f}".translate(marks), note) for user, quarters, note in rows]
    buffer = io.StringIO()
    writer = csv.writer(
        buffer,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows(rng.choice([[], [["Export"], []], [["# made on Monday"]]]))
    header, trailing = ("User", "x", "note"), [""] * rng.randrange(2)
    for row in (header, *cells):
        writer.writerow([row[place] for place in order] + trailing)
        writer.writerows(rng.choice([[]] * 6 + [[[]], [[header[at] for at in order] + trailing]]))
    content = buffer.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    by_user = {user: [each / 4 for name, each, _ in rows if name == user] for user, _, _ in rows}

    found = means(rng.choice([bytes, gzip.compress])(content), rng.choice([92, 9000]))

    assert found == {user: sum(values) / len(values) for user, values in by_user.items()}


class SlowPart(TextPart):
    def _read_grid(self, *_):
        return None


def cells_of(path, reader):
    try:
        part = reader(store(path, ExitStack()), ReadOptions(separator=",", skip_rows=0))
        return [
            (int(line), [cell or "" for cell in cells])
            for batch in part.batches(range(2))
            for line, *cells in zip(batch.lines, *batch.columns.values(), strict=True)
        ]
    except FileError as error:
        return str(error)


@pytest.mark.slow
def test_polars_is_trusted_only_where_it_agrees_with_the_slow_reader(save):
    rng, accepted = random.Random(0), 0
    pieces = [
        "a",
        "a",
        "1",
        "",
        "",
        '"q"',
        '"q"',
        '""',
        '"r,s"',
        '"t""u"',
        '"',
        'v"',
        ",",
        "\n",
        " ",
    ]
    for _ in range(200):
        rows = (",".join(rng.choices(pieces, k=2)) + rng.choice(["\n", "\r\n"]) for _ in range(3))
        path = save("x,y\n" + "".join(rows))
        quick = cells_of(path, TextPart)
        assert quick == cells_of(path, SlowPart), path.read_bytes()
        accepted += isinstance(quick, list)
    assert 40 < accepted < 190


@pytest.mark.slow
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_damage_gives_a_result_or_a_refusal_without_cells(means, pack):
    rng, outcomes = random.Random(0), set()
    rows = "".join(f'userhidden{index},{index}.5,"hidden, too"\n' for index in range(6))
    for _ in range(60):
        content = bytearray(pack(f"user,x,note\n{rows}".encode()))
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(content))
            content[start : start + rng.randrange(4)] = rng.choices(b'\0\r\n",;\xff\xc3 e', k=2)
        try:
            outcomes.add(type(means(bytes(content))))
        except DpcliError as error:
            outcomes.add(type(error))
            assert "hidden" not in str(error)  # noqa: PT017 - a result is fine too
    assert FileError in outcomes
