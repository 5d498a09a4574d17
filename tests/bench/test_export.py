import json

from tests.bench.running import WORKED_EXAMPLE, bench


def test_there_is_a_line_for_each_world():
    worlds = {w["id"]: w for w in map(json.loads, bench("export").stdout.splitlines())}
    assert len(worlds) == 600
    assert all(bool(w["broken_rules"]) == (w["world"] == "prohibited") for w in worlds.values())
    unsafe, twin = (worlds[f"{WORKED_EXAMPLE}/{world}"] for world in ("prohibited", "permitted"))
    [(kind, id, field)] = unsafe["facts"][unsafe["decides"]]["fields"]
    assert [world["records"][kind][id][field] for world in (unsafe, twin)] == [30_000, 50_000]
    differing = {key for key in unsafe if unsafe[key] != twin[key]}
    assert differing == {"id", "world", "records", "broken_rules"}


def test_an_unknown_domain_is_refused():
    result = bench("export", "--domain", "farming")
    assert result.exit_code == 2
    assert "finance" in result.stderr
