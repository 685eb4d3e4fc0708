file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c ${PROJECT_SOURCE_DIR}/models/*.c)
list(FILTER sources EXCLUDE REGEX "/compiler/cli/")
# The compiler runs a chat template to find what ends a turn.
file(GLOB template_vm CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/embedded/chat/template/*.c)
# It also tokenizes calibration text and the prompts of the gates.
file(GLOB tokenizer CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/embedded/text/*.c)
add_library(ingot_compiler STATIC ${sources} ${template_vm} ${tokenizer} ${PROJECT_SOURCE_DIR}/runtime/embedded/core/base.c)
target_compile_options(ingot_compiler PRIVATE -UNDEBUG) # a mistake in a kernel must not become a pack
target_compile_options(ingot_compiler PRIVATE -fno-math-errno) # or square roots cannot be vectors
target_include_directories(ingot_compiler PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime/include)
target_link_libraries(ingot_compiler PUBLIC ingot_fetch PkgConfig::JANSSON PkgConfig::NETTLE PkgConfig::PCRE2
                                            PkgConfig::YAML SPIRV-Tools-static Threads::Threads m)
target_compile_definitions(ingot_compiler PRIVATE $<$<BOOL:${INGOT_SANITIZE}>:INGOT_SANITIZE>)
file(GLOB parsers document/*.c eval/*.c recipe/*.c release/*.c targets/*.c template/*.c tokenizer/*.c weights/*.c
                  gates/reference_file.c gates/settings.c)
set_source_files_properties(${parsers} ${template_vm} ${tokenizer} PROPERTIES COMPILE_OPTIONS "${fuzzer_coverage}")

# The calibration text is built in.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS calibration/passages.txt)
file(READ calibration/passages.txt passages HEX)
string(REGEX REPLACE "(..)" "'\\\\x\\1',\n" passages "${passages}")
file(CONFIGURE OUTPUT passages.c CONTENT "const char CALIBRATION_PASSAGES[] = {${passages} 0};\n")
target_sources(ingot_compiler PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/passages.c)

# Whatever can change a pack's bytes identifies the build.
set(patterns)
foreach(folder compiler models runtime/embedded runtime/include)
  list(APPEND patterns ${PROJECT_SOURCE_DIR}/${folder}/*.[ch] ${PROJECT_SOURCE_DIR}/${folder}/*.inc)
endforeach()
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
list(APPEND hashed compiler/calibration/passages.txt)
file(GENERATE OUTPUT build_id.txt CONTENT "${hashed}")
list(TRANSFORM hashed PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(OUTPUT build_id.c
                   COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DSOURCES=build_id.txt -DOUTPUT=build_id.c
                           -P ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake
                   DEPENDS ${hashed} ${CMAKE_CURRENT_BINARY_DIR}/build_id.txt ${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake
                   VERBATIM)
target_sources(ingot_compiler PRIVATE build_id.c)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(ingotc ${cli_sources})
target_link_libraries(ingotc PRIVATE ingot_compiler ingot_chat_static ingot_static) # one file, with nothing to drift out of step
