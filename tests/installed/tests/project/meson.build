project('hello', 'c', 'cpp')
executable('in_c', 'hello_mpi.c', dependencies: dependency('mpi', language: 'c', method: 'config-tool'))
executable('in_cxx', 'hello_mpi.cc', dependencies: dependency('mpi', language: 'cpp', method: 'config-tool'))
