import dataclasses
import signal
import threading
import warnings

import joblib
import numpy as np
import pytest

from refcvar import BoundWarning, CVaR, RadialBasis, compare, load
from refcvar.experiments import parallel, store
from refcvar.learners import ALGORITHMS
from refcvar.report.comparison_records import comparison_record, curve_records

MODEL = load("stopping", horizon=3)
SMALL = {"algorithms": "pg-cvar", "steps": 20_000, "settings": {"batch": 500}}
SEVERAL = SMALL | {"algorithms": ["pg", "pg-cvar", "ac-cvar"], "seeds": 2}


def everything(comparison):
    maps = [r.map.tobytes() for group in comparison.groups for row in group.rows for r in row.results]
    return comparison_record(comparison), curve_records(comparison), maps


@pytest.fixture(scope="module")
def serial():
    return everything(compare(MODEL, jobs=1, **SEVERAL))


@pytest.fixture
def made(monkeypatch):
    """The trials that are carried out in this process."""
    trials, carry_out = [], parallel.carry_out

    def noting(trial, progress):
        trials.append(trial)
        return carry_out(trial, progress)

    monkeypatch.setattr(parallel, "carry_out", noting)
    return trials


@pytest.mark.filterwarnings("error::refcvar.BoundWarning")
def test_runs_leave_alone_the_warning_filters_that_threads_share():
    actions = set()

    def note_action(*_):
        actions.add(next(one[0] for one in warnings.filters if one[2] is BoundWarning))

    compare(MODEL, jobs=1, progress=note_action, **SEVERAL)
    assert actions == {"error"}


def test_threads_give_the_serial_results(serial):
    assert everything(compare(MODEL, jobs=3, **SEVERAL)) == serial


def test_processes_give_the_serial_results(serial, made):
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert everything(compare(MODEL, **SEVERAL)) == serial
    assert not made


def test_a_dask_cluster_gives_the_serial_results(serial):
    distributed = pytest.importorskip("distributed")
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    # Scheduler and workers serve health checks even with no dashboard.
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local["worker_dashboard_address"] = "127.0.0.1:0"
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        for node in cluster.scheduler, *cluster.workers.values():
            assert (node.ip, node.http_server.address) == ("127.0.0.1", "127.0.0.1")
        assert everything(compare(MODEL, **SEVERAL)) == serial
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) >= 6


def test_an_interrupted_comparison_resumes_with_the_same_results(serial, made, tmp_path):
    def interrupt(*_):
        if len(made) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(MODEL, jobs=1, store=tmp_path, progress=interrupt, **SEVERAL)
    assert [trial.algorithm for trial in made[:2]] == ["ac-cvar"] * 2
    made.clear()
    for _ in range(2):
        assert everything(compare(MODEL, store=tmp_path, **SEVERAL)) == serial
        assert len(made) == 4


def test_ctrl_c_stops_the_threads(monkeypatch):
    begun, stopped, carry_out = threading.Barrier(2), threading.Semaphore(0), parallel.carry_out

    def interrupting(*arguments):
        if begun.wait() == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        try:
            return carry_out(*arguments)
        finally:
            stopped.release()

    monkeypatch.setattr(parallel, "carry_out", interrupting)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            compare(MODEL, algorithms="pg", seeds=2, jobs=2, steps=1e13)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert stopped.acquire(timeout=120) and stopped.acquire(timeout=120)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"steps": 20_001}),
        ({}, {"goal": CVaR(confidence=0.9, bound=3)}),
        ({}, {"model": MODEL.with_options(discount=0.9)}),
        ({}, {"model": dataclasses.replace(MODEL, observations=MODEL.observations**3)}),
        ({"features": RadialBasis(9, 0.5)}, {"features": RadialBasis(9, 0.50000001)}),
        ({"features": np.eye(len(MODEL.states))}, {"features": np.eye(len(MODEL.states))[::-1]}),
        ({"features": lambda step, x: np.ones((len(x), 1))}, {"features": lambda step, x: np.ones((len(x), 2))}),
    ],
)
def test_another_run_is_never_mixed_in(first, second, made, tmp_path):
    for change in first, second:
        options = {"model": MODEL, **SMALL, **change}
        options["settings"] = SMALL["settings"] | {"features": options.pop("features", None)}
        compare(store=tmp_path, **options)
    assert len(made) == 2


def test_another_default_or_version_is_never_mixed_in(made, tmp_path, monkeypatch):
    learner = ALGORITHMS["pg-cvar"]
    compare(MODEL, store=tmp_path, **SMALL)
    monkeypatch.setitem(ALGORITHMS, "pg-cvar", learner._replace(settings=learner.settings.changed({"boost": 2})))
    compare(MODEL, store=tmp_path, **SMALL)
    monkeypatch.setattr(store, "__version__", "99")
    compare(MODEL, store=tmp_path, **SMALL)
    assert len(made) == 3


def test_a_change_to_a_nested_source_file_is_never_mixed_in(made, tmp_path, monkeypatch):
    assert any((folder / "tabular/plug_in.py").exists() for folder in store._LEARNING_CODE)
    for text in "ab":
        (tmp_path / text / "tabular").mkdir(parents=True)
        (tmp_path / text / "tabular/ensemble.py").write_text(text)
        monkeypatch.setattr(store, "_LEARNING_CODE", (tmp_path / text,))
        compare(MODEL, store=tmp_path / "runs", **SMALL)
    assert len(made) == 2


@pytest.mark.parametrize(
    "damage", [lambda text: text[:99], lambda text: b"[]", lambda text: text.replace(b'"mean": ', b'"mean": -')]
)
def test_a_damaged_file_is_redone(damage, tmp_path):
    expected = everything(compare(MODEL, store=tmp_path, **SMALL))
    (file,) = tmp_path.iterdir()
    sound = file.read_bytes()
    file.write_bytes(damage(sound))
    assert everything(compare(MODEL, store=tmp_path, **SMALL)) == expected
    assert file.read_bytes() == sound
