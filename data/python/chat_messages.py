"""Turns a record, in any of the ways in which people store chats, into what a chat template takes."""

from __future__ import annotations

import ast
import json
from dataclasses import dataclass
from typing import Any, Callable

from chat_template import Message
from refusal import Refusal

ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai", "function_call"), "assistant"),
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
    "loss": True,
    "train": True,
    "training": True,
    "trainable": True,
    "label": True,
    "mask": False,
    "masked": False,
}
PARTIAL_MARKS = ("train_detail", "training_detail", "loss_scale")
TEXT_PARTS = ("text", "input_text", "output_text")


@dataclass
class Chat:
    messages: list[Message]
    is_learnt: list[bool]  # of each message; only the assistant's can be
    variables: dict[str, Any]  # for the template: tools, documents and chat_template_kwargs


def structured(value: Any, name: str, kind: type) -> Any:
    """A table holds a list or an object as text: JSON, or what Python prints, as pandas writes it."""
    if isinstance(value, str) and value.strip():
        try:
            value = json.loads(value)
        except ValueError:
            try:
                value = ast.literal_eval(value.strip())
            except (ValueError, SyntaxError, TypeError):
                raise Refusal(f"its {name} is text that is not valid JSON") from None
    if value is None or (isinstance(value, str) and not value.strip()):
        return kind()
    if not isinstance(value, kind):
        raise Refusal(f"its {name} is not {'a list' if kind is list else 'an object'}")
    return value


def text_of(value: Any, name: str) -> str:
    if type(value) is int:
        return str(value)
    if value is not None and not isinstance(value, str):
        raise Refusal(f"its {name} is not text")
    return value or ""


def read_parts(parts: list[Any], place: str) -> list[Any]:
    read = []
    for part in parts:
        part = {"type": "text", "text": part} if isinstance(part, str) else part
        kind = part.get("type", "text") if isinstance(part, dict) else None
        if kind not in TEXT_PARTS:
            raise Refusal(f"{place} has a part of the type {kind}, and only text can be learnt from")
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
        if key in LEARNING_MARKS and value in (0, 1):
            learns &= value == LEARNING_MARKS[key]
        elif key in LEARNING_MARKS and key != "label":
            raise Refusal(
                f"{place} has the {key} {json.dumps(value)}; only 0 and 1, or false and true, are known"
            )
    return learns


def instruction_messages(record: dict[str, Any], form: dict[str, Any], others: dict[str, Any]) -> list[Any]:
    messages = []
    for pair in structured(others.get("history"), "history", list):
        if isinstance(pair, list) and len(pair) == 2:
            messages += [{"role": "user", "content": pair[0]}, {"role": "assistant", "content": pair[1]}]
        else:
            messages.append(pair)
    parts = [text_of(record[key], key) for key in form["instruction"]]
    reasoning = next(filter(None, map(others.get, REASONING_KEYS)), None)
    return [
        *messages,
        {"role": "user", "content": "\n\n".join(part for part in parts if part.strip())},
        {"role": "assistant", "content": record[form["output"]], "reasoning_content": reasoning},
    ]


def stored_messages(
    record: dict[str, Any], form: dict[str, Any], others: dict[str, Any]
) -> tuple[list[Any], int]:
    """Gives the messages, and how many of the first are only a prompt."""
    if "messages" in form:
        return structured(record[form["messages"]], form["messages"], list), 0
    if "instruction" in form:
        return instruction_messages(record, form, others), 0
    prompt, completion = record[form["prompt"]], record[form["completion"]]
    prompt = prompt if isinstance(prompt, list) else [{"role": "user", "content": prompt}]
    completion = (
        completion if isinstance(completion, list) else [{"role": "assistant", "content": completion}]
    )
    return prompt + completion, len(prompt)


def read_variables(others: dict[str, Any]) -> dict[str, Any]:
    variables = dict(structured(others.get("chat_template_kwargs"), "chat_template_kwargs", dict))
    functions = structured(others.get("functions"), "functions", list)
    tools = structured(others.get("tools"), "tools", list)
    tools = tools or [{"type": "function", "function": function} for function in functions]
    documents = structured(others.get("documents"), "documents", list)
    for name, items in (("tools", tools), ("documents", documents)):
        if items:
            variables[name] = [structured(item, f"item in {name}", dict) for item in items]
    return variables


def read_chat(record: dict[str, Any], form: dict[str, Any]) -> Chat:
    """`form` names the record's keys: of `messages`, of `prompt` and `completion`, or of `instruction` and
    `output`, where the first is a list."""
    named = {key for keys in form.values() for key in (keys if isinstance(keys, list) else [keys])}
    others = {key.lower(): value for key, value in record.items() if key not in named}
    stored, prompt_count = stored_messages(record, form, others)
    messages = [read_message(each, f"message {index + 1}") for index, each in enumerate(stored)]
    marks = [is_learnt(each, f"message {i + 1}") and i >= prompt_count for i, each in enumerate(messages)]
    system = text_of(others.get("system") or others.get("system_prompt"), "system")
    if system.strip() and messages and messages[0]["role"] == "system":
        if messages[0].get("content") != system:
            raise Refusal("it has a system key, and also a system message that differs; keep one of them")
    elif system.strip():
        messages.insert(0, {"role": "system", "content": system})
        marks.insert(0, False)
    return Chat(messages, marks, read_variables(others))
