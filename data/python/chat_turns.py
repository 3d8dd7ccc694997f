"""Finds the assistant's turns in the text that a template made of a chat.

A template may trim, move or drop what was said, and may write a turn in another way once a later one follows.
So neither a search for the words nor a rendering of the chat's beginning can tell where a turn is. Instead
the whole chat is rendered again, with a marker at both ends of each message's words. If the text is the same
but for the markers, they are its anchors. The template's delimiters are then looked for only between the
anchors, where nothing that a message quotes can be taken for them.
"""

from __future__ import annotations

import itertools
import re
from typing import Any

from chat_delimiters import ATOM, Delimiters, Probe, shared_start
from chat_messages import REASONING_KEYS, has_parts
from chat_template import ChatTemplate, Message, Range, TemplateFault

# Between two of Unicode's noncharacters, which are set aside for a program's own use.
MARKER = re.compile("\ufdd0(\\d+)\ufdd1")
NOT_SPACE = re.compile(r"\S")
LARGEST_CACHE = 4096


def mark_text(text: str, marker: str) -> str:
    """Inside the white space, so that a template can still trim it."""
    words = text.strip()
    if not words:
        return text
    first = len(text) - len(text.lstrip())
    return f"{text[:first]}{marker}{words}{marker}{text[first + len(words) :]}"


def mark(message: Message, index: int) -> Message:
    marker = f"\ufdd0{index}\ufdd1"
    marked = dict(message)
    for key in ("content", *REASONING_KEYS):
        if isinstance(message.get(key), str):
            marked[key] = mark_text(message[key], marker)
    if has_parts(message):
        marked["content"] = [{**part, "text": mark_text(part["text"], marker)} for part in message["content"]]
    return marked


def shape_of(message: Message | None) -> Any:
    """What a template's delimiters may depend on."""
    if message is None:
        return None
    keys = tuple(key for key, value in message.items() if value)
    return message["role"], str(message.get("name")), type(message.get("content")), keys


class TurnFinder:
    def __init__(self, template: ChatTemplate) -> None:
        self.template = template
        self.known: dict[Any, Delimiters | None] = {}

    def read_markers(
        self, marked: list[Message], variables: dict[str, Any], text: str
    ) -> dict[int, Range] | None:
        """None if the markers changed the text."""
        try:
            pieces = MARKER.split(self.template.render(marked, variables))
        except TemplateFault:
            return None
        if "".join(pieces[::2]) != text:
            return None
        anchors: dict[int, Range] = {}
        offset = 0
        for place in range(1, len(pieces), 2):
            offset += len(pieces[place - 1])
            index = int(pieces[place])
            anchors[index] = (anchors.get(index, (offset,))[0], offset)
        return anchors

    def anchors(
        self, messages: list[Message], variables: dict[str, Any], text: str
    ) -> tuple[dict[int, Range], bool]:
        """Gives where the words of each message lie, as far as the text shows them, and whether it lacks
        some."""
        marked = [mark(message, index) for index, message in enumerate(messages)]
        anchors = self.read_markers(marked, variables, text)
        if anchors is not None:
            is_missing = (
                index not in anchors and marked[index].get("content") != message.get("content")
                for index, message in enumerate(messages)
            )
            return anchors, any(is_missing)
        # The template looks into some message, so each is marked only if that leaves the text as it is.
        anchors = {}
        pending = [range(len(messages))]
        while pending:
            some = pending.pop()
            found = self.read_markers(
                [*messages[: some.start], *marked[some.start : some.stop], *messages[some.stop :]],
                variables,
                text,
            )
            if found is not None:
                anchors.update(found)
            elif len(some) > 1:
                pending += [some[: len(some) // 2], some[len(some) // 2 :]]
        return anchors, False

    def delimiters(
        self, messages: list[Message], variables: dict[str, Any], index: int, is_latest: bool
    ) -> Delimiters | None:
        settings = repr(
            [(name, name in ("tools", "documents") or value) for name, value in variables.items()]
        )
        previous = messages[index - 1] if index > 0 else None
        following = messages[index + 1] if index + 1 < len(messages) else None
        key = (settings, is_latest, shape_of(previous), shape_of(messages[index]), shape_of(following))
        if key not in self.known:
            if len(self.known) == LARGEST_CACHE:
                self.known.clear()
            self.known[key] = Probe(self.template, messages, variables, index).find()
        return self.known[key]

    def turns(
        self, messages: list[Message], variables: dict[str, Any], text: str, anchors: dict[int, Range]
    ) -> dict[int, Range]:
        """By the index of each message of the assistant's: what it generates, up to the token that ends its
        turn."""
        last_question = max(
            (index for index, each in enumerate(messages) if each["role"] == "user"), default=-1
        )
        turns = {}
        cursor = 0
        for index, message in enumerate(messages):
            own = anchors.get(index)
            if message["role"] != "assistant":
                # A system message may have been moved behind the turns that follow it.
                if own and message["role"] not in ("system", "developer"):
                    cursor = max(cursor, own[1])
                continue
            delimiters = self.delimiters(messages, variables, index, index > last_question)
            if not delimiters:
                continue
            first = find_beginning(text, delimiters, cursor, own)
            following = anchors.get(index + 1, (len(text), 0) if index + 1 == len(messages) else None)
            end = (
                None
                if first is None
                else find_end(text, delimiters, max(first, own[1]) if own else first, following)
            )
            if first is None or end is None:
                raise TemplateFault(
                    f"cannot tell where message {index + 1} lies in what the chat template makes of it; put "
                    "{% generation %} and {% endgeneration %} round the assistant's part of the template"
                )
            turns[index] = (first, end)
            # The token that ends a turn also begins the opening of the next, if that is the assistant's too.
            cursor = max(first, end - len(delimiters.closing))
        return turns


def find_opening(text: str, opening: str, cursor: int, own: Range | None) -> int | None:
    """Gives where it ends. `own` is the anchor of the turn's message."""
    found = text.rfind(opening, cursor, own[0]) if own and opening.strip() else -1
    if found < 0:
        # The message's words may supply the opening's end, such as "<think>".
        found = text.find(opening, cursor, own[0] + len(opening) - bool(opening) if own else len(text))
    return found + len(opening) if found >= 0 else None


def find_beginning(text: str, delimiters: Delimiters, cursor: int, own: Range | None) -> int | None:
    limit = own[0] if own else len(text)
    # The opening begins with the end of the previous message, which may differ from a stand-in's.
    endings = (delimiters.opening[atom.end() :] for atom in ATOM.finditer(delimiters.opening))
    for opening in itertools.chain([delimiters.opening], filter(str.strip, endings)):
        first = find_opening(text, opening, cursor, own)
        if first is not None:
            return min(first + len(shared_start(delimiters.prefill, text, first)), limit)
    # The template has joined the message to the one before it.
    return own[0] if own else None


def find_end(text: str, delimiters: Delimiters, cursor: int, following: Range | None) -> int | None:
    """`cursor` is past the turn's words, and `following` is the anchor of the next message."""
    closing = delimiters.closing
    if not closing:
        word = NOT_SPACE.search(text, cursor)
        return word.start() if word else len(text)
    if following and following[0] >= cursor:
        found = text.rfind(closing, cursor, following[0])
        return found + len(closing) if found >= 0 else cursor
    found = text.find(closing, cursor)
    return found + len(closing) if found >= 0 else None
