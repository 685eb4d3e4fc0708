# Each invocation plays eight lanes, since lavapipe compiles more than 8 real ones slowly without AVX-512.
name: subgroup64
base: subgroup64
device_subgroup_size: 8
