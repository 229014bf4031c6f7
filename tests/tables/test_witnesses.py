"""Adding one user never changes the columns of a run, or their types."""

import json

import pytest

SUM = "--user-col user --bounds 0:100 --alpha 1000 --model user-cdp --seed 1 --format json"
PAY = "user,pay,extra\n" + "".join(f"u{user},50,\n" for user in range(40))


def totals(outcome):
    return {each["name"]: round(each["estimate"], -2) for each in outcome.json["estimates"]}


@pytest.mark.parametrize("cell", ["", "17", "yes", "NA", "$5"])
def test_a_blank_column_is_one_of_numbers(cli, save, cell):
    assert totals(cli("sum", save(PAY + f"new,0,{cell}\n"), SUM)) == {"pay": 2000, "extra": 0}


@pytest.mark.parametrize("cell", ["private", "2024-01-31", "1:30:00"])
def test_it_takes_two_users_to_leave_a_column_out(cli, save, cell):
    alone = PAY + f"7,0,{cell}\n7.0,0,{cell}\n" * 20
    refused = cli("sum", save(alone), SUM)
    assert (refused.status, cell in refused.err) == (1, False)
    assert "line 42, column 'extra': only one user" in refused.err
    assert totals(cli("sum", save(alone), SUM, "--value-col pay")) == {"pay": 2000}
    second = save(f"user,pay,extra\n8,0,{cell}\n", "more.csv")
    assert totals(cli("sum", save(alone), second, SUM)) == {"pay": 2000}


def test_one_users_text_does_not_hide_the_numbers_of_others(cli, save):
    content = PAY.replace("50,\n", "50,1\n") + "".join(f"new,0,word {row}\n" for row in range(99))
    assert cli("sum", save(content), SUM).status == 1


def test_one_users_file_does_not_bring_in_a_column(cli, save):
    others = save(PAY.replace("50,\n", "50,0:00:01\n"))
    assert totals(cli("sum", others, SUM)) == {"pay": 2000}
    refused = cli("sum", save("user,pay,extra\nnew,0,5\n", "own.csv"), others, SUM)
    assert (refused.status, "holds a duration" in refused.err) == (1, True)


def test_one_users_date_does_not_set_the_axis_of_a_curve(cli, save):
    flags = "--user-col user --time-col extra --bounds pay=0:100 --alpha 1000 --model user-cdp"
    refused = cli("curve", save(PAY + "new,0,2024-01-31\n"), flags)
    assert (refused.status, "only one user" in refused.err) == (1, True)


def test_one_json_row_neither_adds_nor_moves_a_column(cli, save):
    def summed(first, *flags):
        rows = [first, *({"user": user, "pay": 50, "tip": None} for user in range(40))]
        return cli("sum", save("\n".join(map(json.dumps, rows))), SUM, *flags)

    assert [*totals(summed({"tip": 1, "pay": 0, "user": "new"}))] == ["pay", "tip"]
    own_key = {"user": "new", "own": 1}
    assert "only one user has this key" in summed(own_key).err
    assert totals(summed(own_key, "--value-col pay")) == {"pay": 2000}
    assert "stands twice" in summed({"user": "new", "PAY": 1}, "--value-col PAY").err


@pytest.mark.parametrize(
    ("others", "own", "flags"),
    [("1.234", "2,5", "--value-col extra"), ("", "private", "")],
    ids=["decimal mark", "default columns"],
)
def test_two_spellings_of_one_id_are_one_witness(cli, save, others, own, flags):
    """Between semicolons, 1.000 is the id 1000."""
    content = "user;pay;extra\n" + "".join(f"u{user};50;{others}\n" for user in range(40))
    alike, spelled = (
        cli("sum", save(f"{content}1000;0;{own}\n{name};0;{own}\n"), SUM, flags)
        for name in ("1000", "1.000")
    )
    assert (alike.status, spelled.status) == (1, 1)
