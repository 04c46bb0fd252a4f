"""Transformers models with random weights, built from configs and saved as a user's would be."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

TEXT = ["User: Describe this image in one short sentence. Assistant: a red ball, a blue flag"] * 2
SPECIAL = ["<pad>", "<s>", "</s>", "<image>", "<fake_token_around_image>", "<global-img>"]
SPECIAL += ["<end_of_utterance>", "<|image_pad|>", "<|video_pad|>"]
PAD, START, END, IMAGE, *_, QWEN_IMAGE, QWEN_VIDEO = range(len(SPECIAL))
TEMPLATE = (
    "{% for m in messages %}{{ m.role | capitalize }}:{% for c in m.content %}"
    "{% if c.type == 'image' %}<image>{% else %} {{ c.text }}{% endif %}{% endfor %}</s>"
    "{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)
LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
SIZES = LAYERS | {"hidden_size": 16, "intermediate_size": 32}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
SQUARE = {"height": 32, "width": 32}


def tokenizer():
    """Byte-level, so any character beyond ASCII is split over tokens."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=SPECIAL, initial_alphabet=alphabet)
    core.train_from_iterator([*TEXT, "日本 本日"], trainer)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", bos_token="<s>", eos_token="</s>"
    )


def idefics3(words, text):
    config = hf.Idefics3Config(
        vision_config=VISION, text_config=text, image_token_id=IMAGE, pad_token_id=PAD
    )
    pictures = hf.Idefics3ImageProcessor(max_image_size={"longest_edge": 32})
    processor = hf.Idefics3Processor(pictures, words, image_seq_len=4, chat_template=TEMPLATE)
    return hf.Idefics3ForConditionalGeneration(config), [processor]


def llava(words, text):
    config = hf.LlavaConfig(vision_config=VISION, text_config=text, image_token_index=IMAGE)
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE),
        words,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE,
    )
    return hf.LlavaForConditionalGeneration(config), [processor]


def qwen(words, text):
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 100}
    config = hf.Qwen2VLConfig(
        vision_config={"depth": 1, "embed_dim": 16, "num_heads": 2, "hidden_size": 16},
        text_config=text | {"rope_parameters": rope},
        image_token_id=QWEN_IMAGE,
        video_token_id=QWEN_VIDEO,
    )
    processor = hf.Qwen2VLProcessor(
        hf.Qwen2VLImageProcessor(size={"shortest_edge": 56**2, "longest_edge": 84**2}),
        words,
        hf.Qwen2VLVideoProcessor(),
        chat_template=TEMPLATE.replace("<image>", "<s><|image_pad|>"),
    )
    return hf.Qwen2VLForConditionalGeneration(config), [processor]


def blip(words, text):
    text = text | {"sep_token_id": END, "encoder_hidden_size": 16}
    config = hf.BlipConfig(vision_config=VISION, text_config=text, initializer_range=0.3)
    return hf.BlipForConditionalGeneration(config), [hf.BlipImageProcessor(size=SQUARE), words]


def vit_gpt2(words, text):
    decoder = hf.GPT2Config(
        **LAYERS, n_embd=24, vocab_size=text["vocab_size"], bos_token_id=END, eos_token_id=END
    )
    config = hf.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        hf.ViTConfig(**VISION), decoder, decoder_start_token_id=END, pad_token_id=END
    )
    return hf.VisionEncoderDecoderModel(config), [hf.ViTImageProcessor(size=SQUARE), words]


CHATS = {"idefics3": idefics3, "llava": llava, "qwen": qwen}
BUILDERS = CHATS | {"blip": blip, "vit-gpt2": vit_gpt2}


def save_tiny_model(kind, folder):
    torch.manual_seed(0)
    words = tokenizer()
    ids = {"pad_token_id": PAD, "bos_token_id": START, "eos_token_id": END}
    text = SIZES | ids | {"vocab_size": len(words) + 16, "num_key_value_heads": 1}
    model, others = BUILDERS[kind](words, text)
    for part in (model, *others):
        part.save_pretrained(folder)
    return folder
