"""Scripts that run a real framework in another interpreter, where modelport is not installed.

They may use only Python 3.7, NumPy and their framework, and cannot import each other. `serve.py` says what one holds.
"""
