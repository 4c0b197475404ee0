add_executable(mpi_test world_test.cc)
target_link_libraries(mpi_test PRIVATE test_support GTest::gtest_main)
add_executable(failing_job failing_job.cc)
foreach(target mpi_test failing_job)
  topcell_options(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE topcell::mpi)
endforeach()

# A job may run as root and on fewer cores than it has ranks, and uses shared memory alone.
set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
    OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_odls_base_sigkill_timeout=0)
# Open MPI leaks, from plug-ins that it unloads before their names can be matched.
list(APPEND environment ASAN_OPTIONS=detect_leaks=0)

# Jobs that start or end together race for Open MPI's temporary folder. A hang fails by the timeout.
function(job_test name)
  add_test(NAME Mpi.${name} COMMAND ${ARGN})
  set_tests_properties(Mpi.${name} PROPERTIES ENVIRONMENT "${environment}" RESOURCE_LOCK mpi TIMEOUT 120)
endfunction()

job_test(WithoutALauncher mpi_test)
foreach(ranks 1 2 3)
  job_test(OnRanks${ranks} ${MPIEXEC_EXECUTABLE} -n ${ranks} $<TARGET_FILE:mpi_test>)
endforeach()

job_test(Compatibility ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:compatibility_mpi_test>)

function(failure_test failure message)
  job_test(Failure.${failure} ${CMAKE_CURRENT_SOURCE_DIR}/expect_failure ${MPIEXEC_EXECUTABLE}
           $<TARGET_FILE:failing_job> ${failure} ${message})
endfunction()

failure_test(throw "rank 1 has left because of an exception")
foreach(failure throw_uncaught throw_unheard throw_in_host throw_between_worlds)
  failure_test(${failure} "the data is bad")
endforeach()
failure_test(kill "rank 1 .* signal 9")
failure_test(exit "exiting while others may wait")
failure_test(return "every rank must make the same calls")

if(TARGET fashion_mnist_mpi AND EXISTS /usr/share/datasets/fashion-mnist)
  job_test(FashionMnist ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:fashion_mnist_mpi> --epochs 1)
  set_tests_properties(Mpi.FashionMnist PROPERTIES FAIL_REGULAR_EXPRESSION "accuracy.*accuracy" PASS_REGULAR_EXPRESSION
                       "469 steps, 1 recorded, 1 rebuilt, 467 reused, 0 interpreted\ntest accuracy: 0.8[0-9]+\n$")
endif()
