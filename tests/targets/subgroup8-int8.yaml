# GEMMs on int8 with subgroups, as in the shipped int8 variants.
name: subgroup8-int8
base: subgroup8
int8: 2
