"""The one kind of failure that is the fault of a user's file."""

from __future__ import annotations

import json

LONGEST_MESSAGE = 600


class Refusal(Exception):
    """Its message names the cause. trainrt puts the file and the line before it."""

    @staticmethod
    def reply(message: str) -> bytes:
        return json.dumps({"error": message[:LONGEST_MESSAGE]}, ensure_ascii=False).encode(errors="replace")
