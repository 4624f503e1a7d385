import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from toolcrib.stores import postgres_sql
from toolcrib.stores.files import FileStore, read_log
from toolcrib.stores.postgres import PostgresStore
from toolcrib_actors.errors import (
    ConfigError,
    DamagedLogError,
    SessionBusyError,
    SessionNotFoundError,
    StoreError,
)
from toolcrib_actors.log.events import FORMAT, Prompted, SessionStarted

WRITE_FOREVER = """
import itertools, sys
from tests.runtime.test_stores import *
writer = globals()[sys.argv[1]](sys.argv[2]).open("s", create=True)
writer.append(log(1))
for seq in itertools.count(2):
    writer.append([prompt(seq)])
    print(seq, flush=True)
"""


def prompt(seq):
    return Prompted(seq=seq, content=({"type": "text", "text": f"é\0\n{seq}"},))


def log(length, owner=None):
    start = SessionStarted(seq=1, format=FORMAT, session_id="s", owner=owner)
    return [start, *map(prompt, range(2, length + 1))]


def write(store, session_id, events):
    with closing(store.open(session_id, create=True)) as writer:
        writer.append(events)


@pytest.fixture(params=[FileStore, PostgresStore])
def place(request, tmp_path):
    is_file = request.param is FileStore
    return request.param, str(tmp_path / "logs") if is_file else request.getfixturevalue("conninfo")


@pytest.fixture
def stores(place):
    kind, where = place
    with ExitStack() as stack:
        yield [kind(where) if kind is FileStore else stack.enter_context(kind(where)) for _ in "ab"]


def test_events_come_back_unchanged_from_any_cursor(stores):
    write(stores[0], "s", log(450))
    for after in (0, 200, 449, 450, 450, 999):
        assert list(stores[1].read("s", after)) == log(450)[after:]
    with closing(stores[0].open("s", create=False)) as writer:
        with pytest.raises(StoreError, match="needs event 451"):
            writer.append([prompt(450)])
        writer.append([prompt(451)])
    assert list(stores[1].read("s", 450)) == [prompt(451)]


def test_a_session_has_one_writer_and_is_not_deleted_under_it(stores):
    writer = stores[0].open("s", create=True)
    for store in stores:
        with pytest.raises(SessionBusyError):
            store.open("s", create=False)
        with pytest.raises(SessionBusyError):
            store.delete("s")
    writer.close()
    with pytest.raises(StoreError, match="closed"):
        writer.append(log(1))
    with pytest.raises(StoreError, match="already exists"):
        stores[1].open("s", create=True)
    stores[1].delete("s")
    with pytest.raises(SessionNotFoundError):
        list(stores[0].read("s"))
    with pytest.raises(SessionNotFoundError):
        stores[0].open("s", create=False)


def test_ids_cannot_name_other_places(stores):
    for session_id in ("", "..", "../x", "a/b", "a\n", "a\0", ".lock", "x" * 129):
        with pytest.raises(SessionNotFoundError, match="not a session id"):
            stores[0].open(session_id, create=True)


def test_sessions_are_listed_newest_first_and_by_owner(stores):
    write(stores[0], "a", log(3, "one"))
    write(stores[0], "b", log(1, "two"))
    assert [info.session_id for info in stores[1].sessions()] == ["b", "a"]
    assert [info.first_prompt for info in stores[1].sessions("one")] == ["é\0\n2"]


def test_open_sessions_hold_no_descriptor_each(stores):
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    with ExitStack() as stack:
        for number in range(200):
            stack.enter_context(closing(stores[0].open(f"s{number}", create=True)))
        assert len(os.listdir("/dev/fd")) < before + 20  # noqa: PTH208


def test_a_killed_writer_frees_its_session_and_loses_nothing(place, stores):
    command = [sys.executable, "-c", WRITE_FOREVER, place[0].__name__, place[1]]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        try:
            first = child.stdout.readline()
            with pytest.raises(SessionBusyError):
                stores[0].open("s", create=False)
        finally:
            child.kill()
        acknowledged = int((first + child.stdout.read()).split()[-1])
    while True:  # The database notices a moment later.
        try:
            writer = stores[0].open("s", create=False)
            break
        except SessionBusyError:
            time.sleep(0.01)
    with closing(writer):
        events = list(stores[0].read("s"))
        assert events[:acknowledged] == log(acknowledged)
        writer.append([prompt(len(events) + 1)])


def test_a_file_cut_at_any_byte_resumes(tmp_path):
    store = FileStore(tmp_path)
    write(store, "s", log(2))
    whole = store.path("s").read_bytes()
    assert store.path("s").stat().st_mode & 0o777 == 0o600
    for cut in range(len(whole)):
        store.path("s").write_bytes(whole[:cut])
        kept = whole[: cut + 1].count(b"\n")
        assert list(store.read("s")) == log(2)[:kept]
        with closing(store.open("s", create=False)) as writer:
            writer.append(log(3)[kept:])
        assert list(store.read("s")) == log(3)


def test_saved_logs_are_read_and_damage_names_its_line(tmp_path):
    store = FileStore(tmp_path)
    write(store, "s", log(3))
    lines = store.path("s").read_bytes().splitlines()
    store.path("s").write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(lines))
    assert list(read_log(store.path("s"))) == log(3)
    store.path("s").write_bytes(b"\n".join([lines[0], b"{", lines[2]]))
    with pytest.raises(DamagedLogError, match="line 2"):
        store.open("s", create=False)
    assert list(store.read("s", 2)) == [prompt(3)]
    assert [info.session_id for info in store.sessions()] == ["s"]
    store.delete("s")


def test_a_write_that_does_not_fit_leaves_the_log_valid(tmp_path):
    store = FileStore(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(store.open("s", create=True)) as writer:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(StoreError, match="free space"):
                writer.append(log(100))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        writer.append(log(2))
    assert list(store.read("s")) == log(2)


def test_after_a_database_crash_writers_go_on_unless_replaced(cluster, conninfo):
    with PostgresStore(conninfo) as first, PostgresStore(conninfo) as second:
        kept, lost = (first.open(name, create=True) for name in ("kept", "lost"))
        kept.append(log(2))
        lost.append(log(2))
        cluster.crash()
        cluster.start()
        second.open("lost", create=False)
        kept.append([prompt(3)])
        with pytest.raises(SessionBusyError):
            lost.append([prompt(3)])
        with pytest.raises(SessionBusyError):
            second.open("kept", create=False)
        assert [list(second.read(name)) for name in ("kept", "lost")] == [log(3), log(2)]


def test_a_statement_whose_answer_was_lost_takes_effect_once(conninfo, monkeypatch):
    with PostgresStore(conninfo) as store:
        attempt = store._attempt
        monkeypatch.setattr(store, "_attempt", lambda *call: [attempt(*call), attempt(*call)][1])
        write(store, "s", log(3))
        assert list(store.read("s")) == log(3)


def test_replicas_race_to_create_tables_and_refuse_newer_ones(conninfo, monkeypatch):
    def start(_):
        with PostgresStore(conninfo) as store:
            return store.sessions()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(start, range(4))) == [[]] * 4
    monkeypatch.setattr(postgres_sql, "_MIGRATIONS", ())
    with pytest.raises(StoreError, match="Upgrade"):
        start(0)


def test_errors_never_show_the_password(tmp_path):
    pytest.importorskip("psycopg")
    for template in ("host={} password=hunter2", "host={} password=a hunter2"):
        with pytest.raises((StoreError, ConfigError)) as caught:
            PostgresStore(template.format(tmp_path), retry_seconds=0).sessions()
        assert "hunter2" not in f"{caught.value} {caught.value.__context__}"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems lack descriptor locks")
def test_a_session_stays_locked_when_this_process_reads_the_lock_file(tmp_path):
    program = "import sys, toolcrib.stores.files as f; f.FileStore(sys.argv[1]).delete('s')"
    with closing(FileStore(tmp_path).open("s", create=True)):
        (tmp_path / ".lock").read_bytes()
        other = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True)
    assert b"SessionBusyError" in other.stderr


def test_a_wrong_password_is_not_retried(cluster, conninfo, monkeypatch):
    import psycopg

    rules = Path(cluster.folder, "data", "pg_hba.conf")
    rules.write_text("local all guarded scram-sha-256\n" + rules.read_text())
    with psycopg.connect(conninfo, autocommit=True) as connection:
        connection.execute("CREATE ROLE guarded LOGIN PASSWORD 'right'")
    cluster.crash()
    cluster.start()
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("it waited to try again"))
    with (
        PostgresStore(f"{conninfo} user=guarded password=hunter2") as store,
        pytest.raises(StoreError, match="password authentication failed"),
    ):
        store.sessions()
