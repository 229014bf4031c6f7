"""Numbers that are too long for Python to read or to spell."""

import pytest

import dpcli

DIGITS = "9" * 5000
PLAN = '[[statistic]]\nname = "n"\ncommand = "count"\n'


@pytest.mark.parametrize(
    "line",
    [
        f"weight = {DIGITS}",
        f"weight = 0x{DIGITS}",
        f"by = {{g = [0x{DIGITS}]}}",
        f"{DIGITS} = 1",
        f"[labels.g]\na = 0x{DIGITS}",
        f"cap{'.a' * 2000} = 1",
    ],
    ids=lambda line: line[:12],
)
def test_a_plan_is_refused_in_few_words(cli, save, line):
    refused = cli("report", save(PLAN + line, "plan.toml"), "absent.csv --user-col id --alpha 1")
    assert (refused.status, len(refused.err) < 400) == (2, True)


@pytest.mark.parametrize("flag", ["--seed ", "--bounds 0:", "--by g=1..", "--time-zone "])
def test_a_flag_is_refused_in_few_words(cli, save, flag):
    refused = cli("sum", save("id,g\n1,2\n"), "--user-col id --alpha 1", flag + DIGITS)
    assert (refused.status, len(refused.err) < 400) == (2, True)


@pytest.mark.parametrize("name", ["seed", "bounds", "by", "baseline", "epsilon"])
def test_a_keyword_is_refused(name):
    given = {"bounds": (0, 10**5000), "by": {"g": [10**5000]}}.get(name, 10**5000)
    with pytest.raises(dpcli.UsageError, match="thousands of digits"):
        dpcli.mean("absent.csv", user_col="id", **{name: given})
