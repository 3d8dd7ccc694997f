# For type checkers, which read the source. The build makes _bindings.py from the public headers.
from typing import Any

def __getattr__(name: str) -> Any: ...
