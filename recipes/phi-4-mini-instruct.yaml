name: Phi-4-mini-instruct
model_type: phi3
weights: hf:microsoft/Phi-4-mini-instruct
quantization: q4
context_window_size: 4096
targets: [vulkan]
