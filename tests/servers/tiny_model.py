"""Writes a 100 kB model of random weights, which real Ollama and llama.cpp load and answer with.

Run it with a Python that has `gguf`: tiny_model.py OUT.gguf TRAINED_CONTEXT
"""

import sys

import gguf
import numpy

WIDTH = 32
TOKENS = [b"<unk>", b"<s>", b"</s>", *(f"<0x{byte:02X}>".encode() for byte in range(256))]

writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_context_length(int(sys.argv[2]))
writer.add_embedding_length(WIDTH)
writer.add_feed_forward_length(WIDTH)
writer.add_rope_dimension_count(WIDTH)
writer.add_block_count(1)
writer.add_head_count(1)
writer.add_head_count_kv(1)
writer.add_layer_norm_rms_eps(1e-5)
writer.add_file_type(0)
writer.add_tokenizer_model("llama")
writer.add_token_list(TOKENS)
writer.add_token_scores([0.0] * len(TOKENS))
writer.add_token_types([2, 3, 3] + [6] * 256)

shapes = dict.fromkeys(["token_embd", "output"], (len(TOKENS), WIDTH))
shapes |= dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], (WIDTH,))
shapes |= {
    f"blk.0.{name}": (WIDTH, WIDTH)
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
}
random = numpy.random.default_rng(0)
for name, shape in shapes.items():
    writer.add_tensor(f"{name}.weight", (random.normal(size=shape) * 0.02).astype(numpy.float32))

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
