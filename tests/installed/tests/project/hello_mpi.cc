// Links only with the C++ library.
#include <iostream>

#include "hello_mpi.c"
