name: gpt-oss-20b
model_type: gpt_oss
weights: hf:openai/gpt-oss-20b
quantization: q8
quantization_rules:
  - {tensors: "*.experts.*", format: mxfp4} # as they are published
prefill_chunk_size: 1024
temperature: 1.0
top_p: 1.0
targets: [vulkan]
