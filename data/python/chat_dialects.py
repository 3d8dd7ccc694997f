"""Templates disagree on how a message is spelled. This gives each the spelling that it reads."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from chat_messages import has_parts, with_calls
from chat_template import ChatTemplate, Message, TemplateFault


def with_joined_parts(message: Message) -> Message:
    if has_parts(message):
        return {**message, "content": "".join(part["text"] for part in message["content"])}
    return message


def with_only_text(message: Message) -> Message:
    content = with_joined_parts(message).get("content")
    if content is not None and not isinstance(content, str):
        content = json.dumps(content, ensure_ascii=False)
    return {**message, "content": content or ""}


def with_parts(message: Message) -> Message:
    if has_parts(message):
        return message
    return {**message, "content": [{"type": "text", "text": with_only_text(message)["content"]}]}


def with_tool_calls(message: Message) -> Message:
    """In place of OpenAI's older `function_call` and its role `function`."""
    if message["role"] == "function":
        return {**message, "role": "tool"}
    if message["role"] == "assistant" and message.get("function_call") and "tool_calls" not in message:
        return {**message, "tool_calls": [{"type": "function", "function": message["function_call"]}]}
    return message


def with_reasoning_content(message: Message) -> Message:
    reasoning = message.get("reasoning") or message.get("thinking")
    return {"reasoning_content": reasoning, **message} if reasoning else message


def encode_arguments(function: dict[str, Any]) -> dict[str, Any]:
    arguments = function.get("arguments", {})
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {**function, "arguments": text}


def decode_arguments(function: dict[str, Any]) -> dict[str, Any]:
    try:
        return {**function, "arguments": json.loads(function["arguments"] or "{}")}
    except (KeyError, TypeError, ValueError):
        return function


class Dialect:
    """Found by trying the template, since one that is given the wrong spelling may print it without
    complaint."""

    def __init__(self, template: ChatTemplate) -> None:
        def render(question: Any, **answer: Any) -> str:
            try:
                return template.render(
                    [{"role": "user", "content": question}, {"role": "assistant", **answer}], {}
                )
            except TemplateFault:
                return ""

        parts = [{"type": "text", "text": "Zq"}, {"type": "text", "text": "qZ"}]
        text = render(parts, content=parts)
        prints_parts = re.search("['\"]type['\"]", text)
        self.reads_parts = min(text.count("Zq"), text.count("qZ")) >= 2 and not prints_parts
        self.reads_one_part = render(parts[:1], content=parts[:1]).count("Zq") >= 2 and not prints_parts
        function = {"name": "Zq", "arguments": '{"qZ":1}'}
        self.reads_function_call = "Zq" in render("?", content="", function_call=function)
        # OpenAI stores arguments as JSON in a string, which most templates would encode a second time.
        calls = [{"id": "123456789", "type": "function", "function": function}]
        self.reads_encoded_arguments = function["arguments"] in render("?", content="", tool_calls=calls)
        self.reads_reasoning_content = "Zq" in render("?", content="a", reasoning_content="Zq")

    def spell(self, message: Message) -> Message:
        message = message if self.reads_parts else with_joined_parts(message)
        message = with_reasoning_content(message) if self.reads_reasoning_content else message
        message = message if self.reads_function_call else with_tool_calls(message)
        return message if self.reads_encoded_arguments else with_calls(message, decode_arguments)

    def spellings(self, messages: list[Message]) -> Iterator[list[Message]]:
        """The chat as near as can be to how it was stored, and then in ways to try if the template fails."""
        messages = [self.spell(each) for each in messages]
        yield messages
        texts = [with_only_text(each) for each in messages]
        yield texts
        yield [with_calls(each, encode_arguments) for each in messages]
        yield [with_calls(each, encode_arguments) for each in texts]
        if self.reads_one_part:
            yield [with_parts(each) for each in messages]
