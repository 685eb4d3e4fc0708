# Lavapipe runs at most 16 lanes together, so each invocation plays four. Small tiles keep the code short.
name: subgroup64
base: subgroup64
device_subgroup_size: 16
matvec_registers: 1
rows_registers: 1
head_strips: 1
gemm_rows: 32
gemm_tokens: 16
gemm_registers: 1
flash_rows: 8
