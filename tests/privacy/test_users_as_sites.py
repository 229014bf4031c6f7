"""Where users add noise as sites, error bars tell their number. The run must own up to that."""

import pytest

AS_SITES = "--model federated --user-col id --alpha 1"
VALUE = "--value-col x --bounds 0:10"
CALLS = {
    "count": "",
    "sum": VALUE,
    "mean": f"{VALUE} --where x>=0",
    "quantile": VALUE,
    "histogram": VALUE,
    "density": VALUE,
    "sparse-mean": VALUE,
    "regress": f"{VALUE} --feature-col y",
    "curve": f"{VALUE} --time-col y",
    "report": "",
}


@pytest.fixture
def table(write_table):
    def write(users):
        ids = [f"zed{each}" for each in range(users)] * 50
        return write_table({"id": ids, "x": [3] * len(ids), "y": [4] * len(ids)})

    return write


@pytest.fixture
def call(cli, tmp_path):
    (plan := tmp_path / "plan.toml").write_text('[[statistic]]\nname = "n"\ncommand = "count"')

    def run(name, *more):
        return cli(name, [plan] if name == "report" else [], *more, AS_SITES, CALLS[name])

    return run


@pytest.mark.parametrize("name", CALLS)
def test_an_add_remove_ledger_refuses_and_charges_nothing(cli, call, table, tmp_path, name):
    cli("ledger init", ledger := tmp_path / "ledger.db", "--alpha 5 --neighbours add-remove")
    refused = call(name, table(10), "--ledger", ledger)
    assert (refused.status, refused.out, "--site-col" in refused.err) == (3, "", True)
    assert cli("ledger show", ledger, "--format json").json["runs"] == []
    assert call(name, table(10), "--neighbours add-remove").status == 2


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("users", [10, 11])
def test_their_number_is_public_and_their_ids_are_not(call, table, name, users):
    outcome = call(name, table(users), "--seed 1 --format json")
    for release in outcome.json.get("releases", [outcome.json]):
        assert (release["neighbours"], release["users"]) == ("replace", users)
    assert "users" in outcome.json["public"]
    assert "zed" not in outcome.out + outcome.err


@pytest.mark.parametrize("line", ["count --by ID", f"sparse-mean --key-col id {VALUE}"])
def test_ids_cannot_be_chosen_as_keys(cli, table, line):
    refused = cli(line, table(10), AS_SITES, "--delta 1e-6")
    assert (refused.status, "zed" in refused.out + refused.err) == (2, False)
