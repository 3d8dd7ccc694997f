"""Lays chats out by a model's template, and says which parts of each text are learnt.

The first request has `templates`, by name, `special_tokens`, and `now` for a template that writes a date.
Each later one has a `record` and the `form` that names its keys. It is answered with:

    text     the chat as the model sees it
    learnt   pairs of offsets into the text's UTF-8, in order
    stops    the control tokens that end the learnt turns
    omitted  true under what the text lacks: messages, tools, documents, calls, reasoning, stop or answer
"""

from __future__ import annotations

import contextlib
import json
import re
import resource
import signal
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from chat_delimiters import CONTROL
from chat_dialects import Dialect
from chat_messages import REASONING_KEYS, ROLES, NoAnswer, with_calls
from chat_records import Chat, read_chat
from chat_template import ChatTemplate, Message, Range, TemplateFault
from chat_turns import TurnFinder
from refusal import Refusal

# A template is a stranger's program. SIGPROF ends one that loops, even within a single operation of Python's.
CHAT_CPU_SECONDS = 5
MEMORY_MIB = 512
THOUGHT = re.compile(r"\A\s*<think>(.*?)</think>", re.DOTALL)
FINAL_CONTROL = re.compile(rf"({CONTROL.pattern})\s*\Z")


def limit_memory() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY or soft > MEMORY_MIB << 20:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_MIB << 20, hard))


def merge(ranges: list[Range], gap: int = 0) -> list[Range]:
    """Joins those that are at most `gap` apart; with -1, those that overlap."""
    merged: list[Range] = []
    for first, end in sorted(each for each in ranges if each[0] < each[1]):
        if merged and first <= merged[-1][1] + gap:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((first, end))
    return merged


def byte_offsets(text: str, ranges: list[Range], are_generated: bool) -> list[int]:
    """Where a generation block ends in a character of several tokens, transformers learns only the first."""
    offsets = []
    characters = total = 0
    for first, end in ranges:
        total += len(text[characters:first].encode())
        offsets.append(total)
        total += len(text[first:end].encode())
        offsets.append(total - (len(text[end - 1].encode()) - 1) * are_generated)
        characters = end
    return offsets


def without(ranges: list[Range], holes: list[Range]) -> list[Range]:
    kept = []
    for first, end in ranges:
        for hole in sorted(hole for hole in holes if first < hole[0] < end):
            kept.append((first, hole[0]))
            first = hole[1]
        kept.append((first, end))
    return kept


def endings(text: str, learnt: list[Range]) -> list[str]:
    """The control token that each range ends with, or an empty string."""
    found = (FINAL_CONTROL.search(text, max(first, end - 80), end) for first, end in merge(learnt))
    return [each[1] if each else "" for each in found]


def find_omissions(template: ChatTemplate, chat: Chat, text: str) -> Iterator[str]:
    """What the template does not show is what can be changed without changing its text."""

    def is_same(messages: list[Message], variables: dict[str, Any]) -> bool:
        with contextlib.suppress(TemplateFault):
            return template.render(messages, variables) == text
        return False

    for name in chat.variables.keys() & {"tools", "documents"}:
        if is_same(chat.messages, {**chat.variables, name: None}):
            yield name
    if any("tool_calls" in message for message in chat.messages):
        renamed = [with_calls(each, lambda function: {**function, "name": "Zq"}) for each in chat.messages]
        if is_same(renamed, chat.variables):
            yield "calls"
    # Templates drop the reasoning of earlier turns on purpose.
    last = next(message for message in reversed(chat.messages) if message["role"] == "assistant")
    thoughts = [*map(last.get, REASONING_KEYS), *THOUGHT.findall(str(last.get("content")))[:1]]
    if any(isinstance(thought, str) and thought.strip() not in text for thought in thoughts):
        yield "reasoning"


class Layout:
    """One template, and what has been found out about it."""

    def __init__(self, template: ChatTemplate) -> None:
        self.template = template
        self.dialect = Dialect(template)
        self.finder = TurnFinder(template)
        # The tokens that end a plain answer, unlike one that ends a call or that an answer quotes.
        self.stops: set[str] = set()
        messages = [{"role": role, "content": "a"} for role in ("user", "assistant", "user", "assistant")]
        with contextlib.suppress(TemplateFault):
            self.stops = set(endings(*self.render(Chat(messages, [False, True, False, True], {}))[:2])) - {""}

    def render(self, chat: Chat) -> tuple[str, list[Range], list[str]]:
        """Gives the text, what is learnt of it, and what it omits."""
        faults = []
        for messages in self.dialect.spellings(chat.messages):
            try:
                return self.render_as_is(Chat(messages, chat.is_learnt, chat.variables))
            except TemplateFault as fault:
                faults.append(fault)
        raise faults[0]

    def render_as_is(self, chat: Chat) -> tuple[str, list[Range], list[str]]:
        text = self.template.render(chat.messages, chat.variables)
        generated = [(min(first, len(text)), min(end, len(text))) for first, end in self.template.generated]
        anchors, lacks_messages = self.finder.anchors(chat.messages, chat.variables, text)
        omitted = [*(["messages"] if lacks_messages else []), *find_omissions(self.template, chat, text)]
        return text, merge(self.find_learnt(chat, text, generated, anchors), gap=-1), omitted

    def find_learnt(
        self, chat: Chat, text: str, generated: list[Range], anchors: dict[int, Range]
    ) -> list[Range]:
        answers = [index for index, message in enumerate(chat.messages) if message["role"] == "assistant"]
        if generated and all(chat.is_learnt[index] for index in answers):
            return generated
        turns = self.finder.turns(chat.messages, chat.variables, text, anchors)
        if not turns:
            raise TemplateFault("the chat template does not show what the assistant says")
        if not generated:
            # Some templates put a tool's result inside the turn that called it.
            results = [anchor for index, anchor in anchors.items() if index not in turns]
            return without([turn for index, turn in turns.items() if chat.is_learnt[index]], results)

        def speaker(end: int) -> int:
            return max((index for index, turn in turns.items() if turn[0] < end), default=min(turns))

        return [block for block in generated if chat.is_learnt[speaker(block[1])]]

    def lay_out(self, chat: Chat) -> dict[str, Any]:
        text, learnt, omitted = self.render(chat)
        ends = endings(text, learnt)
        stops = sorted(self.stops.intersection(ends))
        omitted += ["stop"] if self.stops and ends and not ends[-1] else []
        offsets = byte_offsets(text, learnt, self.template.has_generation_tags)
        return {"text": text, "learnt": offsets, "stops": stops, "omitted": dict.fromkeys(omitted, True)}


class ChatService:
    def __init__(self) -> None:
        self.setup: dict[str, Any] = {}
        self.layouts: dict[str, Layout] = {}
        limit_memory()

    def layout_for(self, chat: Chat) -> Layout:
        sources = self.setup["templates"]
        name = "tool_use" if chat.variables.get("tools") and "tool_use" in sources else "default"
        if name not in sources:
            raise Refusal(f"the model's chat templates are {', '.join(sources)}, and none is named default")
        if name not in self.layouts:
            template = ChatTemplate(sources[name], self.setup["special_tokens"] or {}, self.setup["now"])
            self.layouts[name] = Layout(template)
        return self.layouts[name]

    def check_roles(self, chat: Chat) -> None:
        """Many templates print any role, so a misspelt assistant would be shown and not learnt."""
        for index, role in enumerate(message["role"] for message in chat.messages):
            if role not in ROLES and not any(
                f"'{role}'" in source or f'"{role}"' in source for source in self.setup["templates"].values()
            ):
                raise Refusal(f"message {index + 1} has the role {role}, not system, user, assistant or tool")

    def answer(self, request: dict[str, Any]) -> bytes:
        if "templates" in request:
            now = datetime.fromisoformat(request["now"]) if request["now"] else datetime.now()
            self.setup = {**request, "now": now}
            return b"{}"
        signal.setitimer(signal.ITIMER_PROF, CHAT_CPU_SECONDS)
        try:
            chat = read_chat(request["record"], request["form"])
            self.check_roles(chat)
            reply = self.layout_for(chat).lay_out(chat) if any(chat.is_learnt) else {}
            return json.dumps(reply, ensure_ascii=False).encode()
        except NoAnswer:
            return b'{"omitted": {"answer": true}}'
        except MemoryError:
            raise Refusal(f"the chat template takes more than the limit of {MEMORY_MIB} MiB") from None
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
