"""Runs a chat template in Jinja2's sandbox, with the settings, filters and tags of transformers."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any, Callable, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from refusal import Refusal

if tuple(map(int, jinja2.__version__.split(".")[:2])) < (3, 1):
    raise ImportError(f"its Jinja2 is {jinja2.__version__}, and 3.1 is needed")

LONGEST_TEXT = 16 << 20
DICTIONARY_ATTRIBUTES = frozenset(dir(dict))

Message = dict[str, Any]
Range = tuple[int, int]


class TemplateFault(Refusal):
    """The template refuses a chat, or fails on it."""


class Sandbox(ImmutableSandboxedEnvironment):
    verdicts: dict[tuple[type, str], bool] = {}

    def getattr(self, obj: Any, attribute: str) -> Any:
        """`message.role` is most of a template's work, and Jinja2 would first raise and catch an error for
        it."""
        if type(obj) is dict and attribute not in DICTIONARY_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """The answer depends only on the type and the name, and takes long to find."""
        key = type(obj), attr
        if key not in self.verdicts:
            empties_list = isinstance(obj, list) and attr in ("clear", "pop")  # allowed before Jinja2 3.1.5
            self.verdicts[key] = not empties_list and super().is_safe_attribute(obj, attr, value)
        return self.verdicts[key]


class GenerationTag(Extension):
    """{% generation %} … {% endgeneration %}, by which a template says what the assistant generates."""

    tags = {"generation"}
    is_used = False
    on_block: Callable[[str], None]

    def parse(self, parser: Parser) -> nodes.Node:
        self.is_used = True
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method("_report"), [], [], body, lineno=line)

    def _report(self, caller: Callable[[], str]) -> str:
        block = caller()
        self.on_block(block)
        return block


def refuse(message: str) -> NoReturn:
    raise TemplateFault(f"the chat template refuses it: {message}")


def to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Jinja2's own filter would sort the keys and escape HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


class ChatTemplate:
    def __init__(self, source: str, special_tokens: dict[str, Any], now: datetime) -> None:
        sandbox = Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, loopcontrols])
        sandbox.filters["tojson"] = to_json
        sandbox.globals.update(raise_exception=refuse, strftime_now=now.strftime)
        tag = next(each for each in sandbox.extensions.values() if isinstance(each, GenerationTag))
        tag.on_block = lambda block: self.generated.append((self.length, self.length + len(block)))
        try:
            self.program = sandbox.from_string(source)
        except jinja2.TemplateSyntaxError as fault:
            raise Refusal(f"line {fault.lineno} of the chat template is not valid Jinja: {fault}") from fault
        except (SyntaxError, RecursionError) as fault:
            raise Refusal(f"the chat template is not valid Jinja: {fault}") from fault
        self.has_generation_tags = tag.is_used
        self.defaults = {**special_tokens, "tools": None, "documents": None}
        self.length = 0
        self.generated: list[Range] = []
        """The blocks of the latest text that lie in generation tags."""

    def render(self, messages: list[Message], variables: dict[str, Any], prompts: bool = False) -> str:
        """With `prompts`, the text ends by asking the assistant to speak."""
        pieces = []
        self.length = 0
        self.generated = []
        given = {**self.defaults, **variables, "messages": messages, "add_generation_prompt": prompts}
        try:
            for piece in self.program.generate(given):
                pieces.append(piece)
                self.length += len(piece)
                if self.length > LONGEST_TEXT:
                    raise Refusal(f"the chat template makes more than the limit of {LONGEST_TEXT} characters")
        except (Refusal, MemoryError):
            raise
        except Exception as fault:
            raise TemplateFault(f"the chat template fails on it: {fault}") from fault
        return "".join(pieces)
