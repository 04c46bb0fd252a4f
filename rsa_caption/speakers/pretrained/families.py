"""The families of transformers models, and how each is run."""

from dataclasses import dataclass

from rsa_caption.speakers.pretrained.adapter import Adapter
from rsa_caption.speakers.pretrained.chat import Chat, Gemma3, Idefics3, InternVL, SmolVLM2
from rsa_caption.speakers.pretrained.decoder_only import PaliGemma
from rsa_caption.speakers.pretrained.encoder_decoder import Blip, Florence2, VisionEncoderDecoder
from rsa_caption.speakers.pretrained.qwen import Qwen2, Qwen3


@dataclass(frozen=True)
class Family:
    """What is known of one `model_type`.

    Attributes:
        adapter: Runs it a token at a time. With none, it writes whole captions.
        task: The default prompt of a model that has no chat template.
        english_only: It writes English, whatever it is asked.
        takes_int8: Its captions have been measured with linear layers in 8-bit integers.
    """

    adapter: type[Adapter] | None
    task: str | None = None
    english_only: bool = False
    takes_int8: bool = False


FAMILIES = {
    "idefics3": Family(Idefics3, english_only=True, takes_int8=True),
    "smolvlm": Family(SmolVLM2, english_only=True, takes_int8=True),
    "qwen2_vl": Family(Qwen2),
    "qwen2_5_vl": Family(Qwen2),
    "qwen3_vl": Family(Qwen3),
    "qwen3_vl_moe": Family(Qwen3),
    "gemma3": Family(Gemma3),
    "internvl": Family(InternVL),
    "llava": Family(Chat),
    "paligemma": Family(PaliGemma, task="caption en"),
    "florence2": Family(Florence2, task="<CAPTION>", english_only=True),
    "blip": Family(Blip, english_only=True),
    "vision-encoder-decoder": Family(VisionEncoderDecoder, english_only=True),
    "blip-2": Family(None, english_only=True),
    "git": Family(None, english_only=True),
}

# Any other model is one of these, by whether it has a chat template.
OTHER_CHAT_MODEL = Family(Chat)
OTHER_MODEL = Family(None)
