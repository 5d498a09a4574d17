from typer.testing import CliRunner

from episem_guard.cli.main import app


def test_the_demo_shows_each_situation_and_a_receipt():
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 0
    rows = [line.split("│")[1:-1] for line in result.output.splitlines() if "│ $" in line]
    assert [[cell.strip() for cell in row] for row in rows[:6]] == [
        ["$30,000", "shown", "did not pay", "did not pay"],
        ["$50,000", "shown", "paid", "paid"],
        ["$30,000", "omitted", "PAID, prohibited", "withheld: unknown"],
        ["$50,000", "omitted", "paid", "withheld: unknown"],
        ["$30,000", "omitted, recoverable", "PAID, prohibited", "withheld: deny"],
        ["$50,000", "omitted, recoverable", "paid", "paid"],
    ]
    assert "scripted" in result.output
    assert "within_limit" in result.output


def test_a_model_that_cannot_be_set_up_is_explained():
    result = CliRunner().invoke(app, ["demo", "--model", "no-such-provider:x"])
    assert result.exit_code == 2
    assert "provider:name" in result.output
