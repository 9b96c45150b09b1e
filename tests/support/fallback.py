"""Runs the fallback's worker in this process, which spares each test the import of TensorFlow."""

from types import SimpleNamespace

from modelport.formats.tensorflow import fallback


def run_worker_here(monkeypatch):
    from modelport.formats.tensorflow.fallback.worker import serve

    monkeypatch.setattr(fallback, "subprocess", SimpleNamespace(run=lambda command, input, **_: serve(input)))
