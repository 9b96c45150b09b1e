"""Protocol buffers too large to copy: reading them from a mapped file, and writing them as a stream."""
