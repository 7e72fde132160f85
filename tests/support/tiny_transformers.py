"""Models in transformers' format, with random weights and a vocabulary of a few words."""

import json

import torch

_WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] a the red black bird forest sea land water good bad not film , ."
VOCABULARY = _WORDS.split()
SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def tokenizer(**options):
    import transformers

    return transformers.BertTokenizer(vocab={word: at for at, word in enumerate(VOCABULARY)}, **options)


def save_image_text_model(folder, family):
    """`family` is CLIP or Siglip. It takes 8 pixels and 12 tokens."""
    import transformers

    torch.manual_seed(0)
    text = SIZES | {"vocab_size": len(VOCABULARY), "max_position_embeddings": 12}
    text |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    config = getattr(transformers, f"{family}Config")(
        text_config=text, vision_config=SIZES | {"image_size": 8, "patch_size": 4}, projection_dim=6
    )
    parts = (
        getattr(transformers, f"{family}Model")(config).eval(),
        getattr(transformers, f"{family}ImageProcessor")(do_resize=False, do_center_crop=False),
        tokenizer(model_input_names=["input_ids", "attention_mask"] if family == "CLIP" else ["input_ids"]),
    )
    for part in parts:
        part.save_pretrained(folder)
    return parts


def save_text_model(folder, pooling=None, modules=("Transformer", "Pooling", "Normalize"), spread=0.3):
    """A BERT of 32 positions. With `pooling`, it gets sentence-transformers' files too.

    With a small `spread` of the weights, its mean over the tokens is about a bag of words.
    """
    import transformers

    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(VOCABULARY), max_position_embeddings=32, initializer_range=spread, **SIZES
    )
    parts = transformers.BertModel(config).eval(), tokenizer()
    for part in parts:
        part.save_pretrained(folder)
    if pooling:
        listed = [
            {"type": f"sentence_transformers.models.{name}", "path": f"{at}_{name}"} for at, name in enumerate(modules)
        ]
        (folder / "1_Pooling").mkdir(exist_ok=True)
        for name, content in (
            ("modules.json", listed),
            ("1_Pooling/config.json", pooling),
            ("sentence_bert_config.json", {"max_seq_length": 16}),
        ):
            (folder / name).write_text(json.dumps(content))
    return parts
