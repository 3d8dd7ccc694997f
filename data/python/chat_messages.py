"""Turns a message, in any of the ways in which people store one, into what a chat template takes."""

from __future__ import annotations

import ast
import json
import math
import re
from typing import Any, Callable

from chat_template import Message
from refusal import Refusal

ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "bot", "ai"), "assistant"),
    "function_call": "assistant",
    **dict.fromkeys(("tool", "observation"), "tool"),
    **{role: role for role in ("system", "developer", "function", "ipython", "environment")},
}
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
CONTENT_KEYS = ("tool_calls", "function_call", "function_calls", "tool_responses", "tools", "functions")
# The keys by which data sets say whether an answer is learnt, each with the value that means that it is.
LEARNING_MARKS = {
    "weight": True,
    "loss_weight": True,
    "loss_mask": True,
    "step_loss_mask": True,
    "loss_scale": True,
    "loss": True,
    "train": True,
    "training": True,
    "trainable": True,
    "label": True,
    "mask": False,
    "masked": False,
}
PARTIAL_MARKS = ("train_detail", "training_detail")
TRUTHS = {"true": True, "false": False, "1": True, "0": False}
# NumPy prints a list of objects with line breaks in place of commas.
NUMPY_GAP = re.compile(r"}\n\s*{")
TEXT_PARTS = ("text", "input_text", "output_text")


class NoAnswer(Exception):
    """An assistant's message is null, so its chat is skipped."""


def structured(value: Any, name: str, kind: type) -> Any:
    """A table holds a list or an object as text: JSON, or what Python prints, as pandas writes it."""
    if isinstance(value, str) and value.strip():
        try:
            value = json.loads(value)
        except ValueError:
            try:
                value = ast.literal_eval(NUMPY_GAP.sub("}, {", value.strip()))
            except (ValueError, SyntaxError, TypeError):
                raise Refusal(f"its {name} is text that is not valid JSON") from None
    if value is None or (isinstance(value, str) and not value.strip()):
        return kind()
    if not isinstance(value, kind):
        raise Refusal(f"its {name} is not {'a list' if kind is list else 'an object'}")
    return value


def text_of(value: Any, name: str) -> str:
    """pandas writes NaN for what is missing."""
    if type(value) in (int, float):
        return "" if isinstance(value, float) and math.isnan(value) else str(value)
    if value is not None and not isinstance(value, str):
        raise Refusal(f"its {name} is not text")
    return value or ""


def read_parts(parts: list[Any], place: str) -> list[Any]:
    read = []
    for part in parts:
        if isinstance(part, str) and len(parts) > 1:
            raise Refusal(f"{place} is a list of texts; keep one of them, or join them")
        part = {"type": "text", "text": part} if isinstance(part, str) else part
        kind = part.get("type", "text") if isinstance(part, dict) else None
        if kind not in TEXT_PARTS:
            raise Refusal(f"{place} has a part of the type {kind}, and only text can be learnt from")
        for key in part.keys() & {*LEARNING_MARKS, "role"}:
            raise Refusal(f"{place} has a part with its own {key}; a message is learnt whole or not at all")
        text = part.get("text", part.get("content"))
        if not isinstance(text, str):
            raise Refusal(f"{place} has a part without text")
        read.append({"type": "text", "text": text})
    return read


def function_of(call: Any) -> Any:
    """A call or a tool holds its name and its arguments under `function`, or else itself."""
    return call.get("function", call) if isinstance(call, dict) else None


def with_calls(message: Message, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Message:
    """A copy of the message, in which each function that it calls is changed."""
    if message["role"] != "assistant" or "tool_calls" not in message:
        return dict(message)
    calls = [
        {**call, "function": change(call["function"])} if "function" in call else change(call)
        for call in message["tool_calls"]
    ]
    return {**message, "tool_calls": calls}


def has_parts(message: Message) -> bool:
    content = message.get("content")
    return isinstance(content, list) and all(
        isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)
        for part in content
    )


def read_calls(message: Message, is_call: bool, place: str) -> None:
    """With `is_call`, the content is one call or several, as in ShareGPT's role `function_call`."""
    calls = structured(message.pop("tool_calls", None), "tool_calls", list)
    if is_call:
        text = text_of(message.get("content"), "function_call").lstrip()
        functions = structured(text if text.startswith("[") else f"[{text}]", "function_call", list)
        calls, message["content"] = [{"type": "function", "function": each} for each in functions], ""
    for call in [*calls, *filter(None, [message.get("function_call")])]:
        function = function_of(call)
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise Refusal(f"{place} has a tool call without a name")
    if calls:
        message["tool_calls"] = calls


def read_message(stored: Any, place: str) -> Message:
    if not isinstance(stored, dict):
        raise Refusal(f"{place} is not an object with a role and a content")
    message = {key: value for key, value in stored.items() if value is not None or key == "content"}
    speaker = message.pop("role", None) or message.pop("from", None)
    if not isinstance(speaker, str):
        raise Refusal(f"{place} has no role")
    role = ROLES.get(speaker.strip().lower(), speaker)
    message = {"role": role, **message}
    if "value" in message and message.get("content") is None:
        message["content"] = message.pop("value")
    if role == "assistant":
        read_calls(message, speaker.strip().lower() == "function_call", place)
    content = message.get("content")
    is_result = role not in ("system", "user", "assistant")
    if isinstance(content, list):
        is_text = all(isinstance(part, dict) and part.get("type") in TEXT_PARTS for part in content)
        message["content"] = read_parts(content, place) if is_text or not is_result else content
    elif content is None:
        if not any(message.get(key) for key in (*CONTENT_KEYS, *REASONING_KEYS)):
            if role == "assistant" and "content" in message:
                raise NoAnswer
            raise Refusal(
                f"{place} has no content" if "content" not in message else f"{place}'s content is null"
            )
    elif not is_result or not isinstance(content, dict):
        message["content"] = text_of(content, f"{place}'s content")
    return message


def is_learnt(message: Message, place: str) -> bool:
    if message["role"] != "assistant":
        return False
    learns = True
    for key, value in message.items():
        if key in PARTIAL_MARKS and value:
            raise Refusal(
                f"{place} has {key}, which is not implemented; a message is learnt whole or not at all"
            )
        value = (
            TRUTHS.get(value.lower(), value) if key in LEARNING_MARKS and isinstance(value, str) else value
        )
        if key in LEARNING_MARKS and value in (0, 1):
            learns &= value == LEARNING_MARKS[key]
        elif key in LEARNING_MARKS and key != "label":
            raise Refusal(
                f"{place} has the {key} {json.dumps(value)}; only 0 and 1, or false and true, are known"
            )
    return learns
