name: SmolLM2-135M-Instruct
model_type: llama
weights: hf:HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac
quantization: q0f16 # a model this small loses much to 4 bits
prefill_chunk_size: 1024
temperature: 0.2
top_p: 0.9
targets: [vulkan]
