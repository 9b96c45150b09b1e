"""What Darknet's two files hold. It is all that the converter and the reference interpreter share."""

from .layer import INPUT, Layer
from .net import Net, load_net

__all__ = ["INPUT", "Layer", "Net", "load_net"]
