"""Worker processes. All speak the protocol of `serve.py`, and `process.py` is our end of it.

`channel.py` runs a real framework in another interpreter. `calls.py` runs modelport's own functions in this one.
"""
