"""Reads a request's prompt as a row of blocks: each tool, each system text and each message.

That is the order in which a provider's cache reads them. The program's objects are only looked at.
"""

import json
import marshal
from collections.abc import Iterable, Sequence
from typing import Any

from firsttoken import semconv
from firsttoken.dialects.fields import Fields, fields, items, label

MOST_CHARACTERS = 1_000_000
MOST_BLOCKS = 4_000
_MOST_VALUES_IN_A_MESSAGE = 50_000
_DEEPEST_NESTING = 32
_MEDIA_SAMPLES = 512

_MESSAGE_KEYS = ("messages", "input", "contents", "prompt")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_SYSTEM_ROLES = ("system", "developer")
#: With one of these arguments, the model reads more than the blocks that we can see and place.
_HELD_ELSEWHERE = frozenset(
    (
        *("previous_response_id", "previous_interaction_id", "conversation", "context"),
        *("cached_content", "cachedContent", "promptVariables", "documents"),
        *("voice", "file"),  # Speech and transcription
    )
)
#: A model does not read these. Programs move a cache's markers along as a conversation grows.
_NOT_READ = frozenset(("role", "type", "cache_control", "cachePoint", "prompt_cache_breakpoint"))
_NOT_IN_A_SINGLE_TOOL = frozenset(
    ("cache_control", "function_declarations", "functionDeclarations")
)
_TEXT_KEYS = frozenset(("content", "parts", "text", "output", "thinking"))
#: Strings under these names are encoded images, audio, files and signatures.
_MEDIA_KEYS = frozenset(
    (
        *("data", "bytes", "url", "image_url", "images", "file_data", "audio", "result"),
        *("signature", "thought_signature", "thoughtSignature", "encrypted_content"),
    )
)


class NotComparable(Exception):
    """The prompt is too large, or some of it is not in memory."""


class Blocks:
    """A prompt's blocks. They refer to its text, so they live only while it is compared."""

    __slots__ = ("contents", "first_message", "message_offset", "roles", "tools")

    def __init__(self) -> None:
        #: Each block's text. A tool is packed as bytes, which is quicker than to write it as JSON.
        self.contents: list[str | bytes] = []
        self.roles: list[object] = []
        self.tools = 0
        #: The first block after the system prompt.
        self.first_message = 0
        #: The block that the program's list of messages starts with. It may be a system message.
        self.message_offset = 0

    def text(self, block: int) -> str:
        content = self.contents[block]
        return content if isinstance(content, str) else _as_json(marshal.loads(content))

    def place(self, block: int) -> tuple[str, int]:
        """The part that a block is in, and its index in the program's own list."""
        if block < self.tools:
            return semconv.PART_TOOLS, block
        if block < self.first_message:
            return semconv.PART_SYSTEM, block - self.tools
        return semconv.PART_MESSAGE, block - self.message_offset


def read_blocks(arguments: Fields) -> Blocks:
    """Raises `NotComparable` unless the arguments hold the whole prompt."""
    if "config" in arguments:  # Google's SDK has the tools and the system prompt there.
        arguments = {**fields(arguments["config"]), **arguments}
    if "prompt" in arguments and isinstance(arguments["prompt"], dict):  # A stored template
        raise NotComparable
    if not _HELD_ELSEWHERE.isdisjoint(arguments) and any(map(arguments.get, _HELD_ELSEWHERE)):
        raise NotComparable
    if not (messages := _first_list(arguments, _MESSAGE_KEYS)):
        raise NotComparable
    blocks = Blocks()
    if "toolConfig" in arguments:  # Bedrock has the tools there, and Gemini only settings.
        arguments = {**fields(arguments["toolConfig"]), **arguments}
    if tools := _first_list(arguments, ("tools", "functions")):
        _add_tools(blocks, tools)
    for part in _first_list(arguments, _SYSTEM_KEYS):
        blocks.contents.append(part if type(part) is str else _text_of(part))
        blocks.roles.append("system")
    blocks.first_message = blocks.message_offset = len(blocks.roles)
    _add_messages(blocks, messages)
    if blocks.first_message == blocks.tools:
        for role in blocks.roles[blocks.tools :]:
            if role not in _SYSTEM_ROLES:
                break
            blocks.first_message += 1
    if len(blocks.roles) > MOST_BLOCKS or sum(map(len, blocks.contents)) > MOST_CHARACTERS:
        raise NotComparable
    return blocks


def _first_list(arguments: Fields, names: tuple[str, ...]) -> Sequence[Any]:
    """The first of these arguments that is given. One that is a single item is a list of one."""
    for name in names:
        if (value := arguments.get(name)) is None:
            continue
        if isinstance(value, (list, tuple)):
            if len(value) > MOST_BLOCKS:
                raise NotComparable
            return value
        if isinstance(value, (str, dict)) or _is_model(value):
            return (value,)
        if isinstance(value, Iterable):  # To read a generator would take it from the SDK.
            raise NotComparable
    return ()


def _is_model(value: object) -> bool:
    return hasattr(type(value), "__pydantic_fields_set__")


def _add_tools(blocks: Blocks, tools: Sequence[Any]) -> None:
    for tool in tools:
        is_single = type(tool) is dict and _NOT_IN_A_SINGLE_TOOL.isdisjoint(tool)
        for each in (tool,) if is_single else _functions_in(tool):
            try:
                # Later versions of the format also depend on which objects are shared.
                blocks.contents.append(marshal.dumps(each, 2))
            except ValueError:
                blocks.contents.append(_as_json(each))
    blocks.tools = len(blocks.contents)
    blocks.roles += ["tools"] * blocks.tools


def _functions_in(tool: Any) -> Sequence[Any]:
    found = fields(tool)
    if "cache_control" in found:
        return ({name: value for name, value in found.items() if name != "cache_control"},)
    # One of Gemini's tools is a list of functions.
    return items(found.get("function_declarations") or found.get("functionDeclarations")) or (tool,)


def _as_json(tool: object) -> str:
    try:
        return json.dumps(tool, ensure_ascii=False, separators=(",", ":"), default=_described)
    except (TypeError, ValueError, RecursionError):
        raise NotComparable from None


def _described(value: Any) -> object:
    if _is_model(value):
        return {name: each for name, each in fields(value).items() if each is not None}
    if callable(value):  # Google's SDK declares a function by its name and its docstring.
        return [getattr(value, "__name__", ""), value.__doc__]
    raise NotComparable


def _add_messages(blocks: Blocks, messages: Sequence[Any]) -> None:
    contents, roles = blocks.contents, blocks.roles
    for message in messages:
        found = message if type(message) is dict else fields(message)
        role, content = found.get("role"), None
        if type(role) is not str:
            role = label(role)
        # Most messages are a role and one text, which need no search.
        elif len(found) == 2 or (len(found) == 3 and "type" in found):
            content = found.get("content") or found.get("parts")
            if type(content) is list and len(content) == 1:
                part = content[0]
                content = (part if type(part) is dict else fields(part)).get("text")
        roles.append(role)
        contents.append(content if type(content) is str else _text_of(message))


def _text_of(message: object) -> str:
    """Each text in the message starts a line. Its other values take no line of their own."""
    found: list[str] = []
    _collect(message, "text", found, 0)
    if sum(map(len, found)) > MOST_CHARACTERS:
        raise NotComparable
    if found and found[-1] == "\n":
        found.pop()
    return "".join(found)


def _collect(value: Any, key: object, found: list[str], depth: int) -> None:
    if isinstance(value, str):
        if key in _MEDIA_KEYS:
            found += (_stand_in(value), ". ")
        else:
            found += (value, "\n" if key in _TEXT_KEYS else ". ")
    elif depth > _DEEPEST_NESTING or len(found) > _MOST_VALUES_IN_A_MESSAGE:
        raise NotComparable
    elif isinstance(value, (list, tuple)):
        for each in value:
            _collect(each, key, found, depth + 1)
    elif isinstance(value, dict) or _is_model(value):
        members = fields(value)
        for name, each in members.items():
            if each is not None and name not in _NOT_READ:
                # Anthropic's documents have `data` whether they are text or encoded.
                is_text = name == "data" and members.get("type") == "text"
                _collect(each, "text" if is_text else name, found, depth + 1)
    elif isinstance(value, (bytes, bytearray)):
        found += (_stand_in(value), ". ")
    elif isinstance(value, (int, float)):
        found += (f"{hash(value):x}", ". ")
    elif value is not None:
        raise NotComparable


def _stand_in(media: str | bytes | bytearray) -> str:
    """A few characters that tell one image or sound from another, by its length and a sample."""
    sample = media[:: len(media) // _MEDIA_SAMPLES + 1]
    return f"{hash((len(media), sample if isinstance(sample, str) else bytes(sample))):+017x}"
