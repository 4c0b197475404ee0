# A brief run of an example, whose output must match a pattern and hold no error.
function(example_test name pattern)
  add_test(NAME Examples.${name} COMMAND ${ARGN})
  set_tests_properties(Examples.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${pattern}" FAIL_REGULAR_EXPRESSION "(^|\n)error: ")
endfunction()

set(one_rebuild "1 recorded, 1 rebuilt, [0-9]+ reused, 0 interpreted\n")
example_test(Spirals "${one_rebuild}test accuracy: (0.9|1.0)[0-9]+\n$" spirals --epochs 2)
example_test(CharModel "loss [0-2]\\..*0 interpreted\n." char_model ${PROJECT_SOURCE_DIR}/LICENSE --epochs 1 --length 100)
example_test(Pinn "0 rebuilt.*largest error" pinn)
example_test(Maml "0 rebuilt.*[2-9]\\.[0-9]+ before adapting, [01]\\.[0-9]+ after" maml --epochs 2)
example_test(PrivateTraining "accuracy on new points: (0\\.9|1)" private_training --steps 100)
example_test(CurveFit "largest error of a parameter: 0\\.0[0-4]" curve_fit)
example_test(GaussianProcess "${one_rebuild}largest error" gaussian_process)
example_test(KalmanFilter "0 rebuilt.*distance from the steady gain" kalman_filter)
example_test(CustomOp "4 steps, ${one_rebuild}" custom_op)
example_test(Adapter "${one_rebuild}error with exact weights: 0.000\nerror with weights in steps of 0.25: 0.[0-9]*[1-9]" adapter)
example_test(Hamiltonian "0 rebuilt.*mean: .*precision: " hamiltonian --draws 1000)
example_test(PolicyGradient "${one_rebuild}chance of going right: 0.[56]" policy_gradient)
set(parcels ${PROJECT_SOURCE_DIR}/examples/parcels.csv)
example_test(TabularClasses "dropped 2 rows.*weight: filled 5 .*one of 'no' 'yes'.*test accuracy: (0.9|1.0)[0-9]+\n$"
             tabular ${parcels} --target late)
example_test(TabularFromR "dropped 1 rows.*#1: left out.*one of 'no' 'yes'\n" sh -ec [[
  (echo '"","x","y"' && seq -f '"%g",1,"no"' 6 && seq -f '"%g",2,"yes"' 7 12 && echo '"13",3,NA') >from_r.csv
  "$0" from_r.csv --target y --epochs 1]] $<TARGET_FILE:tabular>)
example_test(TabularNumbers "id: left out.*a number.*test R squared: 0.9[0-9]+\n$" tabular ${parcels} --target Price)
example_test(EmbedC "${one_rebuild}loss: [0-9.]+ before, 0.00[0-9]+ after" embed_c)

set(TOPCELL_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python that has NumPy, for the test of examples/llama")
add_test(NAME Examples.Llama COMMAND ${TOPCELL_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/llama_test.py $<TARGET_FILE:llama>)
if(TOPCELL_ONNX)
  add_test(NAME Examples.FinetuneC COMMAND ${TOPCELL_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/finetune_c_test.py
                                           $<TARGET_FILE:finetune_c> ${PROJECT_SOURCE_DIR}/tests/compatibility/files/dense.onnx)
endif()

example_test(FashionMnist "469 steps, ${one_rebuild}test accuracy: 0.8[0-9]+\n$" fashion_mnist --epochs 1)
example_test(FashionMnistResumes "resumed after epoch 1\nepoch 2/2.* 469 steps.*the same bits" sh -ec [[
  rm -f broken unbroken
  "$0" --epochs 2 --checkpoint unbroken
  "$0" --epochs 1 --checkpoint broken
  "$0" --epochs 2 --checkpoint broken
  cmp broken unbroken
  echo the same bits]] $<TARGET_FILE:fashion_mnist>)
if(NOT EXISTS /usr/share/datasets/fashion-mnist)
  set_tests_properties(Examples.FashionMnist Examples.FashionMnistResumes PROPERTIES DISABLED TRUE)
endif()

add_test(NAME Examples.MissingDataFails COMMAND fashion_mnist --data ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(Examples.MissingDataFails PROPERTIES WILL_FAIL TRUE)
