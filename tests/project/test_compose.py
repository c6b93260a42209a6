"""The compose stack. No container runs here."""

import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from corral.runtime.keeper import TUNING
from tests.fleet import ROOT, Fleet
from tests.programs import output_of, postgres_tool
from tests.servers import HOST, Postgres, Temporal, free_port
from tests.support import until

pytestmark = pytest.mark.long

PASSWORDS = ("POSTGRES_PASSWORD", "TEMPORAL_DB_PASSWORD", "APP_DB_PASSWORD")
JOBS = ("temporal-schema", "temporal-namespace")


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    """Runs `config` with the given variables, and without a developer's own .env."""
    for program in (["docker", "compose"], ["docker-compose"]):
        version = [*program, "version"]
        if shutil.which(program[0]) and not subprocess.run(version, capture_output=True).returncode:
            break
    else:
        pytest.skip("neither `docker compose` nor `docker-compose` is installed")
    (empty := tmp_path_factory.mktemp("compose") / "empty.env").touch()

    def config(variables):
        return subprocess.run(
            [*program, "--env-file", empty, "-f", ROOT / "docker-compose.yml", "config"],
            env={"PATH": os.environ["PATH"], "HOME": str(Path.home()), **variables},
            capture_output=True,
            text=True,
        )

    return config


@pytest.fixture
def stack(compose):
    passwords = {name: f"{secrets.token_hex(8)}@/'" for name in PASSWORDS}
    done = compose({**passwords, "METRICS_PORT": str(free_port())})
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)


def mounts(service):
    """Sources and targets. Compose 1 prints the short form, and later ones the long."""
    for each in service.get("volumes", []):
        yield each.split(":")[:2] if isinstance(each, str) else [each["source"], each["target"]]


def test_the_stack_is_pinned_checked_and_on_loopback(stack):
    services = stack["services"]
    dockerfile = (ROOT / "Dockerfile").read_text()
    images = [each["image"] for each in services.values() if "build" not in each]
    for image in images + re.findall(r"^FROM (\S+)", dockerfile, re.MULTILINE):
        assert re.fullmatch(r"postgres:\d+\.\d+-\w+|[\w/-]+:\d+\.\d+\.\d+[\w-]*", image)
    assert len({services[name]["image"].partition(":")[2] for name in ("temporal", *JOBS)}) == 1

    ports = [port for each in services.values() for port in each.get("ports", [])]
    hosts = [port.split(":")[0] if isinstance(port, str) else port.get("host_ip") for port in ports]
    assert hosts == [HOST] * 3
    assert "ports" not in services["worker"]  # or it could not scale

    for name, service in services.items():
        assert name in JOBS or service["healthcheck"]["test"]
        for source, _ in mounts(service):
            assert source in stack["volumes"] or Path(source).exists()
    assert ["postgres", "/var/lib/postgresql/data"] in mounts(services["postgres"])

    assert re.search(r"^USER [1-9]", dockerfile, re.MULTILINE)
    for sources in re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.MULTILINE):
        assert all((ROOT / source).exists() for source in sources.split())


def test_the_stacks_temporal_has_chosen_shards_and_the_embedded_servers_tuning(stack):
    variables = stack["services"]["temporal"]["environment"]
    settings = yaml.safe_load((ROOT / variables["DYNAMIC_CONFIG_FILE_PATH"][1:]).read_text())
    embedded = [each.split("=") for each in TUNING]
    assert settings == {name: [{"value": json.loads(value)}] for name, value in embedded} != {}
    assert int(variables["NUM_HISTORY_SHARDS"]) > 4


@pytest.mark.parametrize("missing", PASSWORDS)
def test_the_stack_has_no_default_password(compose, missing):
    done = compose({name: "given" for name in PASSWORDS if name != missing})
    assert done.returncode and "set it in .env" in done.stderr


def test_the_stacks_worker_runs_against_separate_servers(stack, tmp_path):
    """With the stack's own roles, namespace job, command, variables and health check."""
    if not Postgres.available() or not Temporal.binary():
        pytest.skip("it needs PostgreSQL's server and Temporal's CLI")
    services = stack["services"]
    with Postgres(fsync=False) as postgres, Temporal(tmp_path) as temporal:

        def variables(service):
            return {
                name: value.replace("postgres:5432", f"{HOST}:{postgres.port}").replace(
                    "temporal:7233", temporal.address
                )
                for name, value in services[service]["environment"].items()
            }

        script = ("--set=ON_ERROR_STOP=1", f"--file={ROOT}/deploy/databases.sql")
        postgres_tool("psql", postgres.url(), *script, **variables("postgres"))
        path = {"PATH": f"{Path(Temporal.binary()).parent}{os.pathsep}{os.environ['PATH']}"}
        job = os.environ | path | variables("temporal-namespace")
        for _ in range(2):  # it runs at every `up`
            output_of("sh", ROOT / "deploy/temporal-namespace.sh", env=job)

        for file in ("worker.py", "deploy/stock_shop.py"):
            shutil.copy(ROOT / file, tmp_path)
        with contextlib.closing(Fleet(tmp_path, variables("worker"))) as fleet:
            python, *arguments = services["worker"]["command"]
            _, checker, *check = services["worker"]["healthcheck"]["test"]
            assert python == checker == "python"
            workers = fleet.spawn(*arguments, program=[sys.executable])
            stocking = fleet.spawn("stock_shop.py", program=[sys.executable])
            assert stocking.wait(90) == 0
            until(lambda: "Workers are ready" in workers.said() or workers.poll() is not None)
            output_of(sys.executable, *check)

            info = fleet.json("run", "raise_price", "cents=10")
            assert (info["status"], info["done"]) == ("complete", 10_000)
            link = "http://localhost:8233/namespaces/corral/workflows/raise_price"
            assert link in fleet.run("show", info["id"]).stdout

            workers.send_signal(signal.SIGTERM)
            assert workers.wait(60) == 0
