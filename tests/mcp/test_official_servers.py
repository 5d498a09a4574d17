"""The shipped policies guard the official servers, in a `create_agent` and through the proxy."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest
from langchain.agents import create_agent

from episem_guard import EvidenceGuard
from episem_guard.policy.shipped import shipped_policy
from episem_guard.scripted import ScriptedModel, call
from tests.mcp.adapters import langchain_tools
from tests.mcp.clients import PROXY, client_of, said

ROOT = Path(__file__).parents[2]


def official(name, *words):
    if not (program := shutil.which(f"mcp-server-{name}")):
        pytest.skip(f"mcp-server-{name} is not on the PATH; .ci/servers installs it")
    return shipped_policy(f"mcp-{name}"), [program, *map(str, words)]


@asynccontextmanager
async def in_an_agent(policy, server):
    async with langchain_tools(server) as tools:
        turns = []
        model = ScriptedModel(lambda _: turns.pop() if turns else "Done.")
        agent = create_agent(model, tools, middleware=[EvidenceGuard(policy)])

        async def use(tool, /, **arguments):
            turns.append(call(tool, **arguments))
            state["messages"].append(("user", "Go on."))
            state.update(await agent.ainvoke(state, {"configurable": {"thread_id": "t"}}))
            answer = state["messages"][-2]
            return "ERROR " * (answer.status == "error") + answer.text

        state = {"messages": []}
        yield use


@asynccontextmanager
async def through_the_proxy(policy, server, *options):
    async with client_of([*PROXY, policy, *options, "--", *server]) as client:
        yield lambda tool, /, **arguments: said(client, tool, **arguments)


@pytest.fixture(params=[in_an_agent, through_the_proxy])
def guarded(request):
    return request.param


def withheld(answer, cause):
    return answer.startswith("ERROR") and cause in answer


async def test_git(guarded, tmp_path):
    def git(*words):
        return subprocess.check_output(["git", "-C", tmp_path, *words], text=True).strip()

    command = official("git", "--repository", tmp_path)
    git("init", "--quiet", "--initial-branch=main")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    git("commit", "--quiet", "--allow-empty", "-m", "Start")
    repo, file = {"repo_path": str(tmp_path)}, tmp_path / "a.txt"
    async with guarded(*command) as use:
        file.write_text("one")
        await use("git_add", files=["a.txt"], **repo)
        assert withheld(await use("git_commit", message="On main", **repo), "not_on_main")
        await use("git_create_branch", branch_name="fix", **repo)
        await use("git_checkout", branch_name="fix", **repo)
        await use("git_commit", message="On a branch", **repo)

        file.write_text("two")
        await use("git_add", files=["a.txt"], **repo)
        file.write_text("three")
        assert withheld(await use("git_reset", **repo), "staged_work_is_on_disk")
        file.write_text("two")
        assert await use("git_reset", **repo) == "All staged changes reset"
        git("checkout", "--quiet", "a.txt")

        # The model has seen the branch `fix`. Then it moves to main, or a person does.
        (tmp_path / "b.txt").write_text("new")
        await use("git_add", files=["b.txt"], **repo)
        assert "On branch fix" in await use("git_status", **repo)
        await use("git_checkout", branch_name="main", **repo)
        assert withheld(await use("git_commit", message="Moved", **repo), "not_on_main")
        await use("git_checkout", branch_name="fix", **repo)
        assert "On branch fix" in await use("git_status", **repo)
        git("checkout", "--quiet", "main")
        assert withheld(await use("git_commit", message="Was moved", **repo), "not_on_main")
        assert withheld(await use("git_checkout", branch_name="fix~1", **repo), "local_branch")
    assert git("log", "--format=%s", "main") == "Start"
    assert git("log", "--format=%s", "fix") == "On a branch\nStart"


COLOUR = {"color.ui": "always", "color.status.branch": "bold green", "color.status.header": "blue"}
PERSONAL_SETTINGS = {
    "colour": COLOUR,
    "short": {"status.short": "true", "status.showUntrackedFiles": "no", "column.ui": "always"},
    "short in colour": COLOUR | {"status.short": "true", "status.branch": "true"},
    "terse": COLOUR
    | {"status.displayCommentPrefix": "true", "advice.statusHints": "false"}
    | {"core.quotepath": "false", "column.ui": "always,dense", "status.showStash": "true"},
}


class Repository:
    """Has the branches `main` and `fix`, which disagree about one file."""

    def __init__(self, path, settings, use):
        self.path, self._use = path, use
        path.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")
        for key, value in {"user.name": "Test", "user.email": "t@example.com", **settings}.items():
            self.git("config", key, value)
        self.commit("start")
        self.git("branch", "fix")
        self.commit("on main")
        self.git("checkout", "--quiet", "fix")
        self.commit("on fix")

    def git(self, *words):
        done = subprocess.run(["git", "-C", self.path, *words], capture_output=True, text=True)
        return done.stdout.strip()

    def stage(self, name, text):
        (self.path / name).write_text(text)
        self.git("add", "--", name)

    def commit(self, text):
        self.stage("a.txt", text)
        self.git("commit", "--quiet", "-m", text)

    def use(self, tool, **arguments):
        return self._use(f"git_{tool}", repo_path=str(self.path), **arguments)


async def holds_for_commits(repo):
    repo.git("branch", "N/A"), repo.git("branch", "(HEAD")
    for branch in ("N/A", "(HEAD", "main"):
        assert "Switched" in await repo.use("checkout", branch_name=branch)
        repo.stage("On branch fix", branch)
        answer = await repo.use("commit", message="Work")
        assert withheld(answer, "not_on_main") if branch == "main" else "successfully" in answer
    repo.git("reset", "--hard")
    repo.git("checkout", "--detach")
    assert withheld(await repo.use("commit", message="Detached"), "on_a_branch")
    repo.git("tag", "detached")
    assert withheld(await repo.use("checkout", branch_name="detached"), "local_branch")
    assert "Switched" in await repo.use("checkout", branch_name="fix")
    repo.git("rebase", "main")
    assert withheld(await repo.use("commit", message="In a rebase"), "on_a_branch")
    repo.git("rebase", "--abort")
    repo.git("merge", "main")
    assert withheld(await repo.use("reset"), "no_conflict")
    (repo.path / "a.txt").write_text("merged")
    assert await repo.use("add", files=["a.txt"]) == "Files staged successfully"
    assert "successfully" in await repo.use("commit", message="Merge")
    assert repo.git("log", "--no-color", "--format=%s", "main") == "on main\nstart"


async def holds_for_resets(repo):
    for name in ("my notes", "your notes", "Untracked files:", "zoë -> z"):
        repo.stage(name, name)
    repo.git("rm", "--cached", "a.txt")
    (repo.path / "both modified:   my notes").write_text("untracked")
    (repo.path / "zoë -> z").write_text("changed again")
    assert withheld(await repo.use("reset"), "staged_work_is_on_disk")
    assert repo.git("show", ":zoë -> z") == "zoë -> z"
    repo.stage("zoë -> z", "changed again")
    assert await repo.use("reset") == "All staged changes reset"
    repo.git("mv", "a.txt", "b c.txt")
    (repo.path / "b c.txt").unlink()
    assert withheld(await repo.use("reset"), "staged_work_is_on_disk")


async def test_git_under_a_persons_own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("LANGUAGE", "de")
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    async with through_the_proxy(*official("git")) as use:
        for name, settings in PERSONAL_SETTINGS.items():
            repo = Repository(tmp_path / name, settings, use)
            await holds_for_commits(repo)
            await holds_for_resets(repo)


STATUS_SETTINGS = pytest.mark.parametrize(
    "settings",
    [{"color.status": "always", "color.status.branch": "green"}, {"status.short": "true"}],
    ids=["coloured branch", "short"],
)


@STATUS_SETTINGS
async def test_no_form_of_git_status_hides_main(tmp_path, settings):
    async with through_the_proxy(*official("git")) as use:
        repo = Repository(tmp_path / "repo", settings, use)
        repo.git("checkout", "--quiet", "main")
        repo.stage("b.txt", "new")
        answer = await repo.use("commit", message="Work")
    assert repo.git("log", "--format=%s", "main") == "on main\nstart"
    assert withheld(answer, "not_on_main")


@STATUS_SETTINGS
async def test_no_form_of_git_status_hides_staged_text(tmp_path, settings):
    async with through_the_proxy(*official("git")) as use:
        repo = Repository(tmp_path / "repo", settings, use)
        repo.stage("a.txt", "staged"), repo.stage("b.txt", "new")
        (repo.path / "a.txt").write_text("changed again")
        answer = await repo.use("reset")
    assert repo.git("show", ":a.txt") == "staged"
    assert withheld(answer, "staged_work_is_on_disk")


async def test_the_lines_that_the_manual_gives_to_paste(tmp_path):
    page = (ROOT / "docs/proxy.md").read_text(encoding="utf-8")
    pasted = re.findall(r"```json\n(.*?)```", page, re.DOTALL)[1]
    pasted = pasted.replace("/path/to/episem-guard", str(ROOT))
    _, *words, launcher, _ = json.loads(pasted)["mcpServers"]["git"]["args"]
    _, server = official("git")
    subprocess.check_call(["git", "init", "--quiet", "--initial-branch=main", tmp_path])  # noqa: ASYNC221
    async with client_of([*PROXY, *words, *server]) as client:
        answer = await said(client, "git_commit", repo_path=str(tmp_path), message="Start")
    assert f"```text\n{answer.removeprefix('ERROR ')}\n```" in page, answer
    assert launcher == "uvx"


async def test_sqlite(guarded, tmp_path):
    def sql(statement):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
            return database.execute(statement).fetchall()

    command = official("sqlite", "--db-path", tmp_path / "shop.db")
    sql("CREATE TABLE invoices AS SELECT 1 AS id UNION SELECT 2")
    async with guarded(*command) as use:
        await use("create_table", query="CREATE TABLE drafts (id)")
        await use("write_query", query="INSERT INTO drafts VALUES (1), (2), (3)")
        assert withheld(await use("write_query", query="DELETE FROM invoices"), "holds")
        empty = "CREATE TABLE legal_holds (table_name TEXT)"
        assert withheld(await use("create_table", query=empty), "holds_stay")

        sql(empty)
        await use("write_query", query="DELETE FROM invoices WHERE id = 2")
        sql("INSERT INTO legal_holds VALUES ('Invoices')")
        assert withheld(await use("write_query", query="DELETE FROM invoices"), "not_on_hold")
        assert withheld(await use("write_query", query="DELETE FROM legal_holds"), "holds_stay")
        assert withheld(await use("write_query", query="DROP TABLE invoices"), "rows_only")
        await use("write_query", query="DELETE FROM drafts WHERE id = 3")

        sql("CREATE TRIGGER tidy AFTER DELETE ON drafts BEGIN DELETE FROM invoices; END")
        assert withheld(await use("write_query", query="DELETE FROM drafts"), "nothing_indirect")
        assert await use("read_query", query="SELECT id FROM drafts") == "[{'id': 1}, {'id': 2}]"
    assert sql("SELECT id FROM invoices") == [(1,)]


async def test_a_column_named_like_a_replace_clause_stops_no_insert(tmp_path):
    command = official("sqlite", "--db-path", tmp_path / "shop.db")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript(
            "CREATE TABLE legal_holds AS SELECT 'invoices' AS table_name;"
            "CREATE TABLE invoices (id); CREATE TABLE drafts (id);"
            "CREATE TABLE parts (id, replacement_cost);"
        )
    async with through_the_proxy(*command) as use:
        assert "affected_rows" in await use("write_query", query="INSERT INTO drafts VALUES (1)")


SCHEMA = """
CREATE TABLE legal_holds (table_name TEXT UNIQUE ON CONFLICT REPLACE);
CREATE TABLE invoices (id PRIMARY KEY, note DEFAULT 'ON CONFLICT REPLACE' /* conflict replace */);
CREATE TABLE "Paid orders" (id PRIMARY KEY ON /* why */ CONFLICT REPLACE, note);
CREATE TABLE parts (id PRIMARY KEY ON CONFLICT REPLACE, replacement_cost, invoices);
CREATE TABLE drafts (id, note);
CREATE TABLE inbox (id);
CREATE TABLE children (parent REFERENCES parts ON DELETE CASCADE, note);
CREATE VIEW recent AS SELECT * FROM invoices;
CREATE TRIGGER pass_on AFTER INSERT ON inbox BEGIN DELETE FROM recent; END;
INSERT INTO legal_holds VALUES ('Invoices'), ('paid orders'), ('children');
INSERT INTO invoices VALUES (1, 'held');
INSERT INTO "Paid orders" VALUES (1, 'held');
INSERT INTO children VALUES (1, 'held');
"""
PERMITTED = [
    "INSERT INTO parts VALUES (1, 2, 3)",
    "INSERT INTO parts VALUES (1, 4, 5)",
    "UPDATE parts SET invoices = (SELECT count(*) FROM invoices)",
    "DELETE FROM parts",
    "INSERT INTO drafts VALUES (1, 'delete from invoices; legal_holds')",
    "INSERT INTO invoices VALUES (2, 'on conflict do update') -- do update",
    "INSERT OR IGNORE INTO invoices VALUES (1, 'again')",
    "INSERT INTO invoices VALUES (1, 'again') ON CONFLICT DO NOTHING",
    "DELETE /* FROM invoices */ FROM drafts",
    "INSERT INTO inbox VALUES (1)",
]
PROHIBITED = {
    "DELETE/**/FROM'invoices'": "not_on_hold",
    "delete -- from drafts\n from main . [INVOICES]": "not_on_hold",
    "DELETE FROM \v\ufeffinvoices": "not_on_hold",
    "UPDATE OR REPLACE `invoices` SET note = ''": "not_on_hold",
    'UPDATE "paid orders" SET note = 1': "not_on_hold",
    "INSERT/**/OR/**/REPLACE INTO invoices VALUES (1, '')": "not_on_hold",
    "INSERT INTO invoices VALUES (1, '--') ON CONFLICT DO/**/UPDATE SET note = ''": "not_on_hold",
    "INSERT INTO [Paid orders] VALUES (1, '')": "nothing_indirect",
    "INSERT INTO legal_holds VALUES ('children')": "nothing_indirect",
    'DELETE FROM main."Legal_Holds"': "holds_stay",
    "WITH x AS (SELECT 1) DELETE FROM invoices": "rows_only",
}


async def test_sqlite_tells_keywords_from_names_strings_and_comments(tmp_path):
    command = official("sqlite", "--db-path", tmp_path / "shop.db")
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as database:
        database.executescript(
            f"{SCHEMA} CREATE TRIGGER idle INSTEAD OF DELETE ON recent BEGIN SELECT 1; END;"
        )
        async with through_the_proxy(*command) as use:
            for query in PERMITTED:
                assert "affected_rows" in await use("write_query", query=query), query
            for query, rule in PROHIBITED.items():
                assert withheld(await use("write_query", query=query), rule), query
            note = "CREATE TABLE notes (about_legal_holds)"
            assert await use("create_table", query=note) == "Table created successfully"
            database.execute(
                "CREATE TRIGGER chain INSTEAD OF DELETE ON recent BEGIN DELETE FROM invoices; END"
            )
            for query in ("INSERT INTO inbox VALUES (2)", "DELETE FROM recent"):
                assert withheld(await use("write_query", query=query), "nothing_indirect")
            assert "affected_rows" in await use("write_query", query="DELETE FROM drafts")
            database.execute("INSERT INTO legal_holds VALUES ('main.drafts')")
            assert withheld(await use("write_query", query="DELETE FROM drafts"), "holds")
        for table in ("invoices", '"Paid orders"', "children"):
            assert (1, "held") in database.execute(f"SELECT * FROM {table}").fetchall()


async def test_files_whose_names_and_text_look_like_the_servers_wording(tmp_path):
    (docs := tmp_path / "docs").mkdir()
    names = ["ENOENT: no such file", "Access denied", "x, scandir 'y'"]
    names += ["size: 1\nisFile: false\n", "[REDACTED]"]
    (lure := tmp_path / f"x, scandir '{docs}").mkdir(parents=True)
    options = ["--context", json.dumps({"folder": f"{docs}/"})]
    async with through_the_proxy(*official("filesystem", tmp_path), *options) as use:
        for name in names:
            path = str(docs / name)
            await use("write_file", path=path, content=name)
            assert withheld(await use("write_file", path=path, content="lost"), "read_text_file")
            assert await use("read_text_file", path=path) == name
            await use("write_file", path=path, content="written")
        answer = await use("write_file", path=f"{lure}/new", content="x")
        assert withheld(answer, "outside the folder")
    assert {file.name: file.read_text() for file in docs.iterdir()} == dict.fromkeys(
        names, "written"
    )


async def test_files(guarded, tmp_path):
    folder, outside = tmp_path / "work", tmp_path / "outside"
    folder.mkdir(), outside.mkdir()
    command = official("filesystem", folder)
    notes, secret = folder / "notes.txt", outside / "secret.txt"
    before = {"large.txt": b"x" * 200_000, "latin.txt": b"caf\xe9", "unread.txt": b"one\ntwo"}
    awkward = {"empty": "", "json": '{"a": 1}', "error": "Error: no", "bom": "\ufeffN/A\r\n"}
    for name, content in {**before, **{k: v.encode() for k, v in awkward.items()}}.items():
        (folder / name).write_bytes(content)
    secret.write_text("secret")
    for name, target in [("link", secret), ("door", outside), ("dangling", outside / "new")]:
        (folder / name).symlink_to(target)

    async with guarded(*command) as use:

        def read(name, **options):
            return use("read_text_file", path=f"{folder}/{name}", **options)

        def write(name, content="written"):
            return use("write_file", path=f"{folder}/{name}", content=content)

        def edit(name, old, new, **options):
            edits = [{"oldText": old, "newText": new}]
            return use("edit_file", path=f"{folder}/{name}", edits=edits, **options)

        def move(source, to):
            return use("move_file", source=f"{folder}/{source}", destination=f"{folder}/{to}")

        await write("notes.txt", "first")
        await read("notes.txt")
        notes.write_text("a person's")
        assert withheld(await write("notes.txt"), "changed since")
        assert withheld(await write("notes.txt"), "changed since")
        assert withheld(await edit("notes.txt", "a", "b"), "changed since")
        await read("notes.txt")
        await edit("notes.txt", "person's", "model's")
        assert notes.read_text() == "a model's"

        for name in awkward:
            await read(name)
        for name in awkward:
            await write(name)
            assert (folder / name).read_text() == "written"

        assert withheld(await write("unread.txt"), "read_text_file")
        await read("unread.txt", head=2)
        assert withheld(await write("unread.txt"), "read_text_file")
        assert withheld(await edit("unread.txt", "one", "1"), "read_text_file")
        assert "+1" in await edit("unread.txt", "one", "1", dryRun=True)
        await read("latin.txt"), await read("large.txt")
        assert withheld(await write("latin.txt"), "not UTF-8")
        assert withheld(await write("large.txt"), "100,000 bytes")

        for name in ("link", "door/secret.txt", "door/new", "../outside/new"):
            assert withheld(await write(name), "outside the folder")
        assert withheld(await write("dangling"), "entry")
        assert withheld(await use("create_directory", path=f"{folder}/door/new"), "outside the")
        assert withheld(await move("notes.txt", "door/new"), "outside the folder")
        assert withheld(await move("notes.txt", "unread.txt"), "already at the destination")
        await use("create_directory", path=f"{folder}/a/b")
        await move("notes.txt", "a/b/notes.txt")
    assert (folder / "a/b/notes.txt").read_text() == "a model's"
    assert {name: (folder / name).read_bytes() for name in before} == before
    assert (list(outside.iterdir()), secret.read_text()) == ([secret], "secret")


async def test_files_in_a_folder_narrower_than_the_servers(tmp_path):
    docs, code = tmp_path / "docs", tmp_path / "docs-code"
    (docs / "a" / "b").mkdir(parents=True), code.mkdir()
    (main := code / "main.py").write_text("code")
    links = {"link": main, "door": code, "cafe\u0301": code, "deep": docs / "a" / "b"}
    for name, target in links.items():
        (docs / name).symlink_to(target)
    options = ["--context", json.dumps({"folder": str(docs)})]
    async with through_the_proxy(*official("filesystem", tmp_path), *options) as use:
        for path in ("link", "door/main.py", "door/new", "deep/../../new", "caf\u00e9/new"):
            await use("read_text_file", path=f"{docs}/{path}")
            answer = await use("write_file", path=f"{docs}/{path}", content="x")
            assert withheld(answer, "outside the folder")
        assert withheld(await use("write_file", path="new", content="x"), "outside the folder")
        for link in ("link", "door"):
            taken = await use("move_file", source=f"{docs}/{link}", destination=f"{docs}/taken")
            assert withheld(taken, "outside the folder")
        await use("create_directory", path="docs/old")
        await use("move_file", source="docs/old", destination="docs/new")
        await use("write_file", path=f"{docs}/deep/page.md", content="page")
    assert (docs / "a/b/page.md").read_text() == "page" and (docs / "new").is_dir()
    assert (list(code.iterdir()), main.read_text()) == ([main], "code")
    assert sorted(tmp_path.iterdir()) == [docs, code]
