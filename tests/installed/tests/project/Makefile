# As a program written for any MPI would have it.
CC = mpicc
CXX = mpicxx

run: in_c in_cxx
	mpiexec -n 3 ./in_c
	mpirun -np 3 --oversubscribe ./in_cxx

in_c: hello_mpi.o
	$(CC) $^ -o $@

in_cxx: hello_mpi.cc
	$(CXX) $^ -o $@

with_pkg_config:
	$(CC) hello_mpi.c $(shell pkg-config --cflags --libs stratos-mpi) -o mpi
	$(CC) hello_stratos.c $(shell pkg-config --cflags --libs 'stratos >= 0.1') -o shared
