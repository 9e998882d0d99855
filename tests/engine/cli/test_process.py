"""What only a real process shows: signals, pipes, terminals and imports."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.support.command import EDIT, ENDLESS, environ, started, strict_json, total, wait_until_computing
from tests.support.projects import write_files

pytestmark = pytest.mark.slow


def read_until(process, name):
    return next(event for event in map(strict_json, process.stdout) if event.get("event") == name)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_interrupts_a_running_model_and_the_next_run_goes_on(project, tmp_path, number):
    write_files(tmp_path, {"models/slow.sql": ENDLESS})
    with started(tmp_path, "run", "--events") as process:
        read_until(process, "model.start")
        wait_until_computing(process)
        process.send_signal(number)
        *events, envelope = map(strict_json, process.stdout)
        assert process.wait() == envelope["exit_code"] == 130
        assert "Traceback" not in process.stderr.read()
    assert (envelope["outcome"], envelope["retryable"]) == ("interrupted", True)
    assert all("event" in event for event in events)
    write_files(tmp_path, {"models/slow.sql": "select 1 as n"})
    assert project.run().ok


def test_a_signal_interrupts_a_query(project, tmp_path):
    with started(tmp_path, "query", "-", "--json", stdin=subprocess.PIPE) as process:
        process.stdin.write(ENDLESS)
        process.stdin.close()
        for _ in range(3):
            wait_until_computing(process)
        process.send_signal(signal.SIGINT)
        assert strict_json(process.stdout.read())["outcome"] == "interrupted"
        assert process.wait() == 130


def test_a_second_run_waits_for_the_first_until_it_is_stopped_or_its_time_is_up(
    project, tmp_path, reble, monkeypatch
):
    write_files(tmp_path, {"models/slow.sql": ENDLESS})
    with started(tmp_path, "run", "--events") as first:
        read_until(first, "model.start")
        with started(tmp_path, "run", "--events") as second:
            waiting = read_until(second, "lease.wait")
            assert waiting["resource"]
            assert str(first.pid) in waiting["holder"]
            second.terminate()
            assert second.wait() == 130
        monkeypatch.setenv("REBLE_STATE__LEASE_TIMEOUT_SECONDS", "0")
        envelope = reble("run", "--json").envelope
        assert (envelope["exit_code"], envelope["outcome"], envelope["retryable"]) == (9, "busy", True)


STUCK_AND_NOISY = """
import os, sys, time
from reble_engine.api import Reble
from reble_engine.cli import main

def execute(self, request):
    print("from Python", flush=True)
    os.write(1, b"from a library\\n")
    time.sleep(3600)

Reble.execute = execute
sys.exit(main())
"""


def test_a_second_signal_ends_a_stuck_verb_and_stdout_is_still_one_envelope():
    command = [sys.executable, "-c", STUCK_AND_NOISY, "run", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "from a library\n" in process.stderr
            while process.poll() is None:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(2)
        finally:
            process.kill()
        assert process.returncode == 130
        assert strict_json(process.stdout.read())["outcome"] == "interrupted"


def test_a_promote_finishes_when_its_reader_has_gone(project, tmp_path):
    write_files(tmp_path, EDIT)
    project.run().unwrap()
    with started(tmp_path, "promote", "--events") as process:
        process.stdout.close()
        assert process.stderr.read() == ""
        assert process.wait() == 0
    assert total(project) == 61


def test_output_lost_to_a_full_disk_is_a_failure(project, tmp_path):
    with open("/dev/full", "w") as full, started(tmp_path, "lineage", stdout=full) as process:  # noqa: PTH123
        assert "Could not write to stdout" in process.stderr.read()
        assert process.wait() == 1


@contextmanager
def on_a_terminal(root, *arguments):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with started(root, *arguments, env=environ(TERM="xterm"), **streams) as process:
        os.close(theirs)
        with os.fdopen(ours, "r+b", buffering=0) as terminal:
            yield process, terminal


def read_screen(terminal, until=None):
    seen = b""
    # Linux reports the other side's exit as an error.
    with suppress(OSError):
        while not (until and until in seen) and (more := terminal.read(4096)):
            seen += more
    return seen.decode()


def test_a_terminal_is_shown_the_plan_and_asked(project, tmp_path):
    write_files(tmp_path, EDIT)
    project.run().unwrap()
    for answer, code, rows in ((b"\n", 4, 60), (b"y\n", 0, 61)):
        with on_a_terminal(tmp_path, "promote") as (process, terminal):
            screen = read_screen(terminal, until=b"[y/N]")
            assert "Would promote 2 tables" in screen
            terminal.write(answer)
            screen += read_screen(terminal)
            assert process.wait() == code
        assert screen.rfind("\x1b[?25h") > screen.rfind("\x1b[?25l") >= 0, "The cursor is left hidden."
        assert total(project) == rows


def test_a_drop_asks_first(project, tmp_path):
    write_files(tmp_path, {"models/old.sql": "from raw"})
    project.run().unwrap()
    project.promote().unwrap()
    (tmp_path / "models/old.sql").unlink()
    with started(tmp_path, "drop", "old", stdin=subprocess.PIPE) as process:
        assert "Pass --yes" in process.communicate("n\n")[1]
        assert process.returncode == 4
    for answer, code in ((b"\n", 4), (b"y\n", 0)):
        with on_a_terminal(tmp_path, "drop", "old") as (process, terminal):
            assert "Would drop" in read_screen(terminal, until=b"[y/N]")
            terminal.write(answer)
            read_screen(terminal)
            assert process.wait() == code
        assert project.query(sql="from old").ok == bool(code)


@pytest.mark.parametrize("meanwhile", ["another build", "new rows"])
def test_a_yes_publishes_what_was_shown_or_nothing(project, tmp_path, meanwhile):
    write_files(tmp_path, EDIT)
    project.run().unwrap()
    with on_a_terminal(tmp_path, "promote") as (process, terminal):
        read_screen(terminal, until=b"[y/N]")
        if meanwhile == "new rows":
            project.load(table="raw", file="raw.csv", again=True).unwrap()
        else:
            write_files(tmp_path, {"models/a.sql": "select id, 0 as v from raw"})
            project.run().unwrap()
        terminal.write(b"y\n")
        read_screen(terminal)
        assert process.wait() == 4
    assert total(project) == 60


def test_help_imports_no_engine():
    script = "import sys; from reble_engine.cli import main; main(['run', '--help']); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split())
    assert "reble_engine.cli.parser" in loaded
    heavy = {"duckdb", "pyiceberg", "pyarrow", "sqlglot", "sqlalchemy", "pydantic", "rich", "jinja2", "mcp"}
    assert not loaded & {*heavy, "reble_engine.api", "airflow"}


def test_a_diff_after_a_run_imports_no_sql_parser(project, tmp_path):
    write_files(tmp_path, EDIT)
    project.run().unwrap()
    with started(tmp_path, "diff", "--json", env=environ(PYTHONPROFILEIMPORTTIME="1")) as process:
        out, imports = process.communicate()
    assert strict_json(out)["data"]["tables"][0]["changed"] == 1
    assert "duckdb" in imports
    assert "sqlglot" not in imports
