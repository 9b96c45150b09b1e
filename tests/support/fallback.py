"""Runs the fallback's worker in this process, which spares each test the import of TensorFlow."""

from modelport.formats.tensorflow import fallback


def run_worker_here(monkeypatch):
    from modelport.formats.tensorflow.fallback.worker import save

    monkeypatch.setattr(fallback, "_save_in_subprocess", save)
