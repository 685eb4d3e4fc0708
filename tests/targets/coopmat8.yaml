# The kernels of the coopmat variants, on the 8x8x8 matrices of a recent lavapipe.
name: coopmat8
base: subgroup8
arithmetic: matrices
matrix_m: 8
matrix_n: 8
matrix_k: 8
flash_rows: 16
