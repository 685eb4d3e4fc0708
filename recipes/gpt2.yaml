name: gpt2
model_type: gpt2
weights: hf:openai-community/gpt2
quantization: q4
targets: [vulkan]
