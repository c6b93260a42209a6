"""What docs/production.md says: the compose stack, PgBouncer, backups and metrics."""

import contextlib
import os
import pwd
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest
import yaml
from sqlalchemy import make_url, text

from corral.store import schema
from tests import bank
from tests.fleet import ROOT, Fleet
from tests.servers import HOST, Postgres, Temporal, free_port
from tests.shop import Base, balances, numbers, open_accounts, texts
from tests.support import histories, on_postgres, until, workflow_of

PASSWORDS = ("POSTGRES_PASSWORD", "TEMPORAL_DB_PASSWORD", "APP_DB_PASSWORD")
JOBS = ("temporal-schema", "temporal-namespace")


@pytest.fixture
def app():
    return bank.app


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=150, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def postgres_tool(name, url, *arguments, **environment):
    if not Postgres.available():
        pytest.skip("PostgreSQL's programs are not installed")
    target = make_url(url).set(drivername="postgresql").render_as_string(hide_password=False)
    program = Postgres.binaries() / name
    output_of(program, f"--dbname={target}", *arguments, env=os.environ | environment)


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


# The compose stack. No container runs here.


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


# PgBouncer


@pytest.fixture
def pooled(database):
    """The URL of `database` through PgBouncer in transaction mode."""
    if not (program := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    url, port = make_url(database), free_port()
    settings = f"""
        [databases]
        * = host={url.host} port={url.port or 5432}
        [pgbouncer]
        listen_addr = {HOST}
        listen_port = {port}
        unix_socket_dir =
        auth_type = scram-sha-256
        auth_file = users
        pool_mode = transaction
        server_round_robin = 1
        default_pool_size = 20
        max_client_conn = 200
        log_connections = 0
        log_disconnections = 0
    """
    with tempfile.TemporaryDirectory(prefix="corral-pgbouncer-") as folder:
        Path(folder, "pgbouncer.ini").write_text(re.sub(r"(?m)^ +", "", settings))
        Path(folder, "users").write_text(f'"{url.username}" "{url.password or ""}"\n')
        owner = {}
        if os.geteuid() == 0:  # which PgBouncer refuses
            nobody = pwd.getpwnam("nobody")
            owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, *Path(folder).iterdir()):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        with subprocess.Popen([program, "pgbouncer.ini"], cwd=folder, **owner) as bouncer:
            try:
                until(lambda: is_open(port) or bouncer.poll() is not None)
                assert bouncer.poll() is None
                yield url.set(host=HOST, port=port).render_as_string(hide_password=False)
            finally:
                bouncer.kill()


@pytest.fixture
def bounced(pooled, corral, fleet):
    """A kit and a worker that know the database only through PgBouncer."""
    kit = corral(bank.app, Base.metadata, database=pooled)
    fleet.worker(CORRAL_DATABASE_URL=pooled)
    return kit


@on_postgres
def test_every_kind_of_run_works_through_pgbouncer(bounced):
    open_accounts(bounced, 100)
    for start in (bank.add.start, bank.add_fast.start, lambda: bank.count.start(20)):
        assert start().wait(90).status == "complete"
    assert balances(bounced) == [22] + [2] * 99

    jobs = [bank.post.start(2, amount) for amount in range(1, 11)]
    assert [job.result(90) for job in jobs] == [2 + n * (n + 1) // 2 for n in range(1, 11)]

    flow = bank.approve.start()
    flow.send("approved", True)
    assert flow.result(90) == "yes"
    assert texts(bounced)[10:] == ["a", "b", "yes"]


@on_postgres
def test_a_hot_row_gets_the_right_sum_through_pgbouncer(bounced):
    open_accounts(bounced, 1)
    payments = [bank.Payment(account_id=1, amount=1)] * 300
    info = bank.pay.using(over=payments, commit_every=1).start().wait(120)
    assert (info.status, balances(bounced)) == ("complete", [300])
    assert info.workload.calls < 330


@on_postgres
def test_cancel_ends_a_hung_handler_through_pgbouncer(bounced, tmp_path):
    open_accounts(bounced, 1)
    hung = bank.post.start(1, 100, held=True)
    until((tmp_path / "post-old.here").exists)
    [backend] = bounced.scalars(
        "SELECT DISTINCT pid FROM pg_locks WHERE relation = 'account'::regclass "
        "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    )

    hung.cancel()
    assert not bounced.scalars(f"SELECT 1 FROM pg_locks WHERE pid = {backend}")
    assert bank.post.start(1, 1).result(90) == 1

    (tmp_path / "post-old.go").touch()
    assert bank.post.start(1, 1).result(90) == 2
    assert (hung.info().status, numbers(bounced)) == ("cancelled", [1, 2])


# Backups


@pytest.fixture
def second_database(cluster, database):
    name = f"{make_url(database).database}_copy"
    with cluster.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    yield make_url(database).set(database=name).render_as_string(hide_password=False)
    with cluster.connect() as connection:
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@on_postgres
def test_a_restored_copy_finishes_its_runs_and_leaves_the_original_alone(
    kit, database, second_database, fleet, corral, corral_temporal, tmp_path
):
    open_accounts(kit, 200)
    fleet.worker()
    bulk, flow = bank.add.start(hold_at=100), bank.approve.start()
    until(lambda: (tmp_path / "add.here").exists() and flow.info().done == 2)
    until(lambda: balances(kit)[0])
    jobs = [bank.post.start(1, 10, held=True), bank.post.start(1, 100)]
    until((tmp_path / "post-old.here").exists)
    ids = [run.id for run in (bulk, flow, *jobs)]

    def finish(kit, folder, approved):
        (folder / "add.go").touch()
        (folder / "post-old.go").touch()
        bank.app.get_run(flow.id).send("approved", approved)
        assert {bank.app.get_run(each).wait(120).status for each in ids} == {"complete"}
        assert balances(kit) == [111] + [1] * 199
        assert [number for number in numbers(kit) if number] == [11, 111]
        return [each for each in texts(kit) if not each.startswith("old")]

    postgres_tool("pg_dump", database, "--format=custom", f"--file={tmp_path}/backup")
    postgres_tool("pg_restore", second_database, "--exit-on-error", tmp_path / "backup")
    original = schema.identity(bank.app.binding.db)
    (folder := tmp_path / "copy").mkdir()
    with (
        contextlib.closing(corral(bank.app, database=second_database)) as copy,
        contextlib.closing(Fleet(folder, fleet.environment)) as copiers,
    ):
        assert schema.identity(bank.app.binding.db) != original
        copiers.worker(CORRAL_DATABASE_URL=second_database)
        assert finish(copy, folder, approved=False) == ["a", "b", "no"]
        strangers = actors(histories(corral_temporal, bank.app))

    untouched = histories(corral_temporal, bank.app)
    assert workflow_of(bank.app, bulk) in {history.workflow_id for history in untouched}
    assert strangers and strangers.isdisjoint(actors(untouched))
    assert not any(bank.app.get_run(each).info().status.final for each in ids)
    assert finish(kit, tmp_path, approved=True) == ["a", "b", "yes"]


def actors(found):
    """The processes that started, signalled or worked for these workflows."""
    return {who for each in found for who in re.findall(r'"identity": "(\d+)@', each.to_json())}


@on_postgres
def test_an_older_backup_restored_in_place_goes_on_under_a_new_identity(
    kit, database, fleet, tmp_path
):
    flow = bank.approve.start()
    postgres_tool("pg_dump", database, "--format=custom", f"--file={tmp_path}/backup")
    workers = fleet.worker()
    until(lambda: flow.info().waiting_for == "the message approved")
    fleet.kill(workers)

    postgres_tool("pg_restore", database, "--clean", "--exit-on-error", tmp_path / "backup")
    with kit.session() as session:
        session.execute(text("UPDATE corral.meta SET app_id = md5(random()::text)"))
    assert texts(kit) == []
    fleet.worker()
    flow.send("approved", True)
    assert flow.result(90) == "yes"
    assert texts(kit) == ["a", "b", "yes"]


# Metrics


def test_metrics_are_served_on_loopback(kit, fleet):
    port = free_port()
    fleet.worker(f"--metrics={port}")
    bank.note.start("counted").result(90)

    def scrape():
        with urllib.request.urlopen(f"http://{HOST}:{port}/metrics", timeout=30) as page:
            return page.read().decode()

    until(lambda: re.search(r'temporal_workflow_completed\{.*workflow_type="Action"', scrape()))
    assert "temporal_worker_task_slots_available" in scrape()
    assert "temporal_activity_schedule_to_start_latency" in scrape()
    if sys.platform == "linux":
        listening = re.findall(rf"(\w+):{port:04X} 0+:0000 0A", Path("/proc/net/tcp").read_text())
        assert listening == ["0100007F"]  # 127.0.0.1
