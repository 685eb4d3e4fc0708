name: ms-marco-MiniLM-L6-v2
model_type: bert
weights: hf:cross-encoder/ms-marco-MiniLM-L6-v2
quantization: q8
targets: [vulkan, webgpu]
