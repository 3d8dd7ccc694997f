"""Finds what a template writes round an assistant's turn, by running it on stand-ins for the messages.

Each stand-in has the role and the keys of its message, and a placeholder for its words. What stands between
two placeholders in the result is the template's own text.
"""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from typing import Any

from chat_messages import REASONING_KEYS, has_parts, with_calls
from chat_template import ChatTemplate, Message, TemplateFault

# With the numbers of the message and of its part.
PLACEHOLDER = re.compile(r"Zq(\d+)x(\d+)qZ", re.IGNORECASE)
# What a template spells a control token as, such as <|im_end|> or [/INST].
CONTROL = re.compile(r"<[^<>\s]{1,60}>|\[/?\w{1,60}\]")
ATOM = re.compile(rf"{CONTROL.pattern}|\w+|.", re.DOTALL)


@dataclass(frozen=True)
class Delimiters:
    opening: str  # from the end of the previous message to where the assistant begins to speak
    prefill: str  # what a generation prompt has beyond that, such as "<think>\n"
    closing: str  # the control token that ends the turn; empty if there is none


def shared_start(first: str, second: str, offset: int = 0) -> str:
    """The longest text that both begin with, the second at `offset`, in whole words and control tokens."""
    length = 0
    for ours, theirs in zip(ATOM.finditer(first), ATOM.finditer(second, offset)):
        if ours[0] != theirs[0]:
            break
        length = ours.end()
    return first[:length]


def stand_in(message: Message, index: int, speaks: bool = False) -> Message:
    """With `speaks`, it has a content even if the message has only calls."""
    placeholders = (f"Zq{index}x{part}qZ" for part in itertools.count())

    def call(function: dict[str, Any]) -> dict[str, Any]:
        arguments = "{}" if isinstance(function.get("arguments"), str) else {}
        return {**function, "name": next(placeholders), "arguments": arguments}

    result = with_calls(message, call)
    if message.get("content") or speaks or "tool_calls" not in message:
        words = next(placeholders)
        result["content"] = [{"type": "text", "text": words}] if has_parts(message) else words
    result.update({key: next(placeholders) for key in REASONING_KEYS if message.get(key)})
    return result


def text_around(text: str, index: int) -> tuple[str, str] | None:
    """The template's text just before and just after a message's words, or None if it does not show them."""
    found = list(PLACEHOLDER.finditer(text))
    # Only a part's first place counts, since a tool's result may repeat the name of the call.
    own = {each[2]: each for each in reversed(found) if int(each[1]) == index}.values()
    if not own:
        return None
    first, end = min(each.start() for each in own), max(each.end() for each in own)
    others = [each for each in found if int(each[1]) != index]
    before = max((each.end() for each in others if each.end() <= first), default=0)
    after = min((each.start() for each in others if each.start() >= end), default=len(text))
    return text[before:first], text[end:after]


class Probe:
    """The questions that are put to a template about one turn of a chat."""

    def __init__(
        self, template: ChatTemplate, messages: list[Message], variables: dict[str, Any], index: int
    ):
        self.template = template
        self.variables = variables
        self.index = index
        self.messages = [stand_in(message, place) for place, message in enumerate(messages)]
        if not self.around(self.messages):
            self.messages[index] = stand_in(messages[index], index, speaks=True)

    def render(self, messages: list[Message], prompts: bool = False) -> str:
        try:
            return self.template.render(messages, self.variables, prompts)
        except TemplateFault:
            return ""

    def around(self, messages: list[Message]) -> tuple[str, str] | None:
        return text_around(self.render(messages), self.index)

    def plain(self, role: str, index: int) -> Message:
        return stand_in({"role": role, "content": [] if any(map(has_parts, self.messages)) else ""}, index)

    def find(self) -> Delimiters | None:
        index = self.index
        earlier = self.messages[:index]
        question = self.plain("user", len(self.messages))
        answer = self.plain("assistant", index)
        as_last = self.around(self.messages[: index + 1])
        is_last = index + 1 == len(self.messages)
        as_inner = self.around([*self.messages, question] if is_last else self.messages)
        here = as_last if is_last else as_inner
        if not here:
            return None
        plain_inner = self.around([*earlier, answer, question]) or here
        plain_last = self.around([*earlier, answer]) or here

        # The turn begins where the generation prompt ends. Without one, it begins where plain words would.
        unprompted, prompt = (PLACEHOLDER.split(self.render(earlier, each))[-1] for each in (False, True))
        opening = shared_start(here[0], plain_inner[0])
        prompted = shared_start(opening, prompt)
        if len(prompted) > len(shared_start(opening, unprompted)):
            opening = prompted
        elif opening.rstrip(" ") == unprompted:
            opening = unprompted  # after "[/INST]", the space before an answer is the model's own
        prefill = prompt[len(opening) :] if prompt.startswith(opening) else ""

        inner_closing = closing_of(plain_inner[1], plain_inner[1], plain_last[1], opening)
        last_closing = closing_of(plain_last[1], plain_inner[1], plain_last[1], opening)
        tails = (as_inner or here)[1], (as_last or here)[1]
        closing = closing_of(here[1], *tails, opening)
        if "tool_calls" in self.messages[index]:
            usual = [each for each in CONTROL.findall(here[1]) if each in (inner_closing, last_closing)]
            following = CONTROL.match(here[1], len(shared_start(*tails)))
            # Where a chat's last turn has no closing, the header of the next is what ends one.
            closing = usual[0] if usual else following[0] if following and not last_closing else closing
        return Delimiters(opening, prefill, closing)


def closing_of(here: str, as_inner: str, as_last: str, opening: str) -> str:
    """Takes what follows an answer where it stands, in the middle of a chat, and at the end of one. What the
    last two have in common belongs to the answer, and not to the next turn or to the end of the text."""
    first_control = CONTROL.search(opening)
    header = opening[first_control.end() :] if first_control else ""
    if header.strip():
        as_last = as_last.removesuffix(header)  # some templates prompt whether or not they are asked to
    shared = CONTROL.findall(shared_start(as_inner, as_last))
    following = CONTROL.match(here.lstrip())
    return shared[-1] if shared else following[0] if following else ""
