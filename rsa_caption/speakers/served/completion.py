"""The parts of a chat completion that we read. The client's own types check nothing."""

from pydantic import AliasPath, BaseModel, Field, field_validator

from rsa_caption.speakers.whole import Reply


class Part(BaseModel):
    """One part of a reply. Some servers give the reasoning as a part of its own."""

    type: str
    text: str = ""


class Message(BaseModel):
    """A reply's content. We do not read the field in which some servers put the reasoning."""

    content: str | list[Part] | None = None
    refusal: str | None = None


class Choice(BaseModel):
    message: Message | None = None  # Gemini gives none for a reply that it has filtered
    finish_reason: str | None = None

    @field_validator("finish_reason")
    @classmethod
    def _is_finished(cls, reason: str | None) -> str | None:
        if reason in ("abort", "error"):
            raise ValueError("the server gave up on the reply")
        return reason

    @property
    def reply(self) -> Reply:
        if self.message is None:
            return Reply("", refused=True)
        content = self.message.content or ""
        if isinstance(content, list):
            content = "".join(part.text for part in content if part.type == "text")
        return Reply(
            content,
            truncated=self.finish_reason == "length",
            refused=bool(self.message.refusal) or self.finish_reason == "content_filter",
        )


class Completion(BaseModel):
    choices: list[Choice]
    prompt_tokens: int | None = Field(0, validation_alias=AliasPath("usage", "prompt_tokens"))
    reply_tokens: int | None = Field(0, validation_alias=AliasPath("usage", "completion_tokens"))
