"""Gathers a chat from a record: its messages, and what stands beside them for the template."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from chat_messages import REASONING_KEYS, is_learnt, read_message, structured, text_of
from chat_template import Message
from refusal import Refusal

SYSTEM_KEYS = ("system", "system_prompt", "system_message", "system_instruction")
HISTORY_KEYS = ("history", "chat_history")
MESSAGES_IN_A_CELL = re.compile(r"""\s*\[\s*{\s*["'](role|content|from|value)["']""")


@dataclass
class Chat:
    messages: list[Message]
    is_learnt: list[bool]  # of each message; only the assistant's can be
    variables: dict[str, Any]  # for the template: tools, documents and chat_template_kwargs


def first_value(others: dict[str, Any], keys: tuple[str, ...]) -> Any:
    """NaN, which differs from itself, stands for a missing value."""
    return next((value for value in map(others.get, keys) if value and value == value), None)


def messages_in(record: dict[str, Any], key: str, is_table: bool) -> list[Any] | None:
    """None if the field is not a list of messages."""
    value = record[key]
    if isinstance(value, str) and MESSAGES_IN_A_CELL.match(value) and is_table:
        value = structured(value, key, list)
    is_chat = isinstance(value, list) and any(
        isinstance(each, dict) and each.keys() & {"role", "from"} for each in value
    )
    return list(value) if is_chat else None


def read_history(others: dict[str, Any]) -> list[Any]:
    messages = []
    for pair in structured(first_value(others, HISTORY_KEYS), "history", list):
        if isinstance(pair, list) and len(pair) == 2:
            messages += [{"role": "user", "content": pair[0]}, {"role": "assistant", "content": pair[1]}]
        else:
            messages.append(pair)
    return messages


def read_question(record: dict[str, Any], keys: list[str], is_table: bool) -> list[Any]:
    lists = [messages for messages in (messages_in(record, key, is_table) for key in keys) if messages]
    if lists and len(keys) == 1:
        return lists[0]
    parts = [text_of(record[key], key) for key in keys]
    return [{"role": "user", "content": "\n\n".join(part for part in parts if part.strip())}]


def read_answer(record: dict[str, Any], key: str, is_table: bool) -> list[Any]:
    value = record[key]
    if isinstance(value, list) and len(value) > 1 and not messages_in(record, key, is_table):
        raise Refusal(f"its {key} is a list of {len(value)} answers; keep one of them, or join them")
    content = value if isinstance(value, list) else text_of(value, key) or None
    return messages_in(record, key, is_table) or [{"role": "assistant", "content": content}]


def stored_messages(record: dict[str, Any], form: dict[str, Any], is_table: bool) -> tuple[list[Any], int]:
    """Gives the messages, and how many of the first are only a prompt."""
    if "messages" in form:
        return structured(record[form["messages"]], form["messages"], list), 0
    question = read_question(record, form.get("instruction") or [form["prompt"]], is_table)
    answer = read_answer(record, form.get("output") or form["completion"], is_table)
    # Preference data often repeats the question in each answer.
    if isinstance(answer[0], dict) and answer[0].get("role") in ("system", "user"):
        return answer, len(answer) - 1
    return question + answer, len(question)


def read_variables(others: dict[str, Any]) -> dict[str, Any]:
    variables = dict(structured(others.get("chat_template_kwargs"), "chat_template_kwargs", dict))
    functions = structured(others.get("functions"), "functions", list)
    tools = structured(first_value(others, ("tools",)), "tools", list)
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
    is_table = all(isinstance(value, str) for value in record.values())
    stored, prompt_count = stored_messages(record, form, is_table)
    history = read_history(others)
    messages = [read_message(each, f"message {index + 1}") for index, each in enumerate(history + stored)]
    prompt = range(len(history), len(history) + prompt_count)
    marks = [is_learnt(each, f"message {i + 1}") and i not in prompt for i, each in enumerate(messages)]
    chat = list(zip(messages, marks))
    # The history comes after the system message.
    chat.sort(key=lambda pair: bool(history) and pair[0]["role"] != "system")
    reasoning = first_value(others, REASONING_KEYS)
    if isinstance(reasoning, str) and messages and messages[-1]["role"] == "assistant":
        messages[-1].setdefault("reasoning_content", reasoning)
    system = text_of(first_value(others, SYSTEM_KEYS), "system")
    if system.strip() and chat and chat[0][0]["role"] == "system":
        if chat[0][0].get("content") != system:
            raise Refusal("it has a system key, and also a system message that differs; keep one of them")
    elif system.strip():
        chat.insert(0, ({"role": "system", "content": system}, False))
    return Chat([message for message, _ in chat], [mark for _, mark in chat], read_variables(others))
