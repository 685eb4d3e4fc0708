add_executable(tokenizer_driver drivers/tokenizer_driver.c)
target_link_libraries(tokenizer_driver PRIVATE ingot_compiler ingot_core)

add_executable(template_driver drivers/template_driver.c)
target_link_libraries(template_driver PRIVATE ingot_compiler)

add_executable(interpreter_driver drivers/interpreter_driver.c)
add_executable(core_compiler $<TARGET_OBJECTS:ingotc>)
add_library(core_architecture OBJECT drivers/core_architecture.c)
target_link_libraries(core_architecture PUBLIC ingot_compiler)
target_link_options(core_architecture INTERFACE LINKER:--wrap=architecture_find)
target_link_libraries(interpreter_driver PRIVATE core_architecture)
target_link_libraries(core_compiler PRIVATE core_architecture ingot_compiler ingot_chat_static ingot_static)

# Its scripted session takes the place of libingot's, by having the same symbols.
add_executable(reply_driver drivers/reply_driver.c fakes/scripted_session.c ${PROJECT_SOURCE_DIR}/runtime/embedded/core/reply_text.c
                            ${PROJECT_SOURCE_DIR}/runtime/embedded/core/base.c)
target_include_directories(reply_driver PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(reply_driver PRIVATE ingot_chat PkgConfig::JANSSON)

# The server's tests preload it.
add_library(unreliable_device MODULE fakes/unreliable_device.c)
target_link_libraries(unreliable_device PRIVATE ingot ${CMAKE_DL_LIBS})

add_executable(grammar_driver drivers/grammar_driver.c)
target_link_libraries(grammar_driver PRIVATE ingot_chat_objects PkgConfig::JANSSON)

# A driver that is the whole runtime, with the linker sending some of its calls to the driver's own functions.
function(add_wrapping_driver name)
  add_executable(${name} drivers/${name}.c $<TARGET_OBJECTS:ingot_device>)
  target_link_libraries(${name} PRIVATE ingot_core PkgConfig::JANSSON Threads::Threads ${CMAKE_DL_LIBS})
  list(TRANSFORM ARGN PREPEND LINKER:--wrap=)
  target_link_options(${name} PRIVATE ${ARGN})
endfunction()

add_wrapping_driver(batch_driver ingot_runner_write)
add_wrapping_driver(speculation_driver ingot_runner_enqueue ingot_runner_collect ingot_seconds)
add_wrapping_driver(choice_driver ingot_open_vulkan_loader ingot_vk_prepare_variant)
add_wrapping_driver(statistics_driver ingot_open_vulkan_loader ingot_vk_prepare_variant ingot_vk_self_test
                    ingot_vk_upload_weights)

add_library(abi_check OBJECT unit/abi.c)
target_link_libraries(abi_check PRIVATE ingot_chat)

# Without cmocka, the programs still build.
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(CMOCKA_FOUND)
  foreach(name allocation feedback formula progress scales writer)
    add_executable(${name}_test unit/${name}_test.c)
    target_link_libraries(${name}_test PRIVATE ingot_compiler PkgConfig::CMOCKA m)
    add_test(NAME ${name} COMMAND ${name}_test)
  endforeach()
  target_link_options(progress_test PRIVATE LINKER:--wrap=time)

  # The fake takes the place of the device, and of the tokenizer in ingot_core.
  add_library(fake_device OBJECT fakes/fake_device.c fakes/fake_pack.c)
  target_link_libraries(fake_device PUBLIC ingot_core ingot_compiler PkgConfig::CMOCKA m)
  foreach(name generation pacing)
    add_executable(${name}_test unit/${name}_test.c)
    target_link_libraries(${name}_test PRIVATE fake_device)
    add_test(NAME ${name} COMMAND ${name}_test)
  endforeach()

  # test_render.py runs it, on a pack.
  add_executable(chat_api_test unit/chat_api_test.c)
  target_link_libraries(chat_api_test PRIVATE ingot_chat PkgConfig::CMOCKA)
  target_include_directories(chat_api_test PRIVATE ${PROJECT_SOURCE_DIR})

  # It needs a compiled pack, so pytest runs it.
  add_executable(device_test unit/device_test.c)
  target_link_libraries(device_test PRIVATE ingot PkgConfig::CMOCKA Threads::Threads)

  # test_faults.py runs these, on a device.
  add_executable(fault_test unit/fault_test.c fakes/fallible_vulkan.c $<TARGET_OBJECTS:ingot_chat_objects>)
  target_link_libraries(fault_test PRIVATE ingot_device ingot_core PkgConfig::CMOCKA Threads::Threads ${CMAKE_DL_LIBS} m)
  target_link_options(fault_test PRIVATE LINKER:--wrap=ingot_open_vulkan_loader)
  add_executable(reuse_test unit/reuse_test.c)
  target_link_libraries(reuse_test PRIVATE ingot PkgConfig::CMOCKA m)

  # test_tune.py runs it, on a device.
  add_executable(tune_test unit/tune_test.c)
  target_link_libraries(tune_test PRIVATE ingot_compiler ingot PkgConfig::CMOCKA)
endif()

# test_embedding.py runs it.
add_executable(embedded_app embedding/app.c embedding/engine.c embedding/neighbours.c)
target_link_libraries(embedded_app PRIVATE ingot::ingot_static Threads::Threads ${CMAKE_DL_LIBS})
add_library(prompt_check OBJECT embedding/prompt.c) # for the linter
target_link_libraries(prompt_check PRIVATE ingot::chat)

add_library(faulty_driver MODULE fakes/faulty_driver.c)
target_link_libraries(faulty_driver PRIVATE ${CMAKE_DL_LIBS})

add_subdirectory(fuzz)
