"""`--public-data` refuses the private table, and tells no value in doing so."""

import gzip

import numpy as np
import polars as pl
import pytest

import dpcli

USERS = 200
RANDOM = np.random.default_rng(0)
PRIVATE = pl.DataFrame({"id": np.arange(2 * USERS) // 2, "x": RANDOM.normal(40, 2, 2 * USERS)})
OTHERS = PRIVATE.with_columns(x=RANDOM.normal(40, 2, 2 * USERS))
MODELS = pytest.mark.parametrize("model", ["user-cdp", "item-cdp", "user-ldp"])
RUN = {"user_col": "id", "value_col": "x", "bounds": (0, 100), "alpha": 1}
COPIES = {
    "same.csv": PRIVATE.write_csv,
    "packed.csv.gz": lambda path: path.write_bytes(gzip.compress(PRIVATE.write_csv().encode())),
    "reordered.csv": PRIVATE.reverse().select("x", "id").write_csv,
    "typed.parquet": PRIVATE.cast({"id": pl.Float64}).write_parquet,
    "lines.jsonl": PRIVATE.write_ndjson,
    "rounded.csv": PRIVATE.select(ID="id", x=pl.col("x").round(1), more=1).write_csv,
    "shortened.csv": PRIVATE[:-10].write_csv,
}


def is_refused(private, public, model="user-cdp", seed=0, **options):
    try:
        dpcli.mean(private, public_data=public, model=model, seed=seed, **RUN | options)
    except dpcli.UsageError as error:
        return "the private table itself" in str(error) or pytest.fail(str(error))
    return False


def with_first_cell(value, frame=PRIVATE):
    return frame.with_columns(x=pl.when(pl.int_range(pl.len()) == 0).then(value).otherwise("x"))


@MODELS
@pytest.mark.parametrize("name", COPIES)
def test_a_copy_is_refused_however_it_is_saved(cli, tmp_path, name, model):
    PRIVATE.write_csv(table := tmp_path / "private.csv")
    COPIES[name](copy := tmp_path / name)
    options = f"--model {model} --user-col id --value-col x --alpha 1 --public-data"
    refused = cli("mean", table, options, copy)
    assert (refused.status, refused.out) == (2, "")
    assert "the private table itself" in refused.err


@MODELS
def test_frames_and_one_of_several_files_are_refused(tmp_path, model):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    PRIVATE[:101].write_csv(files[0])
    PRIVATE[101:].write_csv(files[1])
    assert is_refused(PRIVATE, PRIVATE.reverse().lazy(), model)
    assert is_refused(files, PRIVATE, model)
    assert is_refused(files, PRIVATE[:101].reverse(), model)
    assert is_refused(PRIVATE, files, model)
    assert is_refused(files[1], files, model)


@pytest.mark.parametrize("command", ["quantile", "density"])
@pytest.mark.parametrize(("public", "said"), [(PRIVATE, "itself"), (PRIVATE[["x"]], "column 'id'")])
def test_so_it_is_in_other_commands_and_reports_at_no_cost(cli, tmp_path, command, public, said):
    cli("ledger init", ledger := tmp_path / "ledger.db", "--alpha 1")
    options = RUN | {"model": "user-cdp", "ledger": ledger}
    with pytest.raises(dpcli.UsageError, match=said):
        getattr(dpcli, command)(PRIVATE, public_data=public, **options)
    entry = {"name": "x", "command": command, "value_col": options.pop("value_col")}
    with pytest.raises(dpcli.UsageError, match=said):
        dpcli.report({"statistic": [entry | {"public_data": public}]}, PRIVATE, **options)
    assert cli("ledger show", ledger, "--format json").json["runs"] == []


def test_a_table_of_very_few_users_is_refused_too():
    few = PRIVATE.with_columns(pl.col("id") % 3)
    with pytest.raises(dpcli.UsageError, match="the private table itself"):
        dpcli.quantile(few, public_data=few.reverse(), model="user-cdp", **RUN)


@MODELS
@pytest.mark.parametrize("rows", [20, 370, 400])
def test_no_value_or_filter_sways_the_refusal(model, rows):
    """The public table guesses 41 for a cell. At 370 rows the random limit decides."""
    guess = with_first_cell(41.0)[:rows]
    for seed in range(3):
        tables = (with_first_cell(value) for value in (41.0, 7.0, None))
        assert len({is_refused(each, guess, model, seed, where="x>=30") for each in tables}) == 1


def test_one_more_user_barely_moves_the_chance_of_a_refusal():
    """Wherever the limit of one run lies, that of most others lies elsewhere."""
    public, seeds = PRIVATE[: 2 * 180], range(20)
    refusals = [
        sum(is_refused(PRIVATE[: 2 * users], public, seed=seed) for seed in seeds)
        for users in (189, 193, 194, 199)
    ]
    assert (refusals[0], refusals[-1]) == (len(seeds), 0)
    assert 4 <= refusals[2] <= refusals[1] <= 16


@MODELS
def test_other_people_who_are_numbered_alike_have_a_way_through(model):
    assert is_refused(PRIVATE, OTHERS, model)
    assert not is_refused(PRIVATE, OTHERS[:USERS], model)
    renamed = OTHERS.with_columns(id=pl.format("p{}", "id"))
    assert is_refused(PRIVATE, renamed, model) == (model == "item-cdp")


def test_a_reports_entries_share_one_limit():
    """With a limit each, twelve entries would be refused wherever one alone might be."""
    entry = {"command": "mean", "value_col": "x", "public_data": PRIVATE[: 2 * 180]}

    def refused(entries, seed):
        plan = {"statistic": [entry | {"name": f"x{each}"} for each in range(entries)]}
        try:
            dpcli.report(plan, PRIVATE[: 2 * 195], user_col="id", alpha=9, seed=seed, dry_run=True)
        except dpcli.UsageError:
            return True
        return False

    alone = [refused(1, seed) for seed in range(4)]
    assert not all(alone)
    assert [refused(12, seed) for seed in range(4)] == alone
