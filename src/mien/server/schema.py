"""A chat completion request. What Mien cannot honour is refused, unless its value changes nothing."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt, model_validator

from mien.engine.request import Message
from mien.errors import MienError

MOST_MESSAGES, MOST_CHOICES = 1000, 16
_MOST_KEYS, _FLAT_OBJECTS = 300, ("logit_bias", "metadata", "dials", "clamp_features")

# Each wrong entry would otherwise become an error of its own, and a body can hold millions.
type Few[T] = Annotated[list[T], Field(max_length=128, fail_fast=True)]
Number = Annotated[float, Field(strict=True)]
Stop = Annotated[str, Field(min_length=1, max_length=200)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """Clients send null for a parameter that is not set."""
        if not isinstance(given, dict):
            return given
        known = (value for name, value in given.items() if name in _FLAT_OBJECTS and isinstance(value, dict))
        if max(map(len, [given, *known])) > _MOST_KEYS:
            raise ValueError(f"an object has over {_MOST_KEYS} keys")
        return {name: value for name, value in given.items() if value is not None}


class _Part(BaseModel):
    type: Literal["text", "refusal"]
    text: str = ""
    refusal: str = ""


class _Called(BaseModel):
    name: str
    arguments: str


class _Call(BaseModel):
    id: str
    type: Literal["function"] = "function"
    function: _Called


class _Message(Strict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | Few[_Part] = ""
    name: str | None = None
    tool_calls: Few[_Call] = []
    tool_call_id: str | None = None
    refusal: str = ""
    annotations: Annotated[list[Any], Field(max_length=0)] = []
    # Some clients send these back with an earlier reply. They are not passed on.
    provider_specific_fields: Any = None
    reasoning_content: Any = None

    def for_template(self) -> Message:
        parts = (
            [self.content] if isinstance(self.content, str) else [p.text + p.refusal for p in self.content]
        )
        turn: dict[str, Any] = {
            "role": "system" if self.role == "developer" else self.role,
            "content": "\n".join(parts) + self.refusal,
            **self.model_dump(include={"name", "tool_call_id"}, exclude_none=True),
        }
        if self.tool_calls:
            turn["tool_calls"] = [_for_template(call) for call in self.tool_calls]
        return turn


def _for_template(call: _Call) -> dict[str, Any]:
    """Templates take the arguments as an object."""
    try:
        arguments = json.loads(call.function.arguments or "{}")
    except ValueError, RecursionError:
        raise MienError(f"The arguments of the tool call {call.id!r} are not valid JSON.") from None
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.function.name, "arguments": arguments},
    }


class _Function(Strict):
    name: str
    description: str = ""  # Some templates need one.
    parameters: dict[str, Any] | None = None
    strict: Literal[False] = Field(False, exclude=True)


class _Tool(Strict):
    type: Literal["function"]
    function: _Function


class _StreamOptions(Strict):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


class _TextFormat(Strict):
    type: Literal["text"]


class MienFields(Strict):
    dials: dict[str, Number] = {}
    cap: StrictBool | None = None
    assistantness: StrictBool | None = None
    """The default is to read it, if the server has an atlas."""
    strip_marker: StrictBool = False
    clamp_features: Annotated[dict[int, Number], Field(max_length=8)] = {}
    """Only the operator may."""


class ChatRequest(Strict):
    model: Annotated[str, Field(max_length=1000)]
    messages: Annotated[list[_Message], Field(min_length=1, max_length=MOST_MESSAGES, fail_fast=True)]
    mien: MienFields = MienFields()
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    max_tokens: Annotated[StrictInt, Field(ge=1)] | None = None
    max_completion_tokens: Annotated[StrictInt, Field(ge=1)] | None = None
    temperature: Annotated[Number, Field(ge=0, le=2)] | None = None
    top_p: Annotated[Number, Field(gt=0, le=1)] | None = None
    seed: Annotated[StrictInt, Field(ge=-(2**63), lt=2**64)] | None = None
    n: Annotated[StrictInt, Field(ge=1, le=MOST_CHOICES)] = 1
    stop: Stop | Annotated[list[Stop], Field(max_length=16)] = []
    logit_bias: dict[int, Annotated[Number, Field(ge=-100, le=100)]] = {}
    tools: Few[_Tool] = []
    tool_choice: Literal["auto", "none"] = "auto"
    parallel_tool_calls: bool = True

    frequency_penalty: Literal[0] = 0
    presence_penalty: Literal[0] = 0
    logprobs: Literal[False] = False
    store: Literal[False] = False
    response_format: _TextFormat | None = None
    modalities: Few[Literal["text"]] = []
    service_tier: Literal["auto", "default"] = "auto"
    # These describe the caller, and ask nothing of the reply.
    user: str = ""
    safety_identifier: str = ""
    prompt_cache_key: str = ""
    metadata: dict[str, str] = {}

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if len({self.max_tokens, self.max_completion_tokens} - {None}) > 1:
            raise ValueError("max_tokens and max_completion_tokens differ")
        return self
