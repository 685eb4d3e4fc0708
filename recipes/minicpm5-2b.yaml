name: MiniCPM5-2B
model_type: llama
weights: hf:openbmb/MiniCPM5-2B@3497c460c89e00520c3cfa2e73f49ab7647f1177
quantization: q4
prefill_chunk_size: 1024
temperature: 1.0
top_p: 0.95
targets: [vulkan]
