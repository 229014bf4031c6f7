"""A party has one id and one account, however a list or a file spells it."""

OPEN = "mean --value-col x --bounds 0:10 --alpha 1 --model user-ldp"


def test_a_party_answers_once_under_any_spelling(trial, write_table):
    ids = [f"{user}.0" for user in range(40)]
    table = write_table({"id": [*ids, *range(40)], "x": [5] * 80})
    trial.open(OPEN, ids)
    assert trial.read("study.json")["parties"] == sorted(map(str, range(40)))
    trial.finish(table)
    again = trial.another("again")
    again.open(OPEN, [f"+{user}" for user in range(40)])
    assert "left in the ledger" in again.answer(table).err
