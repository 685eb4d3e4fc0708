name: all-MiniLM-L6-v2
model_type: bert
weights: hf:sentence-transformers/all-MiniLM-L6-v2
quantization: q8
targets: [vulkan, webgpu]
