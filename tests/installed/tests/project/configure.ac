AC_INIT([hello], [1])
AC_PROG_CC([mpicc])
AC_PROG_CPP
AC_CHECK_HEADER([mpi.h], [], [AC_MSG_ERROR([no mpi.h])])
AC_CHECK_FUNC([MPI_Init], [], [AC_MSG_ERROR([no MPI_Init])])
AC_OUTPUT
