"""A real model that is small enough for one CPU core, converted for llama.cpp.

Its makers publish safetensors. llama.cpp reads GGUF, and its own converter needs PyTorch.
"""

import json
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
ARCHITECTURE = gguf.MODEL_ARCH.LLAMA
BF16, Q8 = gguf.GGMLQuantizationType.BF16, gguf.GGMLQuantizationType.Q8_0


def build(folder):
    """Download the model into this folder, and return the GGUF file that is made of it there."""
    source = Path(folder)
    for name in FILES:
        hf_hub_download(REPOSITORY, name, local_dir=source)
    config = json.loads((source / "config.json").read_text())
    target = source / "model.gguf"
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    _add_dimensions(writer, config)
    _add_tokenizer(writer, source)
    _add_weights(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target


def _add_dimensions(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer, source):
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    kinds = {token["id"]: gguf.TokenType.CONTROL for token in tokenizer["added_tokens"]}
    tokens = {id: text for text, id in tokenizer["model"]["vocab"].items()}
    ids = range(len(tokens))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[id] for id in ids])
    writer.add_token_types([kinds.get(id, gguf.TokenType.NORMAL) for id in ids])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_weights(writer, source, config):
    names = gguf.TensorNameMap(ARCHITECTURE, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    tensors = dict(safetensors.deserialize((source / "model.safetensors").read_bytes()))
    for original in sorted(tensors):
        name = names.get_name(original, try_suffixes=[".weight"])
        data = np.frombuffer(tensors[original]["data"], np.uint8)
        weights = gguf.dequantize(data, BF16).reshape(tensors[original]["shape"])
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            weights = weights[_interleaved_rows(len(weights), head_size)]
        if weights.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weights, Q8), raw_dtype=Q8)
        else:
            writer.add_tensor(name, weights)


def _interleaved_rows(count, head_size):
    """Rotary embeddings pair the rows of a head: by halves upstream, as neighbours in llama.cpp."""
    half = head_size // 2
    firsts = [row for row in range(count) if row % head_size < half]
    return [row for first in firsts for row in (first, first + half)]
