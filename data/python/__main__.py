"""What reading data needs Python for: Jinja2 runs chat templates, and pyarrow reads Parquet and Arrow.

trainrt starts this program with the name of a service and the descriptor of a socket, and talks to it there
in lines of JSON. The program speaks first: {} when it is ready. Then it answers each request with one line.
In place of either it may say {"error": MESSAGE}. It ends when its input does.
"""

from __future__ import annotations

import json
import socket
import sys
from typing import Any, Callable

from refusal import Refusal

Service = Callable[[Any], bytes]


def start(name: str) -> Service:
    """Imports only what the service needs, so that neither package depends on the other."""
    if name == "chats":
        from chat_service import ChatService

        return ChatService().answer
    from arrow_service import ArrowService

    return ArrowService().answer


def main() -> None:
    connection = socket.socket(fileno=int(sys.argv[2]))
    try:
        answer = start(sys.argv[1])
    except ImportError as fault:
        connection.sendall(Refusal.reply(str(fault)) + b"\n")
        return
    connection.sendall(b"{}\n")
    for line in connection.makefile("rb"):
        try:
            reply = answer(json.loads(line))
        except Refusal as refusal:
            reply = Refusal.reply(str(refusal))
        except (RecursionError, ValueError) as fault:
            reply = Refusal.reply(f"it cannot be read: {fault}")
        connection.sendall(reply + b"\n")


if __name__ == "__main__":
    main()
