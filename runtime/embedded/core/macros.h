// What C leaves out, for the runtime and the compiler alike.
#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

// For numbers of any type. Each evaluates one argument twice.
#define smaller(a, b) ((a) < (b) ? (a) : (b))
#define larger(a, b) ((a) > (b) ? (a) : (b))
