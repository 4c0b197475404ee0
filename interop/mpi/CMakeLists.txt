file(GLOB sources CONFIGURE_DEPENDS *.cc)
topcell_library(topcell_mpi ${sources})
set(MPI_CXX_SKIP_MPICXX ON CACHE BOOL "Leave out MPI's old C++ bindings")
topcell_depends(topcell_mpi MPI::MPI_CXX PACKAGE MPI COMPONENTS CXX MODULE ompi-cxx DEBIAN libopenmpi-dev)

# topcell/mpi.h includes mpi.h, so even users of the shared library need MPI.
foreach(kind static shared)
  target_link_libraries(topcell_mpi_${kind} INTERFACE MPI::MPI_CXX)
endforeach()
foreach(property topcell_finding topcell_modules topcell_debian)
  get_target_property(value topcell_mpi_static ${property})
  set_property(TARGET topcell_mpi_shared PROPERTY ${property} "${value}")
endforeach()
topcell_depends(topcell_mpi fmt::fmt PACKAGE fmt MODULE fmt DEBIAN libfmt-dev)
