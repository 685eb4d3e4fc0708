# Subgroup operations in WGSL, on SwiftShader's four lanes.
name: webgpu-subgroup4
base: webgpu-portable
subgroup_size: 4
