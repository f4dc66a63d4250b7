"""docker-compose.yml, as docker-compose reads it, with each service's command run as a process."""

import json
import os
import pwd
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from benchmarks.cohorts import small_fit
from stanward.stack.programs import find_postgres, find_redis
from stanward_core.conda import ensure_prefix
from stanward_core.settings import Settings
from stanward_workers.processes import Child
from validation.faults import until

ROOT = Path(__file__).parents[2]
PASSWORDS = {"POSTGRES_PASSWORD": "p@ss/word:1", "REDIS_PASSWORD": "0123abcd"}


def compose_config(environment):
    prefix = ensure_prefix(Settings().cache / "docker-compose", ["docker-compose"])
    command = [prefix / "bin" / "docker-compose", "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("missing", PASSWORDS)
def test_there_is_no_default_password(missing):
    refused = compose_config({name: value for name, value in PASSWORDS.items() if name != missing})
    assert refused.returncode
    assert missing in refused.stderr


def test_only_the_api_is_published_and_only_on_loopback():
    services = json.loads(compose_config(PASSWORDS).stdout)["services"]
    published = [(name, port["host_ip"]) for name, one in services.items() for port in one.get("ports", ())]
    assert published == [("api", "127.0.0.1")]


def test_its_commands_and_environment_serve_a_fit(tmp_path):
    config, ports = on_loopback(compose_config(PASSWORDS).stdout, tmp_path)
    services = json.loads(config)["services"]
    settings = Settings()
    programs = [find_postgres(settings, None, print), find_redis(settings, print), Path(sys.executable)]
    path = os.pathsep.join([*(str(program.parent) for program in programs), os.defpath])

    def environment(name):
        return {"PATH": path, "STANWARD_CACHE": str(settings.cache), **services[name]["environment"]}

    def run(name, command, **options):
        return subprocess.run(command, env=environment(name), capture_output=True, text=True, **options)

    with ExitStack() as running:

        def start(name, *arguments, stop_signal=signal.SIGTERM, **options):
            child = Child(
                [*services[name]["command"], *arguments], stop_signal, env=environment(name), **options
            )
            running.callback(child.end, patience=10)
            running.callback(child.ask_to_stop)
            return child

        def wait_until_healthy(name):
            until(lambda: run(name, services[name]["healthcheck"]["test"][1:]).returncode == 0, pause=0.3)

        data = running.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        account = create_database(data, environment("postgres"))
        start(
            "postgres",
            "-D",
            f"{data}/db",
            "-k",
            data,
            "-p",
            ports.postgres,
            stop_signal=signal.SIGINT,
            **account,
        )
        start("redis", "--bind", "127.0.0.1", cwd=tmp_path)
        wait_until_healthy("postgres")
        wait_until_healthy("redis")
        assert "stanward migrate" in run("api", services["api"]["command"]).stderr
        run("migrate", services["migrate"]["command"], check=True)
        workers = [start(name) for name in ("api", "worker", "prediction-worker")][1:]
        key = run("api", ["stanward", "keys", "create", "lab"], check=True).stdout.strip()
        wait_until_healthy("api")

        headers = {"Authorization": f"Bearer {key}", "Prefer": "wait=60"}
        with httpx.Client(base_url=f"http://127.0.0.1:{ports.api}", headers=headers, timeout=90) as api:
            job_id = api.post("/v1/fits", json=small_fit(api)).json()["id"]
            until(lambda: api.get(f"/v1/jobs/{job_id}").json()["finished_at"], seconds=600)
            assert api.get(f"/v1/jobs/{job_id}").json()["status"] == "succeeded"
            for worker in workers:
                worker.ask_to_stop()
            assert [worker.process.wait(10) for worker in workers] == [0, 0]
            assert api.get("/readyz").json()["down"] == ["workers"]


def on_loopback(config, scratch):
    """What Docker's network and volumes would supply: here, free ports of loopback and a folder."""
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        ports = SimpleNamespace(
            **{
                name: str(one.getsockname()[1])
                for name, one in zip(("postgres", "redis", "api"), listeners, strict=True)
            }
        )
    config = re.sub(r"@(postgres|redis):", "@127.0.0.1:", config).replace("0.0.0.0", "127.0.0.1")
    free = {"5432": ports.postgres, "6379": ports.redis, "8000": ports.api}
    config = re.sub(r'(?<=[:"])(5432|6379|8000)\b', lambda port: free[port[1]], config)
    return config.replace('"/scratch"', json.dumps(str(scratch))), ports


def create_database(folder, environment):
    """What the Postgres image does on its first start. Returns the options that run Postgres."""
    account = {"cwd": "/"}
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        account |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    Path(folder, "password").write_text(environment["POSTGRES_PASSWORD"])
    options = {"env": environment, "check": True, "capture_output": True, "text": True, **account}
    flags = [
        "-U",
        environment["POSTGRES_USER"],
        f"--pwfile={folder}/password",
        "--auth=scram-sha-256",
        "-E",
        "UTF8",
    ]
    subprocess.run(["initdb", "--no-sync", *flags, f"{folder}/db"], **options)
    creation = f"CREATE DATABASE {environment['POSTGRES_DB']}"
    subprocess.run(["postgres", "--single", "-D", f"{folder}/db", "postgres"], input=creation, **options)
    return account
