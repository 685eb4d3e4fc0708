# GEMMs on int8, which lavapipe emulates.
name: portable-int8
base: portable
int8: 2
