"""The commands that run the service, as an operator types them."""

import os
import re
import signal
import socket
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest

from stanward.cli import main
from stanward.stack import programs
from stanward.stack.home import key_file, url_file
from stanward_core.errors import StanwardError
from stanward_core.settings import Settings
from tests.workers.test_life_cycle import have_ended
from validation.faults import until

STANWARD = Path(sys.executable).with_name("stanward")


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return (printed.err if status else printed.out).strip()

    return run


@contextmanager
def up(home, *options):
    command = [STANWARD, "up", "--home", home, "--port", "0", "--workers", "1", *options]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = ""
            while "is running" not in printed:
                printed += (line := process.stdout.readline())
                assert line, printed
            url, key = (path.read_text().strip() for path in (url_file(home), key_file(home)))
            with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}) as api:
                yield process, api, printed
        finally:
            if process.poll() is None:
                process.terminate()


def test_a_home_outlives_kill_9_and_moves_by_backup(tmp_path, run):
    tmp_path.chmod(0o700)
    home = tmp_path / ("a long name with spaces " * 5) / "home"
    with up(home, "--demo") as (process, api, printed):
        assert re.search(r"Converged.*Their forecast:\n.*mean.*lower.*\n.*\d", printed, re.DOTALL)
        fit_id = api.get("/v1/jobs?kind=fit").json()["items"][0]["id"]
        draws = api.get(f"/v1/fits/{fit_id}/draws?format=parquet").raise_for_status().content
        second = subprocess.run([STANWARD, "up", "--home", home], capture_output=True, text=True)
        assert f"already running at {api.base_url}" in second.stderr

        assert api.headers["Authorization"] == f"Bearer {run('key', '--home', home)}"
        sockets = Path(re.search(r"host=([^&]+)", (home / "database-url").read_text())[1]).parent
        for private in (tmp_path, home, key_file(home), sockets):
            assert stat.S_IMODE(private.stat().st_mode) & 0o077 == 0
        children = process.children(recursive=True)
        listening = {
            one.laddr for each in process.children() for one in each.net_connections() if not one.raddr
        }
        assert listening == {("127.0.0.1", api.base_url.port)}

        colleague = {"Authorization": f"Bearer {run('keys', 'create', 'colleague', '--home', home)}"}
        assert api.get("/v1/jobs", headers=colleague).json()["items"] == []
        key_id = run("keys", "list", "--home", home).splitlines()[-1].split()[0]
        run("keys", "revoke", key_id, "--home", home)
        assert api.get("/v1/jobs", headers=colleague).status_code == 401

        process.kill()
        until(lambda: have_ended(children) and not sockets.exists(), seconds=20)

    # As after a reboot, the lock file names a process that is not Postgres.
    (home / "postgres" / "postmaster.pid").write_text(f"{os.getpid()}\n")
    backup, moved = tmp_path / "backup.zip", tmp_path / "moved"
    run("backup", backup, "--home", home)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "already exists" in run("backup", backup, "--home", home, status=1)
    assert "has datasets or jobs" in run("restore", backup, "--home", home, status=1)
    (tmp_path / "cut.zip").write_bytes(backup.read_bytes()[:-100])
    assert "not a whole" in run("restore", tmp_path / "cut.zip", "--home", moved, status=1)
    run("restore", backup, "--home", moved)

    with up(moved) as (process, moved_api, _):
        assert moved_api.get(f"/v1/fits/{fit_id}/draws?format=parquet").content == draws
        assert moved_api.get("/v1/jobs", headers=api.headers).status_code == 200
        assert moved_api.get("/v1/jobs", headers=colleague).status_code == 401
        children = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        assert have_ended(children)
        assert not url_file(moved).exists()


def test_mistakes_get_one_clear_line(tmp_path, run, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [STANWARD, "up", "--home", tmp_path, "--port", str(taken.getsockname()[1])]
        refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "already in use. Choose another" in refused.stderr
    assert "`stanward up` makes one" in run("key", "--home", tmp_path, status=1)
    assert "has no database" in run("keys", "list", "--home", tmp_path, status=1)
    assert "Set STANWARD_DATABASE_URL" in run("worker", status=1)
    monkeypatch.setenv("STANWARD_DATABASE_URL", f"postgresql://user:secret@/db?host={tmp_path}")
    assert re.fullmatch(r"Error: Cannot use Postgres: (?!.*secret).*", run("migrate", status=1))
    monkeypatch.setenv("STANWARD_JOB_SECONDS", "soon")
    assert "STANWARD_JOB_SECONDS: Input should be a valid number" in run("migrate", status=1)


def test_a_data_folder_is_opened_by_its_own_major_version(tmp_path, monkeypatch):
    for name in ("postgres", "initdb"):
        (tmp_path / name).write_text("#!/bin/sh\necho 'postgres (PostgreSQL) 16.4'")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(programs, "ensure_prefix", lambda prefix, *_: prefix)
    assert programs.find_postgres(Settings(), None, print) == tmp_path / "postgres"
    assert programs.find_postgres(Settings(), 16, print) == tmp_path / "postgres"
    assert programs.find_postgres(Settings(), 15, print).parts[-3] == "postgresql-15"
    with pytest.raises(StanwardError, match="not Postgres 15"):
        programs.find_postgres(Settings(postgres=tmp_path / "postgres"), 15, print)
